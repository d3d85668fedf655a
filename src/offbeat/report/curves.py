"""Learning curves, with the stages marked."""

import functools
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from offbeat.report.figure import Figure, Panel, Pen, steps_axis

Record = Mapping[str, Any]
Records = Mapping[str, Mapping[str, Sequence[Record]]]
"""By task and method, a record for each seed."""

_GREY = "#555555"
_STAGE_ENDS = {
    "online": ("end of an online stage", "●"),
    "offline": ("after offline training", "▲"),
    "select": ("after selection", "■"),
    "collect": ("end of collection", "◆"),
    "finetune": ("end of fine-tuning", "▼"),
}
_SHADES = {"select": "#fde6bd", "collect": "#d3eee2", "finetune": "#cfe2f3"}
_LEAST_MONITORED = 3


def study_curves(records: Records, pens: Mapping[str, Pen]) -> Figure:
    panels = []
    for task, methods in records.items():
        monitored = all(len(seeds[0]["curve"]) >= _LEAST_MONITORED for seeds in methods.values())
        draw = functools.partial(_draw_methods, methods, "curve" if monitored else "training", pens)
        panels.append(Panel(task, draw, "steps spent", "return" if monitored else "return while training"))
    shown = {method: seeds[0] for methods in records.values() for method, seeds in methods.items()}
    names = {name for record in shown.values() for name in _marked_as(record)}
    legend = {method: pen for method, pen in pens.items() if method in shown}
    legend |= {label: Pen(_GREY, marker=mark) for name, (label, mark) in _STAGE_ENDS.items() if name in names}
    note = (
        "The mean over seeds and its standard error, from uncharged episodes of the current policy, or where "
        "the axis says so from the run's own episodes. Methods that share their first steps overlap there."
    )
    return Figure("learning-curves", "Return against steps", panels, legend, note)


def _draw_methods(
    methods: Mapping[str, Sequence[Record]], kind: str, pens: Mapping[str, Pen], axes: Any
) -> None:
    # The first method, which is usually the control, lies on top.
    for method, seeds in reversed(list(methods.items())):
        curves = [monitored_curve(record) if kind == "curve" else record[kind] for record in seeds]
        stages, steps, mean, error = mean_curve(curves)
        pen, names = pens[method], np.array(_marked_as(seeds[0]))[stages]
        axes.fill_between(steps, mean - error, mean + error, color=pen.colour, alpha=0.12, linewidth=0)
        axes.plot(steps, mean, **pen.style)
        for name, (_, marker) in _STAGE_ENDS.items():
            if (ends := (names == name) & (np.diff(stages, append=-1) != 0)).any():
                axes.plot(steps[ends], mean[ends], **Pen(pen.colour, marker=marker).style, zorder=3)
    axes.set_xlim(left=0)
    steps_axis(axes.xaxis)


def _marked_as(record: Record) -> list[str]:
    """Each stage's name. A selection that is switched off selects nothing, so it goes by the one before."""
    names: list[str] = []
    for stage in record["stages"]:
        names += names[-1:] if stage["name"] == "select" and not stage["steps"] else [stage["name"]]
    return names


def monitored_curve(record: Record) -> list[Any]:
    """Monitoring's points, one at the same level for each stage that kept the policy, and the final score."""
    points: list[Any] = []
    spent = 0
    for at, stage in enumerate(record["stages"]):
        spent += stage["steps"]
        own = [point for point in record["curve"] if point[2] == at]
        held = points and stage["name"] in ("select", "collect")
        points += own or ([[spent, points[-1][1], at]] if held else [])
    if points and "score" in record:
        last = len(record["stages"]) - 1
        points = [point for point in points if (point[0], point[2]) != (spent, last)]
        points.append([spent, record["score"], last])
    return points


def mean_curve(curves: Sequence[Sequence[Any]]) -> tuple[np.ndarray, ...]:
    """Stages, steps, means and standard errors of the points that every seed has.

    Points are matched by their place in their stage, as seeds spend different numbers of steps on selection.
    """
    points: dict[tuple[int, int], list[tuple[int, float]]] = defaultdict(list)
    for curve in curves:
        seen = Counter[int]()
        for steps, value, stage in curve:
            seen[stage] += 1
            if value is not None:
                points[stage, seen[stage]].append((steps, value))
    keys = sorted(key for key, found in points.items() if len(found) == len(curves))
    steps, values = np.array([points[key] for key in keys], float).reshape(len(keys), len(curves), 2).T
    error = values.std(axis=0, ddof=min(1, len(curves) - 1)) / np.sqrt(len(curves))
    return np.array([stage for stage, _ in keys], int), steps.mean(axis=0), values.mean(axis=0), error


def run_curve(record: Record) -> Figure:
    legend = {"the run's own episodes": Pen("#0072b2")} if record["training"] else {}
    legend |= {"uncharged monitoring": Pen("#d55e00")} if record["curve"] else {}
    names = [stage["name"] for stage in record["stages"]]

    def draw(axes: Any) -> None:
        end = 0
        for at, stage in enumerate(record["stages"]):
            start, end = end, end + stage["steps"]
            if stage["name"] == "offline":
                axes.axvline(start, color=_GREY, linestyle="dotted", linewidth=1)
            elif stage["name"] != "online":
                axes.axvspan(start, end, color=_SHADES.get(stage["name"], "#eeeeee"), linewidth=0, zorder=0)
            own = np.array([point[:2] for point in record["training"] if point[2] == at], float)
            axes.plot(*own.reshape(-1, 2).T, color="#0072b2", marker="." if len(own) == 1 else None)
        monitored = np.array([point[:2] for point in monitored_curve(record)], float).reshape(-1, 2)
        axes.plot(*monitored.T, color="#d55e00", marker=".", clip_on=False)
        axes.set_xlim(0, end or None)
        steps_axis(axes.xaxis)

    panels = [Panel("", draw, "steps spent", "return")] if legend else []
    legend |= {name: Pen(_SHADES[name], marker="■") for name in names if name in _SHADES}
    legend |= {"offline": Pen(_GREY, "dotted")} if "offline" in names else {}
    note = "The run's own episodes include its exploration, and only whole ones count."
    return Figure("learning-curve", "Return against steps", panels, legend, note)
