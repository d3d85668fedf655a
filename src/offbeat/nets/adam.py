"""Weights together with the state of the Adam optimiser that trains them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Trained[Weights]:
    """Adam is written out so that its bias corrections are scalars: two divisions fewer for each weight."""

    weights: Weights
    mean: Weights
    square: Weights
    count: Array

    @staticmethod
    def of(weights: Weights) -> Trained[Weights]:
        mean, square = (jax.tree.map(jnp.zeros_like, weights) for _ in range(2))
        return Trained(weights, mean, square, jnp.zeros((), jnp.int32))

    def step(
        self, gradient: Weights, rate: Any, *, beta1: float = 0.9, beta2: float = 0.999, epsilon: float = 1e-8
    ) -> Trained[Weights]:
        count = self.count + 1
        mean = jax.tree.map(lambda m, g: beta1 * m + (1 - beta1) * g, self.mean, gradient)
        square = jax.tree.map(lambda s, g: beta2 * s + (1 - beta2) * g * g, self.square, gradient)
        root = jnp.sqrt(1 - beta2 ** count.astype(jnp.float32))
        size = rate * root / (1 - beta1 ** count.astype(jnp.float32))
        weights = jax.tree.map(
            lambda w, m, s: w - size * m / (jnp.sqrt(s) + epsilon * root), self.weights, mean, square
        )
        return Trained(weights, mean, square, count)

    def minimise(
        self, loss: Callable[[Weights], tuple[Array, Any]], rate: Any, **adam: float
    ) -> tuple[Trained[Weights], Array, Any]:
        """One step down `loss`, which returns a value and anything else. Both are passed on."""
        (value, extra), gradient = jax.value_and_grad(loss, has_aux=True)(self.weights)
        return self.step(gradient, rate, **adam), value, extra


def polyak[Weights](target: Weights, weights: Weights, rate: Any) -> Weights:
    """Move a target network a share `rate` of the way to `weights`."""
    return jax.tree.map(lambda old, new: old + rate * (new - old), target, weights)
