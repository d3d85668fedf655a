"""Normalised scores over all tasks at once."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from offbeat.report.board import Board
from offbeat.report.figure import Figure, Panel, Pen
from offbeat.report.statistics import aggregates, profile
from offbeat.report.table import Cell, Number, Table

_COLUMNS = ("IQM", "median", "mean")
_THRESHOLDS = 150


def aggregate_scores(board: Board) -> Table:
    tasks, methods = board.common_ground()
    rows: list[list[Cell]] = []
    for method in methods:
        found = aggregates([board.normalised(task, method) for task in tasks])
        rows.append([method, *(found[name] for name in _COLUMNS)])
    note = (
        f"Over {', '.join(tasks)}. IQM is the mean of the middle half of all runs; the median and the mean "
        "are of the tasks' means. Brackets hold 95% stratified bootstrap intervals, which run narrow with "
        "few seeds and tasks."
    )
    if missing := [method for method in board.methods if method not in methods]:
        note += f" Left out, for lack of a score on some of these tasks: {', '.join(missing)}."
    return Table("aggregates", "Aggregate normalised scores", ["method", *_COLUMNS], rows, note)


def aggregate_figure(table: Table, pens: Mapping[str, Pen]) -> Figure:
    """Draws what `aggregate_scores` gave."""
    methods = [str(row[0]) for row in table.rows]
    colours = [pens[method].colour for method in methods]
    panels = [
        Panel(
            name,
            functools.partial(_intervals, [row[at] for row in table.rows], colours, None),
            "normalised score",
            rows=methods,
        )
        for at, name in enumerate(_COLUMNS, 1)
        if methods
    ]
    return Figure(
        "aggregates", "Aggregate scores", panels, note="Bars are 95% intervals; the table has the values."
    )


def improvement_figure(verdicts: Table, pens: Mapping[str, Pen]) -> Figure:
    """Draws the probabilities that `findings.verdicts` gave."""

    def draw(axes: Any) -> None:
        _intervals([row[2] for row in rows], [pens[str(row[0])].colour for row in rows], 0.5, axes)
        axes.set_xlim(-0.04, 1.04)

    rows = verdicts.rows
    names = [f"{row[0]} > {row[1]}" for row in rows]
    panels = [Panel("", draw, "probability", rows=names)] if rows else []
    note = "To the right of 0.5, the first method more often wins."
    return Figure("improvement", "Probability of improvement", panels, note=note)


def profile_figure(board: Board, pens: Mapping[str, Pen]) -> Figure:
    tasks, methods = board.common_ground()
    runs = {method: [board.normalised(task, method) for task in tasks] for method in methods}

    @functools.cache
    def curves() -> tuple[np.ndarray, dict[str, Any]]:
        pooled = np.hstack([scores for own in runs.values() for scores in own])
        # A task with a tiny scale can give a few scores in the thousands, which would squash the rest.
        low, high = np.quantile(pooled, [0.02, 0.98], method="nearest")
        margin = 0.05 * (high - low) or 1
        thresholds = np.linspace(low - margin, high + margin, _THRESHOLDS)
        return thresholds, {method: profile(own, thresholds) for method, own in runs.items()}

    def draw(axes: Any) -> None:
        thresholds, profiles = curves()
        for method, (shares, band) in profiles.items():
            axes.plot(thresholds, shares, **pens[method].style)
            if band is not None:
                axes.fill_between(thresholds, *band, color=pens[method].colour, alpha=0.1, linewidth=0)

    panels = [Panel("", draw, "normalised score", "share of runs above it")] if runs else []
    note = "The higher curve is the better method. Bands are pointwise 95% bootstrap intervals."
    return Figure("profiles", "Performance profiles", panels, {name: pens[name] for name in methods}, note)


def _intervals(cells: Sequence[Cell], colours: Sequence[str], mark: float | None, axes: Any) -> None:
    numbers = [cell for cell in cells if isinstance(cell, Number)]
    lows, highs = zip(*(number.interval or (number.value,) * 2 for number in numbers), strict=True)
    places = range(len(numbers))
    axes.hlines(places, lows, highs, colours, linewidth=7, alpha=0.45)
    axes.scatter([number.value for number in numbers], places, 18, colours, zorder=3)
    if mark is not None:
        axes.axvline(mark, color="#888888", linewidth=0.8)
