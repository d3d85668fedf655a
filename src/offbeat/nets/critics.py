"""Critics of continuous actions."""

from functools import reduce

import jax.numpy as jnp
from jax import Array

from offbeat.nets.mlp import MLP

Critics = tuple[MLP, ...]


def values(critics: Critics, observation: Array, action: Array) -> list[Array]:
    """Each critic's value. A loop, because `vmap` over critics is slower on a CPU."""
    inputs = jnp.concatenate([observation, action], axis=-1)
    return [critic(inputs)[..., 0] for critic in critics]


def least_value(critics: Critics, observation: Array, action: Array) -> Array:
    return reduce(jnp.minimum, values(critics, observation, action))


def td_loss(critics: Critics, observation: Array, action: Array, target: Array) -> tuple[Array, Array]:
    """The critics' mean squared errors, summed, and the first critic's mean value."""
    estimates = values(critics, observation, action)
    return reduce(jnp.add, (jnp.mean((q - target) ** 2) for q in estimates)), estimates[0].mean()
