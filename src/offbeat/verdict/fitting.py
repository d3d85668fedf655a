"""Fits a model whose batches pair each logged action with something else that is known of its step."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import numpy as np

from offbeat.data.dataset import Dataset
from offbeat.data.pools import Pool
from offbeat.data.replay import Batch, Needs, Replay
from offbeat.events import Events
from offbeat.learners.base import Learner
from offbeat.learners.scaled import Scaled
from offbeat.learners.trainer import Trainer, make_setup

_CHUNK, _MOST_STEPS = 100, 20


def scaled(learner: Learner, data: Dataset) -> Scaled:
    # One digit is enough for a scale, and lets similar datasets share compiled code.
    return Scaled(learner, endings=float(f"{data.terminated.sum() / data.num_steps:.1g}"))


class Paired(Replay):
    """A batch's `action` is the logged one and that step's entry in `extra`, which follows `data.rows`."""

    def __init__(self, data: Dataset, learner: Learner, extra: Any) -> None:
        super().__init__(data, Needs(), learner.discount, learner.batch_size)
        self.extra, self.position = extra, np.zeros(data.stop, np.int32)
        self.position[data.rows] = np.arange(data.num_steps)

    def transitions(self, rows: np.ndarray) -> Batch:
        batch, at = super().transitions(rows), self.position.take(rows)
        return batch._replace(action=(batch.action, jax.tree.map(lambda x: x.take(at, axis=0), self.extra)))

    def repeat(self, times: np.ndarray) -> None:
        """Draw each step as if the data held it this many times."""
        rows = self.pool.rows[: self.pool.size]
        if (counts := times[self.position[rows]]).any():
            self.pool = Pool()
            self.pool.add(np.repeat(rows, counts))


class Following(Paired):
    """For a discrete policy: a transition runs on for as long as the logs do what the policy would.

    This is tree backup (Precup et al., 2000). Each step of real rewards is one fewer over which a fit can
    compound its own errors.
    """

    def __init__(self, data: Dataset, learner: Learner, next_actions: np.ndarray) -> None:
        super().__init__(data, learner, next_actions)
        rows, logged = data.rows, data.spaces.action.encode(data.steps.action[data.rows])
        goes_on = np.append(next_actions[:-1] == logged[1:], False)
        goes_on[data.starts - 1] = False
        goes_on &= np.roll(np.isin(rows, self.pool.rows[: self.pool.size]), -1)
        rewards, self._last = data.steps.reward[rows], np.arange(len(rows))
        self._earlier_rewards, self._factor = np.zeros(len(rows)), np.ones(len(rows))
        for _ in range(_MOST_STEPS - 1):
            more = goes_on[self._last]
            self._earlier_rewards += more * self._factor * rewards[self._last]
            self._factor[more] *= self.discount
            self._last += more
        self._rows = rows

    def transitions(self, rows: np.ndarray) -> Batch:
        at = self.position.take(rows)
        first, last = super().transitions(rows), super().transitions(self._rows.take(self._last.take(at)))
        factor = self._factor.take(at)
        return last._replace(
            observation=first.observation,
            action=(first.action[0], last.action[1]),
            reward=(self._earlier_rewards.take(at) + factor * last.reward).astype(np.float32),
            discount=(factor * last.discount).astype(np.float32),
        )


class Fitter:
    """Fits one learner to one dataset, as often as asked. The learner has a method `read(state, batch)`."""

    def __init__(self, learner: Learner, data: Dataset, updates: int, events: Events, values: bool) -> None:
        """`values` says whether the learner reads the batches' rewards."""
        self.learner = scaled(learner, data) if values else Scaled(learner)
        self.data, self.updates, self.events = data, updates, events
        horizon = int(data.lengths.max())
        self.setup = make_setup(data, horizon=horizon, bfloat16=False, online=False, updates=updates)

    def fit(
        self, extra: Any, seed: Sequence[int], copies: np.ndarray | None = None, kind: type[Paired] = Paired
    ) -> Any:
        """The fitted state. `copies` says how many times each episode counts."""
        trainer = Trainer(self.learner, self.setup, self.data, seed, _CHUNK, self.events)
        trainer.replay = replay = kind(self.data, self.learner, extra)
        if copies is not None:
            replay.repeat(np.repeat(copies, self.data.lengths))
        trainer.update(self.updates)
        trainer.settle()
        return trainer.state

    def read(self, state: Any, extra: Any) -> np.ndarray:
        """What the fitted model says of each step."""
        replay, rows = Paired(self.data, self.learner, extra), self.data.rows
        size = 256 if self.setup.images else 4096
        parts = [
            _read(self.learner, state, replay.transitions(np.resize(rows[at : at + size], size)))
            for at in range(0, len(rows), size)
        ]
        return np.concatenate(parts)[: len(rows)]


@partial(jax.jit, static_argnums=0)
def _read(learner: Any, state: Any, batch: Batch) -> Any:
    return learner.learner.read(state.inner, learner.scale(state, batch))
