"""Implicit Q-learning."""

from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from offbeat.data.replay import Batch
from offbeat.learners.base import Learner, Metrics, Saved, Setup
from offbeat.nets.adam import Trained, polyak
from offbeat.nets.critics import Critics, least_value, td_loss
from offbeat.nets.distributions import gaussian_log_density
from offbeat.nets.mlp import MLP
from offbeat.policy.actors import Gaussian
from offbeat.policy.layers import Tanh
from offbeat.settings import Positive, Range, Share, Widths

MOST_WEIGHT = 100.0

Dropout = Annotated[float, Range("from 0 to below 1", lambda share: 0 <= share < 1)]


class GaussianPolicy(NamedTuple):
    """A mean in [-1, 1] and a spread that is the same everywhere. Samples are not squashed."""

    network: MLP
    free_log_std: Array

    @property
    def log_std(self) -> Array:
        return jnp.clip(self.free_log_std, -5, 2)

    def mean(self, observation: Array, dropout: float = 0.0, key: Array | None = None) -> Array:
        return jnp.tanh(self.network(observation, dropout, key))

    def frozen(self) -> Gaussian:
        return Gaussian((*self.network.frozen(), Tanh()), jnp.exp(self.log_std))


class Values(NamedTuple):
    value: Trained[MLP]
    critics: Trained[Critics]
    targets: Critics
    reward_scale: Array


class IQLState(NamedTuple):
    policy: Trained[GaussianPolicy]
    values: Values
    updates: Array
    """Made in this stage."""
    decay: Array
    """The share of the policy's cosine schedule that one update uses up; 0 holds the rate."""


@dataclass(frozen=True, kw_only=True)
class IQL(Learner):
    """Implicit Q-learning (Kostrikov et al., 2022): never scores an action outside the data."""

    hidden: Widths = (256, 256)
    learning_rate: Positive[float] = 3e-4
    """Offline, the policy's rate falls from this to 0 along a cosine."""
    target_rate: Share = 0.005
    expectile: Share = 0.7
    """How far V leans toward the best logged actions; 0.5 is their mean."""
    inverse_temperature: float = 3.0
    """How strongly the policy prefers actions of high advantage; 0 clones the data."""
    dropout: Dropout = 0.0
    """In the policy's loss only."""
    reward_scale: Positive[float] | Literal["returns"] = "returns"
    """What rewards are multiplied by; for `returns`, see `scale_by_returns`."""

    def init(self, key: Array, setup: Setup) -> IQLState:
        policy_key, value_key, critic_key = jax.random.split(key, 3)
        network = setup.network(policy_key, self.hidden, setup.actions)
        policy = GaussianPolicy(network, jnp.zeros(setup.actions, jnp.float32))
        value, critics = setup.network(value_key, self.hidden, 1), setup.critics(critic_key, self.hidden)
        scale = scale_by_returns(setup) if self.reward_scale == "returns" else self.reward_scale
        values = Values(Trained.of(value), Trained.of(critics), critics, jnp.float32(scale))
        decay = 0 if setup.online else 1 / jnp.maximum(setup.updates, 1)
        return IQLState(Trained.of(policy), values, jnp.int32(0), jnp.float32(decay))

    def take_over(self, fresh: IQLState, earlier: Saved) -> IQLState:
        # Everything but the schedule, whose end would leave the policy at a rate of 0.
        return earlier.restore(fresh)._replace(updates=fresh.updates, decay=fresh.decay)

    def update(self, state: IQLState, batch: Batch, key: Array) -> tuple[IQLState, Metrics]:
        values, q, metrics = self.update_values(state.values, batch)
        advantage = q - values.value.weights(batch.observation)[:, 0]
        rate = self.learning_rate * (1 + jnp.cos(jnp.pi * state.updates * state.decay)) / 2
        policy, loss = self.update_policy(state.policy, batch.observation, batch.action, advantage, rate, key)
        return IQLState(policy, values, state.updates + 1, state.decay), metrics | {"policy_loss": loss}

    def update_values(self, values: Values, batch: Batch) -> tuple[Values, Array, Metrics]:
        """Steps V, then the critics and their targets. Also gives the old targets' value of the actions."""
        q = least_value(values.targets, batch.observation, batch.action)
        value, value_loss, _ = values.value.minimise(
            lambda value: (expectile_loss(q - value(batch.observation)[:, 0], self.expectile), None),
            self.learning_rate,
        )
        target = (
            values.reward_scale * batch.reward + batch.discount * value.weights(batch.next_observation)[:, 0]
        )
        critics, critic_loss, mean_value = values.critics.minimise(
            lambda critics: td_loss(critics, batch.observation, batch.action, target), self.learning_rate
        )
        targets = polyak(values.targets, critics.weights, self.target_rate)
        metrics = {"value_loss": value_loss, "critic_loss": critic_loss, "value": mean_value}
        return Values(value, critics, targets, values.reward_scale), q, metrics

    def update_policy(
        self,
        policy: Trained[GaussianPolicy],
        observation: Array,
        action: Array,
        advantage: Array,
        rate: Array | float,
        key: Array,
    ) -> tuple[Trained[GaussianPolicy], Array]:
        """One step of regression on the actions, weighted by their advantage."""
        weight = jnp.minimum(jnp.exp(self.inverse_temperature * advantage), MOST_WEIGHT)

        def loss(policy: GaussianPolicy) -> tuple[Array, None]:
            noise = (action - policy.mean(observation, self.dropout, key)) * jnp.exp(-policy.log_std)
            return -jnp.mean(weight * gaussian_log_density(noise, policy.log_std)), None

        return policy.minimise(loss, rate)[:2]

    def actor(self, state: IQLState) -> Gaussian:
        return state.policy.weights.frozen()


def expectile_loss(residual: Array, expectile: float) -> Array:
    weight = jnp.where(residual > 0, expectile, 1 - expectile)
    return jnp.mean(weight * residual**2)


def scale_by_returns(setup: Setup) -> Array:
    """Spreads the returns over the horizon, or at least 100. Equal returns make the largest reward 1."""
    data = setup.statistics
    span, largest = data.return_max - data.return_min, jnp.maximum(data.reward_max, -data.reward_min)
    distinct = span > 1e-3 * largest
    return jnp.where(distinct, jnp.maximum(setup.horizon, 100) / span, jnp.where(largest > 0, 1 / largest, 1))
