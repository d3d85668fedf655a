"""A second opinion on a policy, from playing it in a model of the logged system.

In a system with little noise, a policy can settle into a small loop that the logging policy's own noise
always broke out of, such as a pendulum left hanging. Fitted values smooth over such a loop, and a rollout
shows it. A rollout also follows a long chain of actions, over which fitted values lose their precision.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from offbeat.data.dataset import Dataset
from offbeat.data.steps import EXPLORED
from offbeat.events import Events
from offbeat.policy.frozen import Policy
from offbeat.policy.players import AnyPolicy, Player
from offbeat.verdict.dynamics import Model

_EPISODES, _LONGEST = 50, 1000
_MOST_NEIGHBOURS, _NEAREST = 20_000, 5

Act = Callable[[np.ndarray], np.ndarray]
"""From a batch of encoded observations to encoded actions."""


class Returns(NamedTuple):
    """Returns from each start."""

    predicted: np.ndarray
    cautious: np.ndarray
    """A step from an observation unlike any in the logs earns no more than the worst episode's did."""
    endings: int
    """How many of the episodes terminated."""


class Rehearsal:
    """Plays from the starts of some logged episodes, for as long as each of them could have lasted."""

    def __init__(self, model: Model, data: Dataset, played: Dataset, seed: Sequence[int]) -> None:
        self._model, self._data, self._seed, steps = model, data, seed, data.steps
        chosen = played.select(np.random.default_rng(seed).permutation(len(played.ids))[:_EPISODES])
        self._starts = self._observations(chosen.rows[chosen.starts])
        longest = int(data.lengths.max())
        self._limits = np.minimum(np.where(chosen.terminated, longest, chosen.lengths), _LONGEST)
        early = chosen.step_numbers < _LONGEST
        self.real = np.add.reduceat(steps.reward[chosen.rows] * early, chosen.starts)
        """What those episodes earned."""
        self._whole, self._endings = longest <= _LONGEST, chosen.terminated.sum()
        self._floor = min((data.returns / data.lengths).min(), 0 if data.terminated.any() else np.inf)

        explored = steps.flags[played.rows] & EXPLORED > 0
        own = _thinned(played.rows[~explored | explored.all()])
        self._habits, self._actions = self._tree(own), data.spaces.action.encode(steps.action[own])
        self._seen = self._tree(_thinned(data.rows))
        even, odd = (self._tree(_thinned(data.select(slice(at, None, 2)).rows)) for at in range(2))
        self._far = np.quantile(even.query(odd.data[::10], eps=1)[0], 0.97)

    @classmethod
    def of(
        cls,
        data: Dataset,
        updates: int,
        seed: Sequence[int],
        events: Events,
        played: Dataset | None = None,
        copies: np.ndarray | None = None,
    ) -> Rehearsal | None:
        """None unless the observations are all measurements, and their changes can be predicted."""
        leaves = data.spaces.observation.leaves
        if len(data.ids) < 2 or any(leaf.choices or leaf.dtype.kind != "f" for leaf in leaves):
            return None
        model = Model(data, updates, seed, events, copies)
        # The starts follow from the seed's first part alone, so that refits share them.
        return cls(model, data, data if played is None else played, seed[:1]) if model.knows_changes else None

    @property
    def faithful(self) -> bool:
        """Whether the model also knows rewards and endings, and repeats the logs for the logged behaviour."""
        if not (self._model.knows_rewards and self._model.knows_ends and self._whole):
            return False
        return bool(self._miss <= self.real.std() and self._logger.endings >= self._endings / 2)

    def gain(self, policy: AnyPolicy, baseline: AnyPolicy | None = None) -> float | None:
        """Over `baseline`, or else the logging policy. None if the model misses the real returns by more."""
        gain = float(self.play(policy).predicted.mean() - self.incumbent(baseline).mean())
        return gain if self._miss <= self.real.std() + abs(gain) else None

    def incumbent(self, baseline: AnyPolicy | None) -> np.ndarray:
        return (self._logger if baseline is None else self.play(baseline)).predicted

    def play(self, policy: AnyPolicy) -> Returns:
        return self._play(self._actor(policy))

    @property
    def _miss(self) -> float:
        return abs(float(self._logger.predicted.mean() - self.real.mean()))

    @cached_property
    def _logger(self) -> Returns:
        """What the logging policy earns in the model: it takes the action of a logged step close by."""
        rng, count = np.random.default_rng(self._seed), min(_NEAREST, len(self._actions))

        def act(x: np.ndarray) -> np.ndarray:
            nearest = self._habits.query(self._model.scale(x), range(1, count + 1), eps=1)[1]
            return self._actions[nearest[np.arange(len(x)), rng.integers(count, size=len(x))]]

        return self._play(act)

    def _play(self, act: Act) -> Returns:
        x, endings = self._starts, 0
        totals, alive = np.zeros((2, len(x))), np.ones(len(x), bool)
        for step in range(1, _LONGEST + 1):
            following, reward, terminated = self._model.step(x, act(x))
            far = self._seen.query(self._model.scale(x), eps=1)[0] > self._far
            totals += alive * np.array([reward, np.where(far, np.minimum(reward, self._floor), reward)])
            endings += int((alive & terminated).sum())
            alive &= ~terminated & (step < self._limits)
            if not alive.any():
                break
            x = np.where(alive[:, None], following, x)
        return Returns(totals[0], totals[1], endings)

    def _observations(self, rows: np.ndarray) -> np.ndarray:
        """Those that these steps were taken from."""
        steps = self._data.steps
        return steps.spaces.observation.encode(steps.observations(steps.previous[rows]))

    def _tree(self, rows: np.ndarray) -> KDTree:
        return KDTree(self._model.scale(self._observations(rows)))

    def _actor(self, policy: AnyPolicy) -> Act:
        spaces = self._data.spaces
        player, leaves = Player(policy, spaces, copies=len(self._starts)), spaces.observation.leaves
        if isinstance(player.policy, Policy):
            return player.policy.actor.act
        episodes = [player.episode() for _ in self._starts]
        edges = np.cumsum([leaf.features for leaf in leaves])[:-1]

        def observation(features: np.ndarray) -> object:
            parts = zip(np.split(features, edges), leaves, strict=True)
            return spaces.observation.join(
                [part.reshape(leaf.shape).astype(leaf.dtype)[()] for part, leaf in parts]
            )

        return lambda x: spaces.action.encode(
            np.array([act(observation(features)) for act, features in zip(episodes, x, strict=True)])
        )


def _thinned(rows: np.ndarray) -> np.ndarray:
    return rows[:: len(rows) // _MOST_NEIGHBOURS + 1]
