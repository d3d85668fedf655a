"""A model of the logged system: from an observation and an action, what happens next."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from offbeat.data.dataset import Dataset
from offbeat.data.replay import Batch
from offbeat.data.steps import TERMINATED, UNSEEN
from offbeat.events import Events
from offbeat.learners.base import Learner, Metrics, Setup
from offbeat.nets.adam import Trained
from offbeat.nets.mlp import MLP
from offbeat.policy.layers import Standardise, run
from offbeat.verdict.fitting import Fitter

MOST_ERROR = 0.03
"""The share of the variance of a step's change or reward that an accurate model leaves unexplained."""

MOST_LASTING_ERROR = 0.1
"""The share of the variance of one feature's change that may carry over from step to step unexplained."""

_LEARNING_RATE = 1e-2


class DynamicsState(NamedTuple):
    network: Trained[MLP]
    updates: Array


@dataclass(frozen=True, kw_only=True)
class Dynamics(Learner):
    """Predicts what a batch pairs each action with, and last the logit of terminating."""

    def init(self, key: Array, setup: Setup) -> DynamicsState:
        network = setup.network(key, (64, 64), setup.features + 2, setup.actions, output_gain=0.1)
        return DynamicsState(Trained.of(network), setup.updates)

    def update(self, state: DynamicsState, batch: Batch, key: Array) -> tuple[DynamicsState, Metrics]:
        action, outcome, known = batch.action[1]

        def loss(network: MLP) -> tuple[Array, None]:
            output = network(jnp.concatenate([batch.observation, action], axis=-1))
            logit = jnp.where(batch.discount == 0, -output[:, -1], output[:, -1])
            return jnp.mean(known * (output[:, :-1] - outcome) ** 2) + jax.nn.softplus(logit).mean(), None

        rate = _LEARNING_RATE * (1 - state.network.count / state.updates)
        network, value, _ = state.network.minimise(loss, rate, beta2=0.99)
        return DynamicsState(network, state.updates), {"loss": value}


class Model:
    """`Dynamics`, fitted to `copies` of each episode. Observations and actions are encoded."""

    def __init__(
        self, data: Dataset, updates: int, seed: Sequence[int], events: Events, copies: np.ndarray | None
    ) -> None:
        steps, spaces = data.steps, data.spaces
        before, after = (
            spaces.observation.encode(steps.observations(rows))
            for rows in (steps.previous[data.rows], data.rows)
        )
        logged, self._choices = spaces.action.encode(steps.action[data.rows]), np.arange(spaces.action.size)
        outcome = np.column_stack([after - before, steps.reward[data.rows]])
        self._outcome = Standardise(outcome.mean(0), outcome.std(0) + 1e-12)
        self._bounds = np.minimum(before, after).min(0), np.maximum(before, after).max(0)
        known = np.ones(outcome.shape, np.float32)
        known[steps.flags[data.rows] & (UNSEEN | TERMINATED) > 0, :-1] = 0
        outcome = self._outcome(outcome).astype(np.float32)

        # Some steps are kept back to test it on, as it can learn a small log's noise by heart.
        tested = np.random.default_rng(seed).permutation(len(known)) % 10 == 0
        fitter = Fitter(Dynamics(), data, updates, events, values=False)
        state = fitter.fit((self._inputs(logged), outcome, known * ~tested[:, None]), seed, copies)
        self.scale = jax.tree.map(np.asarray, state.observations)
        self._network = jax.tree.map(np.asarray, state.inner.network.weights.frozen())
        output = self._predict(before, logged)
        misses = known * (output[:, :-1] - outcome)
        errors, consecutive = misses**2, np.diff(steps.episode[data.rows])[:, None] == 0
        lasting = (consecutive * misses[1:, :-1] * misses[:-1, :-1]).sum(0) / len(misses)
        self.lacks_state = bool(np.abs(lasting).max() > MOST_LASTING_ERROR)
        """Whether one step's error tells of the next one's, as when the time of day is not observed."""
        # A few collisions spoil no model, and features that are easy to predict excuse no other.
        changes = np.sort(errors[tested, :-1], axis=0)[: math.ceil(0.98 * tested.sum())]
        self.knows_changes = bool(changes.mean(0).max() < MOST_ERROR) and not self.lacks_state
        ends = output[steps.flags[data.rows] & TERMINATED > 0, -1] > 0
        self.knows_ends = bool(ends.sum() >= 0.8 * len(ends))
        """A failure that strikes by chance is never the likeliest outcome, so no rollout would meet it."""
        # Where episodes can end, the rewards' level is at stake as well as their spread.
        size = 1 + data.terminated.any() * (self._outcome.mean[-1] / self._outcome.std[-1]) ** 2
        self.knows_rewards = bool(max(errors[tested, -1].mean(), errors[:, -1].mean()) < MOST_ERROR * size)

    def step(self, x: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The next observations, kept within the logged range; the rewards; and which steps terminate."""
        output = self._predict(x, actions)
        outcome = output[:, :-1] * self._outcome.std + self._outcome.mean
        following = np.clip(x + outcome[:, :-1], *self._bounds).astype(np.float32)
        return following, outcome[:, -1], output[:, -1] > 0

    def _inputs(self, actions: np.ndarray) -> np.ndarray:
        return (actions[:, None] == self._choices).astype(np.float32) if actions.ndim == 1 else actions

    def _predict(self, x: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return run(self._network, np.concatenate([self.scale(x), self._inputs(actions)], axis=-1))
