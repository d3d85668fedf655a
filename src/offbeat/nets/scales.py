"""Scales of observations and rewards that follow the batches, for data that grows as a learner acts."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from offbeat.data.replay import Batch
from offbeat.data.statistics import Statistics
from offbeat.policy.layers import Standardise

LEAST_RATE = 1e-3
"""Scales average over all batches at first, and later over about the last thousand."""

MOST_REWARD = 20
"""The largest that a scaled reward gets, however rare rewards are."""


class Scales(NamedTuple):
    mean: Array
    """Of each feature that is not a pixel. Pixels are left as they are."""
    variance: Array
    pixels: Array
    """Zeros, one for each."""
    reward_square: Array
    largest_reward: Array
    rate: Array
    """The weight of the next batch."""

    @staticmethod
    def of(statistics: Statistics, features: int) -> Scales:
        mean, zero = statistics.observation_mean, jnp.float32(0)
        return Scales(
            mean, jnp.zeros_like(mean), jnp.zeros(features - len(mean), jnp.float32), zero, zero, zero + 1
        )

    def slowed(self) -> Scales:
        """For a learner that is handed over: its first few new steps would drag the scales far off."""
        return self._replace(rate=jnp.float32(LEAST_RATE / 10))

    def follow(self, batch: Batch) -> Scales:
        rate, features = self.rate, batch.observation[:, len(self.pixels) :]
        mean = self.mean + rate * jnp.mean(features - self.mean, axis=0)
        variance = self.variance + rate * (jnp.mean((features - mean) ** 2, axis=0) - self.variance)
        square = self.reward_square + rate * (jnp.mean(batch.reward**2) - self.reward_square)
        largest = jnp.maximum(self.largest_reward, jnp.abs(batch.reward).max())
        next_rate = jnp.maximum(rate / (1 + rate), jnp.minimum(rate, LEAST_RATE))
        return Scales(mean, variance, self.pixels, square, largest, next_rate)

    def layer(self) -> Standardise:
        """A feature that has been constant is scaled by its size, in case it ever moves."""
        std, size = jnp.sqrt(self.variance), jnp.abs(self.mean)
        std = jnp.where(std > 1e-6 * size, std, jnp.maximum(size, 1))
        return Standardise(jnp.concatenate([self.pixels, self.mean]), jnp.concatenate([self.pixels + 1, std]))

    def apply(self, batch: Batch) -> Batch:
        """Features of mean 0 and spread 1, and rewards whose root mean square is 1."""
        layer, size = (
            self.layer(),
            jnp.maximum(jnp.sqrt(self.reward_square), self.largest_reward / MOST_REWARD),
        )
        return batch._replace(
            observation=layer(batch.observation),
            next_observation=layer(batch.next_observation),
            reward=batch.reward / jnp.where(size > 0, size, 1),
        )
