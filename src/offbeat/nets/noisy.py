"""Networks whose dense layers carry learned, factorised noise (Fortunato et al., 2018)."""

import itertools
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from offbeat.nets.heads import Heads
from offbeat.policy.layers import Dense


class Noisy(NamedTuple):
    mean: Heads
    scales: tuple[Dense, ...]
    """The size of the noise on each weight of each head's layers, in order; empty for no noise."""

    @staticmethod
    def of(mean: Heads, noise: float) -> Noisy:
        """Each scale starts at `noise` over the root of its layer's number of inputs."""

        def scale(layer: Dense) -> Dense:
            return jax.tree.map(lambda array: jnp.full_like(array, noise / len(layer.weight) ** 0.5), layer)

        return Noisy(mean, tuple(map(scale, _layers(mean))) if noise else ())

    def draw(self, key: Array) -> Heads:
        """The network with one draw of the noise added to its weights."""
        if not self.scales:
            return self.mean
        ends = list(itertools.accumulate(size for scale in self.scales for size in scale.weight.shape))
        normal = jax.random.normal(key, (ends[-1],), jnp.float32)
        # Without the barrier, XLA works the noise out anew for each weight that it touches.
        noise = jax.lax.optimization_barrier(jnp.sign(normal) * jnp.sqrt(jnp.abs(normal)))
        parts = jnp.split(noise, ends[:-1])
        drawn = [
            Dense(mean.weight + scale.weight * jnp.outer(inputs, outputs), mean.bias + scale.bias * outputs)
            for mean, scale, inputs, outputs in zip(
                _layers(self.mean), self.scales, parts[::2], parts[1::2], strict=True
            )
        ]
        return eqx.tree_at(_layers, self.mean, drawn)


def _layers(network: Heads) -> list[Dense]:
    return [layer for head in network.heads for layer in head.layers]
