"""Two ways to convolve `[batch, ...]` images of a layer's shape, to `[batch, height, width, filters]`.

Both are float32, as bfloat16 was no faster, and both leave out the bias.
"""

import jax
import jax.numpy as jnp
from jax import Array

from offbeat.policy.layers import Conv


def convolve(images: Array, layer: Conv) -> Array:
    """The faster for large images, but over ten times slower inside a compiled loop than outside one."""
    axes = "NHWC", "HWIO", "NHWC"
    pixels, strides = _channels_last(images, layer), (layer.stride, layer.stride)
    return jax.lax.conv_general_dilated(pixels, layer.weight, strides, "VALID", dimension_numbers=axes)


def convolve_patches(images: Array, layer: Conv) -> Array:
    """The faster for small images. The stride must be 1."""
    (rows, columns, channels, filters), (_, height, width, _) = layer.weight.shape, layer.output_shape
    pixels = _channels_last(images, layer)
    shifted = [pixels[:, i : i + height, j : j + width] for i in range(rows) for j in range(columns)]
    patches = jnp.concatenate(shifted, axis=-1).reshape(-1, rows * columns * channels)
    return (patches @ layer.weight.reshape(-1, filters)).reshape(-1, height, width, filters)


def _channels_last(images: Array, layer: Conv) -> Array:
    frames, height, width, colours = layer.shape
    pixels = images.reshape(-1, *layer.shape).transpose(0, 2, 3, 1, 4)
    return pixels.reshape(-1, height, width, frames * colours).astype(jnp.float32)
