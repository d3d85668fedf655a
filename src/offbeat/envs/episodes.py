"""Playing a fixed policy for whole episodes, outside any budget."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from offbeat.data.dataset import Dataset
from offbeat.data.statistics import mean_interval
from offbeat.data.steps import GUARDED, Steps
from offbeat.envs.copies import Copy
from offbeat.envs.guard import Guard
from offbeat.envs.meter import Job, Meter
from offbeat.events import Events
from offbeat.policy.players import Player


@dataclass(frozen=True)
class Evaluation:
    """Whole episodes that played no part in choosing the policy."""

    returns: np.ndarray
    lengths: np.ndarray
    info: dict[str, dict[str, float]]
    """For each number in the steps' `info`, the mean over episodes of its `sum` and of its `last` value."""
    interventions: int
    """How many actions the guard changed."""

    @property
    def mean(self) -> float:
        return float(self.returns.mean())

    @property
    def interval(self) -> tuple[float, float] | None:
        """The 95% interval of the mean; None for a single episode."""
        return mean_interval(self.returns)

    def to_json(self) -> dict[str, Any]:
        arrays = {"returns": self.returns.tolist(), "lengths": self.lengths.tolist()}
        others = {"info": self.info, "interventions": self.interventions}
        return {"mean": self.mean, "interval": self.interval, **arrays, **others}


def play(
    player: Player, copies: Sequence[Copy], horizon: int, seeds: Sequence[int], guard: Guard | None
) -> Evaluation:
    """One episode from each seed. They go a round at a time, so that memory holds no more than a round."""
    returns, lengths, notes, interventions = [], [], [], 0
    for at in range(0, len(seeds), len(copies)):
        table = Steps(player.spaces)
        meter = Meter(copies, table, horizon, Events(), guard)
        meter.begin(0, "evaluation", horizon * len(copies))
        meter.run(Job(player.episode(), seed) for seed in seeds[at : at + len(copies)])
        played = Dataset(table)
        returns += played.scores.tolist()
        lengths += played.lengths.tolist()
        notes += played.notes
        interventions += int(np.count_nonzero(table.flags & GUARDED))
    return Evaluation(np.array(returns), np.array(lengths), mean_info(notes), interventions)


def mean_info(notes: Sequence[dict[str, Any]]) -> dict[str, dict[str, float]]:
    """Means over episodes. A number that an episode never reported adds 0 to `sum`, and is not in `last`."""
    infos = [note.get("info", {"sum": {}, "last": {}}) for note in notes]
    summary = {}
    for key in sorted({key for info in infos for key in info["sum"]}):
        summary[key] = {"sum": float(np.mean([info["sum"].get(key, 0) for info in infos]))}
        if lasts := [info["last"][key] for info in infos if key in info["last"]]:
            summary[key]["last"] = float(np.mean(lasts))
    return summary
