"""A run's record: all that a report needs of it, small enough to read a thousand of."""

import math
from statistics import fmean
from typing import Any

import numpy as np

from offbeat.data.dataset import Dataset
from offbeat.data.statistics import rpsv
from offbeat.data.steps import CALLED, GUARDED
from offbeat.envs.episodes import mean_info
from offbeat.run import Run

QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
_BINS = 80
"""For the whole budget."""


def describe_run(run: Run) -> dict[str, Any]:
    """From its folder alone, finished or not. A curve's point is the steps spent, a return and a stage."""
    table, reports = run.dataset.steps, run.result.get("stages", [])
    flags = table.flags[: table.size]
    row_stages = np.array([note["stage"] for note in table.notes], int)[table.episode[: table.size]]
    stages, training, spent = [], [], 0
    for index, name in enumerate(run.header["names"][: max(len(reports), row_stages.max(initial=-1) + 1)]):
        calls = np.flatnonzero((row_stages == index) & (flags & CALLED > 0))
        own = Dataset(table, np.unique(table.episode[calls]))
        stage = {"name": name, "steps": len(calls), "episodes": len(own.ids)}
        stage["interventions"] = int(np.count_nonzero(flags[calls] & GUARDED))
        stage["info"] = mean_info(
            [note for note, whole in zip(own.notes, own.complete, strict=True) if whole]
        )
        stages.append(stage | (_reported(run, reports[index]) if index < len(reports) else {}))
        if name != "select":
            # By the plan, so that every seed has the same number.
            count = math.ceil(
                _BINS * (run.header["plan"][index].get("steps") or 1) / run.header["request"]["budget"]
            )
            training += [[spent + at, value, index] for at, value in _binned_returns(own, calls, count)]
        spent += len(calls)
    return {
        "spent": run.spent,
        "stages": stages,
        "rounds": [end for end in round_ends(run.header["names"]) if end < len(reports)],
        "curve": [[point["spent"], fmean(point["returns"]), point["stage"]] for point in run.curve],
        "training": training,
    }


def round_ends(names: list[str]) -> list[int]:
    """Each round's last stage. A plan has rounds if it trains offline, or fine-tunes, more than once."""
    for kinds, least in ((("offline",), 2), (("online", "finetune"), 3)):
        if len(trainings := [at for at, name in enumerate(names) if name in kinds]) >= least:
            return [at + (names[at + 1 : at + 2] == ["select"]) for at in trainings]
    return []


def _reported(run: Run, report: dict[str, Any]) -> dict[str, Any]:
    facts: dict[str, Any] = {key: report[key] for key in ("best", "collection") if key in report}
    if validation := report.get("validation"):
        scores = {entrant["name"]: entrant["scores"] for entrant in validation["entrants"]}
        if scores[report["best"]["name"]] and not validation["window"]:
            facts["validation_return"] = fmean(scores[report["best"]["name"]])
    if "data" in report:
        data = Dataset(run.dataset.steps, report["data"]["episodes"])
        if len(returns := data.scores[data.complete]):
            facts["data"] = {
                "steps": data.num_steps,
                "episodes": len(data.ids),
                "mean": float(returns.mean()),
            }
            facts["data"] |= {"rpsv": rpsv(returns), "quantiles": np.quantile(returns, QUANTILES).tolist()}
    return facts


def _binned_returns(episodes: Dataset, calls: np.ndarray, count: int) -> list[tuple[int, float | None]]:
    """The mean return of the whole episodes that end in each part of a stage, or else in the one before."""
    if not episodes.complete.any():
        return []
    last_rows = episodes.rows[episodes.starts + episodes.lengths - 1][episodes.complete]
    bins, returns = (
        np.searchsorted(calls, last_rows) * count // len(calls),
        episodes.scores[episodes.complete],
    )
    points, latest = [], None
    for at in range(count):
        latest = float(returns[bins == at].mean()) if at in bins else latest
        points.append(((at + 1) * len(calls) // count, latest))
    return points
