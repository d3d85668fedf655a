"""Samplers: what an offline stage trains on, and how often it draws each step. The archive stays whole."""

from dataclasses import dataclass, replace

import numpy as np

from offbeat.data.dataset import Dataset
from offbeat.data.pools import WeightedPool
from offbeat.data.replay import Replay
from offbeat.errors import InputError
from offbeat.settings import Positive, Share

FLOOR = 0.01
"""Added to weights that run from 0 to 1, so that the worst episode or step can be drawn too."""


@dataclass(frozen=True, kw_only=True)
class Sampler:
    """Every episode, and every step alike. Other samplers change one of the two methods."""

    def episodes(self, data: Dataset, rng: np.random.Generator) -> Dataset:
        """The episodes to train on."""
        return data

    def weigh(self, replay: Replay) -> None:
        """Change how likely each of the replay's rows is to be drawn."""


@dataclass(frozen=True, kw_only=True)
class Uniform(Sampler):
    """A subset of whole episodes, all as likely: the control for `ByReturn`."""

    share: Share = 0.5
    """How many of the episodes to draw; at least one."""

    def episodes(self, data: Dataset, rng: np.random.Generator) -> Dataset:
        return _subset(data, np.ones(len(data.ids)), self.share, rng)


@dataclass(frozen=True, kw_only=True)
class ByReturn(Sampler):
    """A subset of whole episodes, each drawn in proportion to how far its return is above the worst."""

    share: Share = 0.5
    """How many of the episodes to draw; at least one."""
    discount: Share = 1.0
    """Applies to the returns that episodes are compared by, and to nothing else."""
    temperature: Positive[float] | None = None
    """Draw no subset, but weigh each step by exp(standing / temperature); 0.1 or 0.2 is usual."""

    def episodes(self, data: Dataset, rng: np.random.Generator) -> Dataset:
        return data if self.temperature else _subset(data, self.standing(data) + FLOOR, self.share, rng)

    def weigh(self, replay: Replay) -> None:
        if self.temperature:
            owners = replay.steps.episode[_rows(replay)]
            data = Dataset(replay.steps, np.unique(owners), replay.cursor)
            weights = np.exp((self.standing(data) - 1) / self.temperature)
            _fix_weights(replay, weights[data.ids.searchsorted(owners)], "return")

    def standing(self, data: Dataset) -> np.ndarray:
        """From 0 for the worst episode to 1 for the best. A cut one has no return, and counts as average."""
        standing = np.ones(len(data.ids))
        if data.complete.any():
            returns = np.add.reduceat(
                data.steps.score[data.rows] * self.discount**data.step_numbers, data.starts
            )
            standing[data.complete] = _from_0_to_1(returns[data.complete])
            standing[~data.complete] = standing[data.complete].mean()
        return standing


@dataclass(frozen=True, kw_only=True)
class ByReward(Sampler):
    """Single steps, each drawn in proportion to how far its reward is above the worst."""

    def weigh(self, replay: Replay) -> None:
        _fix_weights(replay, _from_0_to_1(replay.steps.reward[_rows(replay)]) + FLOOR, "reward")


@dataclass(frozen=True, kw_only=True)
class Prioritised(Sampler):
    """Single steps, each drawn in proportion to the `priority` that the learner last reported for it."""

    def weigh(self, replay: Replay) -> None:
        replay.needs = replace(replay.needs, priorities=True)
        _make_weighted(replay)


def _from_0_to_1(values: np.ndarray) -> np.ndarray:
    """All 1 if they differ by no more than rounding."""
    span = np.ptp(values)
    return (values - values.min()) / span if span > 1e-12 * np.abs(values).max() else np.ones(len(values))


def _subset(data: Dataset, weights: np.ndarray, share: float, rng: np.random.Generator) -> Dataset:
    count = max(1, round(share * len(weights)))
    # The largest of the weights over exponential noise are a draw without replacement (Efraimidis, Spirakis).
    return data.select(np.argsort(rng.standard_exponential(len(weights)) / weights)[:count])


def _rows(replay: Replay) -> np.ndarray:
    return replay.pool.rows[: replay.pool.size]


def _make_weighted(replay: Replay) -> WeightedPool:
    pool = WeightedPool()
    pool.add(_rows(replay))
    replay.pool = pool
    return pool


def _fix_weights(replay: Replay, weights: np.ndarray, by: str) -> None:
    if replay.needs.priorities:
        raise InputError(
            f"The learner draws steps by its own priorities, so they cannot be weighed by {by}: "
            "choose a sampler that draws whole episodes."
        )
    _make_weighted(replay).weigh(np.arange(len(weights)), weights)


SAMPLERS: dict[str, type[Sampler]] = {
    "all": Sampler,
    "return": ByReturn,
    "uniform": Uniform,
    "prioritised": Prioritised,
    "reward": ByReward,
}
