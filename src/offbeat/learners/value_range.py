"""The range that a task's discounted returns lie in, estimated from its rewards."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

DEVIATIONS = 8.0
"""How far the range reaches beyond the mean return, in deviations of a sum of independent rewards."""
MARGIN = 0.1
"""The share of the range that is added at each end, for rewards of a sign or size not yet seen."""
RATE = 1e-3
"""How far one batch moves the rewards' mean and variance."""


class ValueRange(NamedTuple):
    """It only widens, and by rewards alone: were it to follow the values, each would inflate the other."""

    terms: Array
    """How many rewards a discounted return is worth."""
    mean: Array
    variance: Array
    least: Array
    """The lowest reward so far, or 0."""
    most: Array
    low: Array
    high: Array

    @staticmethod
    def of(terms: Array, mean: Array, variance: Array, least: Array, most: Array) -> ValueRange:
        zero = jnp.float32(0)
        least, most = jnp.minimum(least, 0), jnp.maximum(most, 0)
        return ValueRange(terms, mean, variance, least, most, zero, zero)._widened()

    def seeing(self, rewards: Array, weights: Array) -> ValueRange:
        """After a batch of rewards, each of which counts in proportion to its weight."""
        return self._replace(
            mean=self.mean + RATE * (jnp.average(rewards, weights=weights) - self.mean),
            variance=self.variance
            + RATE * (jnp.average((rewards - self.mean) ** 2, weights=weights) - self.variance),
            least=jnp.minimum(self.least, rewards.min()),
            most=jnp.maximum(self.most, rewards.max()),
        )._widened()

    def _widened(self) -> ValueRange:
        centre, reach = self.terms * self.mean, DEVIATIONS * jnp.sqrt(self.variance * self.terms / 2)
        low = jnp.clip(centre - reach, self.terms * self.least, self.least)
        high = jnp.clip(centre + reach, self.most, self.terms * self.most)
        return self._replace(low=jnp.minimum(self.low, low), high=jnp.maximum(self.high, high))

    @property
    def ends(self) -> tuple[Array, Array]:
        """With the margin; ±1 until there has been a reward."""
        margin = jnp.where(self.high > self.low, MARGIN * (self.high - self.low), 1)
        return self.low - margin, self.high + margin
