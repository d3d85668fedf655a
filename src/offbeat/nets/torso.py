"""What comes before a network's dense layers: convolutions for images, and scaling for other features."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from offbeat.nets.convolution import convolve, convolve_patches
from offbeat.policy.layers import Conv, Network, Standardise

Shape = tuple[int, ...]

NATURE = ((32, 8, 4), (64, 4, 2), (64, 3, 1))
"""Filters, kernel and stride of each layer for a large image (Mnih et al., 2015)."""
MINATAR = ((16, 3, 1),)
"""The same for a small image (Young and Tian, 2019)."""


def is_large(shape: Shape) -> bool:
    return sorted(shape)[-2] > 32


def layout(shape: Shape) -> tuple[int, int, int, int]:
    """An image's `[frames, height, width, colours]`.

    Of three axes, two equal neighbours are the sides. Failing that, the channels are the shorter end.
    """
    if len(shape) == 2:
        return 1, shape[0], shape[1], 1
    if len(shape) == 4:
        return shape[0], shape[1], shape[2], shape[3]
    first, middle, last = shape
    channels_last = first == middle or (middle != last and last <= first)
    return (1, first, middle, last) if channels_last else (first, middle, last, 1)


class Torso(eqx.Module):
    """Turns each image into the features of its own convolutions. Other inputs follow them."""

    stacks: tuple[tuple[Conv, ...], ...]
    scaling: Standardise | None
    """Of the inputs that are not pixels. It gets no gradient."""
    background: Standardise | None
    """The same for the pixels."""
    images: tuple[tuple[Shape, int], ...] = eqx.field(static=True)
    """The shape and the largest value of each image."""

    def __init__(
        self,
        key: Array,
        images: Sequence[tuple[Shape, int]],
        scaling: Standardise | None = None,
        background: Standardise | None = None,
    ) -> None:
        stacks, start = [], 0
        for index, (shape, _) in enumerate(images):
            stacks.append(_stack(jax.random.fold_in(key, index), shape, start))
            start += math.prod(stacks[-1][-1].output_shape)
        self.stacks, self.scaling, self.images = tuple(stacks), scaling, tuple(images)
        self.background = background

    @property
    def shapes(self) -> tuple[Shape, ...]:
        return tuple(shape for shape, _ in self.images)

    def outputs(self, inputs: int) -> int:
        """How many features it makes of that many."""
        return inputs - sum(map(math.prod, self.shapes)) + self._convolved

    @property
    def _convolved(self) -> int:
        return sum(math.prod(stack[-1].output_shape) for stack in self.stacks)

    def __call__(self, x: Array) -> Array:
        """`[batch, inputs]` to `[batch, outputs]`."""
        parts, start = [], 0
        pixels: Any = x[:, : sum(map(math.prod, self.shapes))]
        # A critic's pixels are joined to an action, whose gradient would else be taken through them.
        pixels = jax.lax.stop_gradient(self.background(pixels) if self.background else pixels)
        for stack, (shape, _) in zip(self._scaled_stacks(), self.images, strict=True):
            image = pixels[:, start : start + math.prod(shape)]
            apply = convolve if is_large(shape) else convolve_patches
            for layer in stack:
                image = jax.nn.relu(apply(image, layer) + layer.bias)
            parts.append(image.reshape(len(x), -1))
            start += math.prod(shape)
        rest: Any = x[:, start:].astype(jnp.float32)
        if self.scaling:
            rest = jax.lax.stop_gradient(self.scaling)(rest)
        return jnp.concatenate([*parts, rest], axis=-1)

    def _scaled_stacks(self) -> list[tuple[Conv, ...]]:
        """Dividing the first weights by the largest pixel is cheaper than dividing the pixels."""
        return [
            (replace(first, weight=first.weight / max(largest, 1)), *others)
            for (first, *others), (_, largest) in zip(self.stacks, self.images, strict=True)
        ]

    def frozen(self) -> Network:
        """The same function, as a policy's layers."""
        layers: Network = tuple(layer for stack in self._scaled_stacks() for layer in stack)
        if self.background:
            layers = (_padded(self.background, 0, len(self.scaling.mean) if self.scaling else 0), *layers)
        return (*layers, _padded(self.scaling, self._convolved, 0)) if self.scaling else layers


def _padded(layer: Standardise, before: int, after: int) -> Standardise:
    """The layer, with features on either side that pass it by."""
    sides = before, after
    return Standardise(jnp.pad(layer.mean, sides), jnp.pad(layer.std, sides, constant_values=1))


def _stack(key: Array, image: Shape, start: int) -> tuple[Conv, ...]:
    layers, shape = [], layout(image)
    for index, (filters, kernel, stride) in enumerate(NATURE if is_large(image) else MINATAR):
        frames, height, width, colours = shape
        size = min(kernel, height), min(kernel, width), frames * colours, filters
        weight = jax.nn.initializers.he_uniform()(jax.random.fold_in(key, index), size, jnp.float32)
        layers.append(Conv(weight, jnp.zeros(filters, jnp.float32), start, shape, stride))
        shape = layers[-1].output_shape
    return tuple(layers)
