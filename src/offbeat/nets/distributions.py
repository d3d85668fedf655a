"""Gaussian policies. Actions are `[..., size]`, and log densities are summed over that last axis."""

import math

import jax
import jax.numpy as jnp
from jax import Array

from offbeat.policy.actors import TanhGaussian


def gaussian_log_density(noise: Array, log_std: Array) -> Array:
    """At the point `noise` standard deviations from the mean."""
    return jnp.sum(-0.5 * noise**2 - log_std - 0.5 * math.log(2 * math.pi), axis=-1)


def tanh_gaussian(output: Array, noise: Array, least_log_std: float) -> tuple[Array, Array]:
    """An action and its log density, from a network's means and log standard deviations and unit noise."""
    # Without the barrier, the backward pass is fused into the split's and is not vectorised.
    mean, log_std = jax.lax.optimization_barrier(jnp.split(output, 2, axis=-1))
    log_std = jnp.clip(log_std, least_log_std, TanhGaussian.MOST_LOG_STD)
    point = mean + jnp.exp(log_std) * noise
    log_slope = 2 * (math.log(2) - point - jax.nn.softplus(-2 * point))  # log(1 - tanh²), without overflow
    return jnp.tanh(point), gaussian_log_density(noise, log_std) - log_slope.sum(-1)
