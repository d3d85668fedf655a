"""The closed set of layers that a frozen network is made of, in NumPy. Inputs are `[..., features]`."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Dense:
    weight: Any
    """`[inputs, outputs]`"""
    bias: Any

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return x @ self.weight + self.bias


@dataclass(frozen=True)
class Standardise:
    mean: Any
    std: Any

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return (x - self.mean) / self.std


@dataclass(frozen=True)
class LayerNorm:
    scale: Any
    bias: Any

    EPSILON = 1e-5

    def __call__(self, x: np.ndarray) -> np.ndarray:
        centred = x - x.mean(-1, keepdims=True)
        variance = (centred * centred).mean(-1, keepdims=True)
        return centred / np.sqrt(variance + self.EPSILON) * self.scale + self.bias


@dataclass(frozen=True)
class Relu:
    def __call__(self, x: np.ndarray) -> np.ndarray:
        return np.maximum(x, 0)


@dataclass(frozen=True)
class Tanh:
    def __call__(self, x: np.ndarray) -> np.ndarray:
        return np.tanh(x)


@dataclass(frozen=True)
class Conv:
    """Convolves the image that lies in the features from `start` on, without padding, and applies ReLU.

    The result, flattened as `[height, width, filters]`, takes the image's place. Other features pass by.
    """

    weight: Any
    """`[rows, columns, frames * colours, filters]`"""
    bias: Any
    start: int = field(metadata={"static": True})
    shape: tuple[int, int, int, int] = field(metadata={"static": True})
    """The image's `[frames, height, width, colours]`: channels first are frames, and last are colours."""
    stride: int = field(metadata={"static": True})

    @property
    def stop(self) -> int:
        return self.start + math.prod(self.shape)

    @property
    def output_shape(self) -> tuple[int, int, int, int]:
        (_, height, width, _), (rows, columns, _, filters) = self.shape, self.weight.shape
        return 1, (height - rows) // self.stride + 1, (width - columns) // self.stride + 1, filters

    def __call__(self, x: np.ndarray) -> np.ndarray:
        (rows, columns, channels, filters), (_, height, width, _) = self.weight.shape, self.output_shape
        image = x[..., self.start : self.stop].reshape(-1, *self.shape).transpose(0, 2, 3, 1, 4)
        image = np.ascontiguousarray(image, np.float32)
        # A view of every patch. `sliding_window_view` takes longer to make it than the product takes.
        pixel = channels * image.itemsize
        line = self.shape[2] * pixel
        shape = len(image), height, width, rows, columns * channels
        strides = self.shape[1] * line, self.stride * line, self.stride * pixel, line, image.itemsize
        patches = np.ndarray(shape, np.float32, image.data, 0, strides).reshape(-1, rows * columns * channels)
        result = np.maximum(patches @ self.weight.reshape(-1, filters) + self.bias, 0)
        result = result.reshape(*x.shape[:-1], height * width * filters)
        return np.concatenate([x[..., : self.start], result, x[..., self.stop :]], axis=-1)


@dataclass(frozen=True)
class Expectation:
    """From `[..., actions * atoms]` logits to `[..., actions]`: the mean atom under each softmax."""

    atoms: Any

    def __call__(self, x: np.ndarray) -> np.ndarray:
        logits = x.reshape(*x.shape[:-1], x.shape[-1] // len(self.atoms), len(self.atoms))
        mass = np.exp(logits - logits.max(-1, keepdims=True))
        return mass @ self.atoms / mass.sum(-1)


Layer = Dense | Standardise | LayerNorm | Relu | Tanh | Conv | Expectation
Network = tuple[Layer, ...]


def run(network: Network, x: np.ndarray) -> np.ndarray:
    for layer in network:
        x = layer(x)
    return x
