"""What runs did on the way, from their records: the budget, the datasets, the rounds and `info`."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from offbeat.report.board import Board
from offbeat.report.curves import Record, Records
from offbeat.report.figure import Figure, Panel, Pen, pens, steps_axis
from offbeat.report.statistics import mean_and_error
from offbeat.report.table import Cell, Table

_UNSPENT = "unspent"
_BOXES = (
    "Lines span the 5th to 95th percentile of episode returns, bars the middle half, and a dot is the median."
)


def budget(records: Records, budgets: Mapping[str, int]) -> tuple[Figure, Table]:
    spent = {
        method: [record["spent"] for methods in records.values() for record in methods.get(method, ())]
        for method in budgets
    }
    spent = {method: runs for method, runs in spent.items() if runs}
    purposes = list(dict.fromkeys(purpose for runs in spent.values() for run in runs for purpose in run))
    shares = {}
    for method, runs in spent.items():
        means = [round(fmean(run.get(purpose, 0) for run in runs)) for purpose in purposes]
        shares[method] = [*means, round(budgets[method] - fmean(sum(run.values()) for run in runs))]
    legend = {name: Pen(pen.colour, marker="■") for name, pen in pens(purposes).items()}
    legend[_UNSPENT] = Pen("#d5d9de", marker="■")

    def draw(axes: Any) -> None:
        widths = np.array(list(shares.values())).T
        for width, end, pen in zip(widths, widths.cumsum(axis=0), legend.values(), strict=True):
            axes.barh(range(len(shares)), width, 0.6, end - width, color=pen.colour)
        steps_axis(axes.xaxis)

    panels = [Panel("", draw, "steps", rows=list(shares))] if shares else []
    note = "Selection and a keep rule stop once they have their episodes, and leave the rest unspent."
    rows: list[list[Cell]] = [[method, budgets[method], *steps] for method, steps in shares.items()]
    return (
        Figure("budget", "Where the budget went", panels, legend, note),
        Table("budget", "Steps by purpose", ["method", "budget", *legend], rows, "For one run, on average."),
    )


def study_datasets(records: Records, board: Board, pens: Mapping[str, Pen]) -> tuple[Figure, Table]:
    panels, rows = [], list[list[Cell]]()
    for task, methods in records.items():
        boxes = {}
        for method, seeds in methods.items():
            for label, found in _datasets(method, seeds):
                boxes[label] = np.mean([data["quantiles"] for data in found], axis=0), pens[method].colour
                means, spreads = (np.array([data[key] for data in found]) for key in ("mean", "rpsv"))
                sizes = [round(fmean(data[key] for data in found)) for key in ("steps", "episodes")]
                values = means, board.normalise(task, means), spreads * board.points_a_return(task) ** 2
                rows.append([task, label, *sizes, *map(mean_and_error, values)])
        panels += _box_panel(task, boxes)
    header = ["task", "method", "steps", "episodes", "mean return", "normalised", "RPSV, normalised"]
    note = "RPSV is the mean, over whole episodes, of the squared excess of a return over the mean."
    return (
        Figure(
            "datasets", "Returns in the offline data", panels, note=f"{_BOXES} Each is a mean over seeds."
        ),
        Table("datasets", "The offline data", header, rows, note),
    )


def _datasets(method: str, seeds: Sequence[Record]) -> Iterator[tuple[str, list[Any]]]:
    """The first offline stage's data in each seed, and the last's if there are more."""
    found = [
        own for record in seeds if (own := [stage["data"] for stage in record["stages"] if "data" in stage])
    ]
    if found and max(map(len, found)) == 1:
        yield method, [own[0] for own in found]
    elif found:
        yield f"{method}, first round", [own[0] for own in found]
        yield f"{method}, last round", [own[-1] for own in found]


def run_datasets(record: Record) -> tuple[Figure, Table]:
    found = {
        f"{stage['name']} ({at})": stage["data"]
        for at, stage in enumerate(record["stages"], 1)
        if "data" in stage
    }
    boxes = {label: (data["quantiles"], "#0072b2") for label, data in found.items()}
    rows = [
        [label, *(data[key] for key in ("steps", "episodes", "mean", "rpsv"))]
        for label, data in found.items()
    ]
    return (
        Figure("datasets", "Returns in the offline data", _box_panel("", boxes), note=_BOXES),
        Table("datasets", "The offline data", ["stage", "steps", "episodes", "mean return", "RPSV"], rows),
    )


def _box_panel(title: str, boxes: Mapping[str, tuple[Any, str]]) -> list[Panel]:
    """`boxes` has five quantiles and a colour for each name."""

    def draw(axes: Any) -> None:
        quantiles, colours = zip(*boxes.values(), strict=True)
        low, first, median, third, high = np.array(quantiles).T
        axes.hlines(range(len(boxes)), low, high, colours, linewidth=1)
        axes.hlines(range(len(boxes)), first, third, colours, linewidth=7, alpha=0.45)
        axes.scatter(median, range(len(boxes)), 18, colours, zorder=3)

    return [Panel(title, draw, "episode return", rows=list(boxes))] if boxes else []


def rounds_of(record: Record) -> list[dict[str, Any]]:
    """For each round, its last stage's facts, the steps that it took, and those of its collection."""
    rounds, start = [], 0
    for end in record["rounds"]:
        stages, start = record["stages"][start : end + 1], end + 1
        facts = {key: value for stage in stages for key, value in stage.items()}
        facts["steps"] = sum(stage["steps"] for stage in stages)
        facts["collecting"] = sum(stage["steps"] for stage in stages if "collection" in stage)
        rounds.append(facts)
    return rounds


def study_rounds(records: Records, pens: Mapping[str, Pen]) -> tuple[Figure, Figure, Table]:
    panels, rows, legend = [], list[list[Cell]](), {}
    for task, methods in records.items():
        lines: dict[str, dict[Pen, list[Any]]] = {"score": {}, "steps": {}, "collecting": {}}
        for method, seeds in methods.items():
            if rounds := list(zip(*map(rounds_of, seeds), strict=True)):
                pen = legend[method] = pens[method]
                columns = {
                    key: [mean_and_error([one[key] for one in same]) for same in rounds] for key in lines
                }
                rows += [
                    [task, method, at, *cells] for at, cells in enumerate(zip(*columns.values(), strict=True))
                ]
                for key, cells in columns.items():
                    lines[key][pen] = [(cell.value, cell.error or 0) for cell in cells if cell]
        if lines["score"]:
            panels.append(_round_panels(task, "return", lines["score"], lines["steps"]))
    note = "Means over seeds and their standard errors. Returns are of fresh, uncharged episodes."
    header = ["task", "method", "round", "return", "steps", "of which collecting"]
    return (
        Figure("round-returns", "Return after each round", [pair[0] for pair in panels], legend, note),
        Figure("round-steps", "Steps that each round took", [pair[1] for pair in panels], legend),
        Table("rounds", "Round by round", header, rows, "Round 0 makes the first policy."),
    )


def run_rounds(record: Record) -> tuple[Figure, Table]:
    rounds, rows = rounds_of(record), list[list[Cell]]()
    for at, facts in enumerate(rounds):
        collection = [facts.get("collection", {}).get(key) for key in ("episodes", "mean_return", "kept")]
        changed = not at or facts["best"] != rounds[at - 1]["best"]
        outcome = [facts.get("validation_return"), "new" if changed else "unchanged"]
        rows.append([at, facts["steps"], facts["collecting"], *collection, *outcome])
    pen = Pen("#0072b2")
    returns, steps = (
        {pen: [(one.get(key, np.nan), 0) for one in rounds]} for key in ("validation_return", "steps")
    )
    panels = _round_panels("", "validation return", returns, steps) if rounds else []
    bias = "A validation return is the winner's mean in selection, and so is biased upward."
    header = ["round", "steps", "of which collecting", "episodes collected", "their mean return", "kept"]
    note = "Round 0 makes the first policy. A later one collects with the policy of the round before."
    return (
        Figure("rounds", "Return and steps in each round", panels, note=bias),
        Table("rounds", "Round by round", [*header, "validation return", "policy"], rows, note),
    )


def _round_panels(title: str, kind: str, returns: Mapping[Pen, Any], steps: Mapping[Pen, Any]) -> list[Panel]:
    def draw(lines: Mapping[Pen, Any], axes: Any) -> None:
        for pen, points in lines.items():
            values, errors = np.array(points).T
            axes.errorbar(range(len(values)), values, errors, marker="o", markersize=4, **pen.style)
        axes.locator_params(axis="x", integer=True, nbins=8)
        if lines is steps:
            axes.set_ylim(0, 1.08 * axes.get_ylim()[1])
            steps_axis(axes.yaxis)

    return [
        Panel(title, functools.partial(draw, returns), "round", kind),
        Panel(title, functools.partial(draw, steps), "round", "steps"),
    ]


def study_info(records: Records) -> Table:
    rows: list[list[Cell]] = []
    for task, methods in records.items():
        for name in sorted(
            {name for seeds in methods.values() for record in seeds for name in record["info"]}
        ):
            for method, seeds in methods.items():
                found = [record["info"].get(name, {"sum": 0}) for record in seeds]
                values = ([one[key] for one in found if key in one] for key in ("sum", "last"))
                rows.append([task, name, method, *map(mean_and_error, values)])
    header = ["task", "number", "method", "sum over an episode", "at its last step"]
    note = "In the final policy's fresh episodes: the mean over seeds and its standard error."
    return Table("info", "Numbers in the steps' info", header, rows, note)


def run_info(record: Record) -> Table:
    rows: list[list[Cell]] = [
        [name, f"{stage['name']} ({at})", stage["info"][name]["sum"], stage["info"][name].get("last")]
        for name in sorted({name for stage in record["stages"] for name in stage["info"]})
        for at, stage in enumerate(record["stages"], 1)
        if name in stage["info"]
    ]
    header = ["number", "stage", "sum over an episode", "at its last step"]
    return Table(
        "info", "Numbers in the steps' info", header, rows, "Means over each stage's whole episodes."
    )
