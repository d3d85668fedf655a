"""The closed set of layers that a frozen network is made of, in NumPy. Inputs are `[..., features]`."""

from dataclasses import dataclass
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


Layer = Dense | Standardise | LayerNorm | Relu | Tanh
Network = tuple[Layer, ...]


def run(network: Network, x: np.ndarray) -> np.ndarray:
    for layer in network:
        x = layer(x)
    return x
