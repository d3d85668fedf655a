"""The multilayer perceptron that every learner is built from."""

import math
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from offbeat.nets.products import product
from offbeat.nets.torso import Torso
from offbeat.policy.layers import Dense, Layer, LayerNorm, Network, Relu


class MLP(eqx.Module):
    """ReLU layers with orthogonal weights and zero biases, then a linear output."""

    layers: tuple[Dense, ...]
    norms: tuple[LayerNorm, ...]
    bfloat16: bool = eqx.field(static=True)
    """Whether the products between hidden layers round their inputs. Weights and sums stay float32."""
    torso: Torso | None
    """What the inputs go through first; `sizes` starts with the number of its outputs."""

    def __init__(
        self,
        key: Array,
        sizes: Sequence[int],
        *,
        bfloat16: bool = False,
        output_gain: float = math.sqrt(2),
        layer_norm: bool = False,
        torso: Torso | None = None,
    ) -> None:
        gains = [math.sqrt(2)] * (len(sizes) - 2) + [output_gain]
        shapes = zip(jax.random.split(key, len(gains)), gains, sizes, sizes[1:], strict=False)
        self.layers = tuple(
            Dense(jax.nn.initializers.orthogonal(gain)(key, (inputs, outputs), jnp.float32), _zeros(outputs))
            for key, gain, inputs, outputs in shapes
        )
        self.norms = tuple(LayerNorm(_zeros(size) + 1, _zeros(size)) for size in sizes[1:-1] if layer_norm)
        self.bfloat16, self.torso = bfloat16, torso

    def __call__(self, x: Array, dropout: float = 0.0, key: Any = None) -> Array:
        """`[..., inputs]` to `[..., outputs]`. Dropout needs a key."""
        leading, x = x.shape[:-1], x.reshape(-1, x.shape[-1])
        x = self.torso(x) if self.torso else x.astype(jnp.float32)
        for index, layer in enumerate(self.layers[:-1]):
            x = product(x, layer.weight, self.bfloat16 and index > 0) + layer.bias
            if self.norms:
                x = _layer_norm(x, self.norms[index])
            x = jax.nn.relu(x)
            if dropout:
                x *= jax.random.bernoulli(jax.random.fold_in(key, index), 1 - dropout, x.shape) / (
                    1 - dropout
                )
        return (product(x, self.layers[-1].weight, False) + self.layers[-1].bias).reshape(*leading, -1)

    def frozen(self) -> Network:
        """The same function, as a policy's layers."""
        network: list[Layer] = list(self.torso.frozen()) if self.torso else []
        for index, layer in enumerate(self.layers[:-1]):
            network += [layer, *self.norms[index : index + 1], Relu()]
        return (*network, self.layers[-1])


def _zeros(size: int) -> Array:
    return jnp.zeros(size, jnp.float32)


def _layer_norm(x: Array, norm: LayerNorm) -> Array:
    centred = x - x.mean(-1, keepdims=True)
    variance = (centred * centred).mean(-1, keepdims=True)
    return centred * jax.lax.rsqrt(variance + norm.EPSILON) * norm.scale + norm.bias
