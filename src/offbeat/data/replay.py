"""Turns rows of the table into the batches that a learner asked for."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from offbeat.data.dataset import Dataset
from offbeat.data.instalments import Instalments
from offbeat.data.pools import Pool, WeightedPool
from offbeat.data.steps import RETURNED, TERMINATED, UNSEEN

PRIORITY_FLOOR = 1e-6
IMPORTANCE_EXPONENT = 0.5
"""How far prioritised sampling's bias is undone; fixed, as in Dopamine's Rainbow."""


class Batch(NamedTuple):
    """Transitions, with observations as flat features and actions in [-1, 1] or as indices."""

    observation: Any
    action: Any
    reward: Any
    """The discounted sum over the transition's steps, in the user's units."""
    next_observation: Any
    discount: Any
    """What the next observation's value is multiplied by: 0 only after true termination."""
    weight: Any = None
    """With priorities, the importance weights."""
    return_to_go: Any = None


@dataclass(frozen=True)
class Needs:
    """What a learner's batches must hold."""

    n_step: int = 1
    """How many steps a transition spans; fewer at an episode's end."""
    sparse_steps: int = 1
    """It goes on beyond `n_step`, up to this many, while all its rewards are 0."""
    spread_rewards: bool = False
    """Where rewards are paid every so many steps, give each of those steps an equal share."""
    priorities: bool = False
    """Draw by the `priority` that `update` reports for each transition."""
    return_to_go: Callable[[np.ndarray, bool], np.ndarray] | None = None
    """Maps an episode's rewards, and whether it terminated, to a value for each of its steps."""
    offline_share: float | None = None
    """Online, the share of each batch that comes from earlier data. None draws from all steps alike."""


class Replay:
    """Draws from `data`, and from the rows that `extend` adds as an online stage goes on."""

    def __init__(self, data: Dataset, needs: Needs, discount: float, batch_size: int) -> None:
        self.steps, self.needs, self.discount, self.batch_size = data.steps, needs, discount, batch_size
        self.cursor = data.stop
        """No row from here on is seen, so that a resumed run draws what the first one drew."""
        self.pool = WeightedPool() if needs.priorities else Pool()
        self._drawn = np.zeros((0, batch_size), int)
        self._to_go = np.zeros(0, np.float32)
        self._instalments = Instalments(self.steps) if needs.spread_rewards else None
        self._add(data.rows)
        self._earlier = self.pool.size

    def extend(self, stop: int) -> None:
        """Add the table's rows from the cursor up to `stop`."""
        self._add(np.arange(self.cursor, stop, dtype=np.int32))
        self.cursor = stop

    def _add(self, rows: np.ndarray) -> None:
        flags = self.steps.flags[rows]
        self.pool.add(rows[_learnable(flags)])
        if self._instalments:
            self._instalments.add(rows[flags & RETURNED > 0])
        if self.needs.return_to_go:
            self._store_to_go(rows[flags & RETURNED > 0], self.needs.return_to_go)

    def _store_to_go(self, rows: np.ndarray, to_go: Callable[[np.ndarray, bool], np.ndarray]) -> None:
        steps = self.steps
        if len(self._to_go) < steps.size:
            self._to_go = np.resize(self._to_go, len(steps.flags))
        rows = rows[np.argsort(steps.episode[rows], kind="stable")]
        for episode in np.split(rows, np.flatnonzero(np.diff(steps.episode[rows])) + 1) if len(rows) else ():
            self._to_go[episode] = to_go(steps.reward[episode], bool(steps.flags[episode[-1]] & TERMINATED))

    def draw(self, rng: np.random.Generator, count: int) -> Batch:
        """`count` batches, as arrays of `[count, batch_size, ...]`."""
        shape, pool = (count, self.batch_size), self.pool
        if self.needs.offline_share is not None and 0 < self._earlier < pool.size:
            old = round(self.needs.offline_share * self.batch_size)
            earlier = rng.integers(self._earlier, size=(count, old))
            later = rng.integers(self._earlier, pool.size, size=(count, self.batch_size - old))
            self._drawn = np.concatenate([earlier, later], axis=1)
        else:
            self._drawn = pool.draw(rng, shape)
        batch = self.transitions(pool.rows.take(self._drawn))
        if self.needs.priorities and isinstance(pool, WeightedPool):
            weight = pool.weights[self._drawn] ** -IMPORTANCE_EXPONENT
            batch = batch._replace(weight=(weight / weight.max(axis=1, keepdims=True)).astype(np.float32))
        return batch

    def prioritise(self, priorities: np.ndarray) -> None:
        """Set the priorities of the first batches of the last draw."""
        assert isinstance(self.pool, WeightedPool)
        self.pool.weigh(self._drawn[: len(priorities)], priorities + PRIORITY_FLOOR)

    def transitions(self, rows: np.ndarray) -> Batch:
        """The transitions whose first steps are `rows`."""
        steps, spaces = self.steps, self.steps.spaces
        rewards = self._instalments.rewards if self._instalments else steps.reward
        last, reward = rows, rewards.take(rows)
        discount = np.full(rows.shape, self.discount, np.float32)
        for span in range(1, max(self.needs.n_step, self.needs.sparse_steps)):
            wanted = span < self.needs.n_step or reward == 0
            if not np.any(wanted):
                break
            after = steps.following.take(last)
            goes_on = wanted & (after > last) & (after < self.cursor) & _learnable(steps.flags.take(after))
            last = np.where(goes_on, after, last)
            reward += goes_on * discount * rewards.take(last)
            discount[goes_on] *= self.discount
        return Batch(
            observation=spaces.observation.encode(steps.observations(steps.previous.take(rows))),
            action=spaces.action.encode(steps.action.take(rows, axis=0)),
            reward=reward.astype(np.float32),
            next_observation=spaces.observation.encode(steps.observations(last)),
            discount=discount * (steps.flags.take(last) & TERMINATED == 0),
            return_to_go=self._to_go.take(rows) if self.needs.return_to_go else None,
        )


def _learnable(flags: np.ndarray) -> np.ndarray:
    """Steps that came back, and whose next observation is either known or not needed."""
    return (flags & RETURNED > 0) & (flags & (UNSEEN | TERMINATED) != UNSEEN)
