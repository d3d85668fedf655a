"""The convolution of a batch of images."""

import jax
import jax.numpy as jnp
from jax import Array

from offbeat.nets.products import product
from offbeat.policy.layers import Conv


def convolve(images: Array, layer: Conv, bfloat16: bool) -> Array:
    """`[batch, ...]` images of the layer's shape, to `[batch, height, width, filters]`, without the bias."""
    (rows, columns, channels, filters), (_, height, width, _) = layer.weight.shape, layer.output_shape
    x = images.reshape(-1, *layer.shape).transpose(0, 2, 3, 1, 4).reshape(-1, *layer.shape[1:3], channels)
    x = x.astype(jnp.float32)
    if filters > 16:
        return jax.lax.conv_general_dilated(
            x, layer.weight, (layer.stride,) * 2, "VALID", dimension_numbers=("NHWC", "HWIO", "NHWC")
        )
    shifted = [x[:, i : i + height, j : j + width] for i in range(rows) for j in range(columns)]
    patches = jnp.concatenate(shifted, axis=-1).reshape(-1, rows * columns * channels)
    return product(patches, layer.weight.reshape(-1, filters), bfloat16).reshape(-1, height, width, filters)
