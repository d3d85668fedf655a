"""Action values as a state's value plus centred advantages (Wang et al., 2016)."""

import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import block_diag

from offbeat.nets.heads import Heads
from offbeat.policy.layers import Dense, Layer, Network, Relu


def duel(advantage: Array, value: Array) -> Array:
    """`[..., actions * atoms]` and `[..., atoms]`, to `[..., actions * atoms]`."""
    by_action = advantage.reshape(*value.shape[:-1], -1, value.shape[-1])
    return (value[..., None, :] + by_action - by_action.mean(-2, keepdims=True)).reshape(advantage.shape)


def frozen_duel(network: Heads) -> Network:
    """The advantage head and the value head side by side as plain layers, the last of which duels."""
    layers: list[Layer] = list(network.torso.frozen())
    for index, (left, right) in enumerate(zip(*(head.layers for head in network.heads), strict=True)):
        weight = block_diag(left.weight, right.weight) if index else jnp.hstack([left.weight, right.weight])
        bias = jnp.concatenate([left.bias, right.bias])
        layers += [Dense(weight, bias), Relu()]
    # The duel is linear, so it can be applied to the weights in place of the outputs.
    last = Dense(*(duel(*jnp.split(array, [len(left.bias)], axis=-1)) for array in (weight, bias)))
    return (*layers[:-2], last)
