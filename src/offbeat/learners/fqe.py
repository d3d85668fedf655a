"""Fitted Q evaluation."""

from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from offbeat.data.replay import Batch
from offbeat.learners.base import Learner, Metrics, Setup
from offbeat.nets.adam import Trained, polyak
from offbeat.nets.mlp import MLP
from offbeat.settings import Positive, Widths

LONGEST_LOOK_AHEAD = 1000


class FQEState(NamedTuple):
    critic: Trained[MLP]
    target: MLP
    updates: Array
    """How many the fit will make."""
    bounds: tuple[Array, Array]
    """The least and the most that any policy could earn from the rewards seen so far."""


@dataclass(frozen=True, kw_only=True)
class FQE(Learner):
    """Fitted Q evaluation (Le et al., 2019): the values of a fixed policy, from another policy's steps.

    It has no actor. A batch's `action` is a pair: the logged action, and the policy's at the next
    observation. So the policy may be any function, called once for each observation beforehand.
    """

    hidden: Widths = (64, 64)
    learning_rate: Positive[float] = 3e-3
    """Falls to 0 along a cosine, so that a fit ends at rest."""
    sweeps: Positive[float] = 8.0
    """How many times, in one fit, the target network carries a reward across the discount's look-ahead."""

    actions = ("continuous", "discrete")

    @property
    def look_ahead(self) -> float:
        return 1 / max(1 - self.discount, 1 / LONGEST_LOOK_AHEAD)

    def init(self, key: Array, setup: Setup) -> FQEState:
        outputs, extra = (setup.actions, 0) if setup.discrete else (1, setup.actions)
        # A zero last layer: until the data says otherwise, no action is better than another.
        critic = setup.network(key, self.hidden, outputs, extra, layer_norm=True, output_gain=0.0)
        return FQEState(
            Trained.of(critic), critic, setup.updates, (jnp.float32(jnp.inf), jnp.float32(-jnp.inf))
        )

    def value(self, critic: MLP, observation: Array, action: Array) -> Array:
        if action.ndim < observation.ndim:
            output = jnp.take_along_axis(critic(observation), action[..., None], axis=-1)
        else:
            output = critic(jnp.concatenate([observation, action], axis=-1))
        return output[..., 0] * self.look_ahead**0.5  # the spread of a sum of that many rewards

    def update(self, state: FQEState, batch: Batch, key: Array) -> tuple[FQEState, Metrics]:
        action, next_action = batch.action
        # No value can exceed that of the best step repeated for ever. Left free, a fit can run off that way.
        repeated = batch.reward / jnp.maximum(1 - batch.discount, 1e-6)
        bounds = jnp.minimum(state.bounds[0], repeated.min()), jnp.maximum(state.bounds[1], repeated.max())
        following = self.value(state.target, batch.next_observation, next_action)
        target = batch.reward + batch.discount * jnp.clip(following, *bounds)
        critic, loss, _ = state.critic.minimise(
            lambda critic: (jnp.mean((self.value(critic, batch.observation, action) - target) ** 2), None),
            self.learning_rate * (1 + jnp.cos(jnp.pi * state.critic.count / state.updates)) / 2,
        )
        rate = jnp.minimum(self.sweeps * self.look_ahead / state.updates, 1)
        return FQEState(critic, polyak(state.target, critic.weights, rate), state.updates, bounds), {
            "loss": loss
        }

    def read(self, state: FQEState, batch: Batch) -> Array:
        """How much more the second of a pair of actions is worth than the first, at the observation."""
        first, second = (self.value(state.critic.weights, batch.observation, side) for side in batch.action)
        return jnp.clip(second, *state.bounds) - jnp.clip(first, *state.bounds)
