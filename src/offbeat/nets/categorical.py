"""Distributions of return over evenly spaced atoms (Bellemare et al., 2017)."""

import jax.numpy as jnp
from jax import Array


def project(points: Array, mass: Array, atoms: Array) -> Array:
    """Moves the `[batch, count]` mass at each point to its two nearest atoms, more to the nearer.

    A point on an atom gives that atom all its mass, and a point beyond the range gives it to the end.
    """
    last = len(atoms) - 1
    position = jnp.clip((points - atoms[0]) / (atoms[-1] - atoms[0]) * last, 0, last)
    share = jnp.maximum(1 - jnp.abs(position[:, :, None] - jnp.arange(last + 1)), 0)
    return jnp.sum(mass[:, :, None] * share, axis=1)
