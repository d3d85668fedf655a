"""A second opinion on a policy, from playing it in a model of the logged system.

In a system with little noise, a policy can settle into a small loop that the logging policy's own noise
always broke out of, such as a pendulum left hanging. Fitted values smooth over such a loop, and a rollout
shows it. A rehearsal can only speak against a policy, and only where the model is accurate.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.spatial import KDTree

from offbeat.data.dataset import Dataset
from offbeat.data.replay import Batch
from offbeat.data.steps import EXPLORED, TERMINATED, UNSEEN
from offbeat.events import Events
from offbeat.learners.base import Learner, Metrics, Setup
from offbeat.nets.adam import Trained
from offbeat.nets.mlp import MLP
from offbeat.policy.frozen import Policy
from offbeat.policy.layers import Standardise, run
from offbeat.policy.players import AnyPolicy, Player
from offbeat.verdict.fitting import Fitter

MOST_ERROR = 0.03
"""The share of the variance of a step's change that an accurate model leaves unexplained."""

_EPISODES, _LONGEST, _LEARNING_RATE = 50, 500, 1e-2
_MOST_NEIGHBOURS, _NEAREST = 20_000, 5

Act = Callable[[np.ndarray], np.ndarray]
"""From a batch of encoded observations to encoded actions."""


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


class Rehearsal:
    """A model of the system behind `data`. Make one with `of`."""

    def __init__(self, data: Dataset, updates: int, seed: Sequence[int], events: Events) -> None:
        self._data, steps, spaces = data, data.steps, data.spaces
        before, after = (
            spaces.observation.encode(steps.observations(rows))
            for rows in (steps.previous[data.rows], data.rows)
        )
        flags, logged = steps.flags[data.rows], spaces.action.encode(steps.action[data.rows])
        outcome = np.column_stack([after - before, steps.reward[data.rows]])
        self._outcome = Standardise(outcome.mean(0), outcome.std(0) + 1e-12)
        known = np.ones(outcome.shape, np.float32)
        known[flags & (UNSEEN | TERMINATED) > 0, :-1] = 0
        outcome = self._outcome(outcome).astype(np.float32)

        fitter = Fitter(Dynamics(), data, updates, events, values=False)
        state = fitter.fit((self._inputs(logged), outcome, known), seed)
        self._scale = jax.tree.map(np.asarray, state.observations)
        self._network = jax.tree.map(np.asarray, state.inner.network.weights.frozen())
        errors = (known * (self._predict(before, logged)[:, :-1] - outcome) ** 2)[:, :-1]
        usual = np.sort(errors.mean(1))[: round(0.98 * len(errors))]  # a few collisions spoil no model
        self.accurate = bool(usual.mean() < MOST_ERROR)

        self._bounds = np.minimum(before, after).min(0), np.maximum(before, after).max(0)
        self._steps = min(int(data.lengths.max()), _LONGEST)
        self._seed = seed
        episodes = np.resize(np.random.default_rng(seed).permutation(len(data.ids)), _EPISODES)
        self._starts = before[data.starts[episodes]]
        early = np.arange(data.num_steps) - np.repeat(data.starts, data.lengths) < self._steps
        self._real = np.add.reduceat(steps.reward[data.rows] * early, data.starts)[episodes]
        own = np.flatnonzero((flags & EXPLORED == 0) | (flags & EXPLORED).all())
        own = own[:: len(own) // _MOST_NEIGHBOURS + 1]
        self._tree, self._actions = KDTree(self._scale(before[own])), logged[own]

    @classmethod
    def of(cls, data: Dataset, updates: int, seed: Sequence[int], events: Events) -> "Rehearsal | None":
        """None unless the observations are all measurements, and their changes can be predicted."""
        if any(leaf.choices or leaf.dtype.kind != "f" for leaf in data.spaces.observation.leaves):
            return None
        model = cls(data, updates, seed, events)
        return model if model.accurate else None

    def gain(self, policy: AnyPolicy, baseline: AnyPolicy | None = None) -> float | None:
        """Over `baseline`, or else the logging policy. None if the model misses the real returns by more."""
        gain = self._play(self._actor(policy))
        gain -= self._logger if baseline is None else self._play(self._actor(baseline))
        return gain if abs(self._logger - self._real.mean()) <= self._real.std() + abs(gain) else None

    @cached_property
    def _logger(self) -> float:
        """What the logging policy earns in the model: it takes the action of a logged step close by."""
        rng, count = np.random.default_rng(self._seed), min(_NEAREST, len(self._actions))

        def act(x: np.ndarray) -> np.ndarray:
            nearest = self._tree.query(self._scale(x), range(1, count + 1), eps=1)[1]
            return self._actions[nearest[np.arange(len(x)), rng.integers(count, size=len(x))]]

        return self._play(act)

    def _play(self, act: Act) -> float:
        """The mean return in the model, from the logs' own starts."""
        x = self._starts
        total, alive = np.zeros(len(x)), np.ones(len(x), bool)
        for _ in range(self._steps):
            output = self._predict(x, act(x))
            outcome = output[:, :-1] * self._outcome.std + self._outcome.mean
            total += alive * outcome[:, -1]
            alive &= output[:, -1] < 0
            if not alive.any():
                break
            x = np.clip(x + alive[:, None] * outcome[:, :-1], *self._bounds).astype(np.float32)
        return float(total.mean())

    def _actor(self, policy: AnyPolicy) -> Act:
        spaces = self._data.spaces
        player, leaves = Player(policy, spaces, copies=_EPISODES), spaces.observation.leaves
        if isinstance(player.policy, Policy):
            return player.policy.actor.act
        episodes = [player.episode() for _ in range(_EPISODES)]
        edges = np.cumsum([leaf.features for leaf in leaves])[:-1]

        def observation(features: np.ndarray) -> object:
            parts = zip(np.split(features, edges), leaves, strict=True)
            return spaces.observation.join(
                [part.reshape(leaf.shape).astype(leaf.dtype)[()] for part, leaf in parts]
            )

        return lambda x: spaces.action.encode(
            np.array([act(observation(features)) for act, features in zip(episodes, x, strict=True)])
        )

    def _inputs(self, actions: np.ndarray) -> np.ndarray:
        one_hot = actions.ndim == 1
        return (
            (actions[:, None] == np.arange(self._data.spaces.action.size)).astype(np.float32)
            if one_hot
            else actions
        )

    def _predict(self, x: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return run(self._network, np.concatenate([self._scale(x), self._inputs(actions)], axis=-1))
