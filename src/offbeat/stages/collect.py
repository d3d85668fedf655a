"""The stage that gathers episodes with the policy held fixed."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from offbeat.data.dataset import Dataset
from offbeat.data.steps import EXPLORED
from offbeat.envs.meter import Job, Meter
from offbeat.explorers.base import Explorer
from offbeat.explorers.schedule import Exploration
from offbeat.policy.players import Player
from offbeat.settings import Count, Share
from offbeat.stages.base import Carry, Context, Selection, Stage, reset_seed
from offbeat.stages.keep import AboveMean, Sieve
from offbeat.stages.noise import noisy


@dataclass(frozen=True)
class Collect(Stage):
    """Plays the best policy so far, and adds its episodes to the data as `collected`."""

    _: KW_ONLY
    steps: Count | None = None
    noise: Share = 0.0
    """Gaussian noise, in half-ranges of the action; for discrete actions, the chance of a uniform one."""
    explorer: Explorer | None = None
    """Takes some steps of some episodes in the policy's place."""
    keep: AboveMean | None = None
    """Which episodes later stages learn from, and when to stop. The others are charged and stored too."""
    data: Selection = "all"
    """The earlier episodes that the explorer fits on, and whose returns the keep rule compares with."""

    purpose = "collection"

    def run(self, context: Context, carry: Carry) -> Carry:
        assert carry.best is not None
        name, meter, journal = carry.best.name, context.meter, context.journal
        player = Player(context.snapshots.policy(name), journal.spaces)
        data = context.dataset(carry, self.data)

        def known(taken: int) -> Dataset:
            return Dataset(journal, [*data.ids, *meter.episodes], meter.cursor(taken))

        exploration = None
        if self.explorer:
            exploration = Exploration(self.explorer, known, context.stream("explorer"), self.steps or 0)
        jobs = playing(meter, player, context.episode_rng, self.noise, exploration, {"policy": name})
        rule: dict[str, Any] = {}
        if self.keep is None:
            meter.run(jobs)
            kept = list(meter.episodes)
        else:
            sieve = Sieve(meter, self.keep.bar(data))
            meter.run(sieve.until(self.keep.episodes, jobs))
            kept = sieve.kept()
            rule = {"wanted": self.keep.episodes, "bar": sieve.bar if math.isfinite(sieve.bar) else None}
        report = {"collection": _summary(Dataset(journal, meter.episodes), kept) | rule}
        return replace(carry.adding(kept, "all", "collected"), report=report)


def playing(
    meter: Meter,
    player: Player,
    episode_rng: Callable[[int], np.random.Generator],
    noise: float,
    exploration: Exploration | None,
    notes: Mapping[str, Any],
) -> Iterator[Job]:
    """A collection's episodes without end, from the first that the meter has not begun."""
    for number in itertools.count(meter.begun):
        rng = episode_rng(number)
        seed, act = reset_seed(rng), noisy(player.episode(), player.spaces, noise, rng)
        if exploration:
            act = exploration.episode(act, player.spaces, rng, meter.taken)
        yield Job(act, seed, notes)


def _summary(played: Dataset, kept: list[int]) -> dict[str, Any]:
    def mean(which: np.ndarray) -> float | None:
        return float(played.scores[which].mean()) if which.any() else None

    is_kept = np.isin(played.ids, kept)
    return {
        "episodes": len(played.ids),
        "mean_return": mean(played.complete),
        "explored_steps": int(np.count_nonzero(played.steps.flags[played.rows] & EXPLORED)),
        "kept": int(is_kept.sum()),
        "kept_steps": int(played.lengths[is_kept].sum()),
        "kept_return": mean(is_kept & played.complete),
    }
