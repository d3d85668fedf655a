"""The tables that follow from per-seed scores alone."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from offbeat.report.board import Board
from offbeat.report.statistics import mean_and_error, probability_of_improvement, sum_of_means
from offbeat.report.table import Cell, Number, Table, rounded_alike
from offbeat.study.scores import RANDOM

_BOLD = "Brackets hold the 95% t interval over seeds, and bold marks one that excludes 0."
_MEANS = "The mean over seeds and its standard error. Bold marks the highest mean on a task."
_COLUMNS_THAT_FIT = 7
_MEAN = object()
"""In place of a task: the mean over tasks."""

Entry = Callable[[Any, Any], Cell]
"""Takes a task, and a method or a pair of them."""


def raw_scores(board: Board) -> Table:
    entry = _best_marked(board, board.raw)
    return _grid("raw-scores", "Return", _MEANS, board.tasks, [*board.methods, RANDOM], {"": entry})


def normalised_scores(board: Board) -> Table:
    tasks = board.scaled(board.tasks)
    note = f"A random policy scores 0 and {board.reference} 100. {_MEANS}"
    if missing := [task for task in board.tasks if task not in tasks]:
        note += (
            f" Left out, as {board.reference} has no mean above the random policy's: {', '.join(missing)}."
        )
    entry = _best_marked(board, board.normalised)
    return _grid("normalised-scores", "Normalised score", note, tasks, board.methods, {"": entry})


def seeds(board: Board) -> Table:
    def entry(task: str, method: str) -> int | None:
        return len(board.rows(task, method)) or None

    return _grid("seeds", "Seeds behind each score", "", board.tasks, board.methods, {"": entry})


def verdicts(board: Board) -> Table:
    rows: list[list[Cell]] = []
    for pair in board.pairs():
        tasks = board.tasks_of(*pair)
        found: dict[int, list[str]] = {1: [], -1: [], 0: []}
        for task in tasks:
            change = sum_of_means(board.differences(task, *pair))
            found[int(np.sign(change.value)) if change and change.strong else 0].append(task)
        chance = probability_of_improvement(*([board.raw(task, name) for task in tasks] for name in pair))
        chance = replace(chance, rounded_as=1)
        rows.append([*pair, chance, ", ".join(found[1]), ", ".join(found[-1]), len(found[0])])
    note = (
        "A method is better or worse on a task if the 95% interval of its change excludes 0; between equal "
        "methods, 1 in 20 would. The probability of improvement is that one of its runs beats one of the "
        "other's on a random task, with a 95% stratified bootstrap interval, which few seeds make too narrow."
    )
    header = ["method", "against", "probability of improvement", "better on", "worse on", "tasks undecided"]
    return Table("comparisons", "Comparisons", header, rows, note)


def changes(board: Board) -> list[Table]:
    def raw(task: str, pair: tuple[str, str]) -> Number | None:
        return sum_of_means(board.differences(task, *pair))

    def normalised(task: Any, pair: tuple[str, str]) -> Number | None:
        return _in_points(board, task, lambda task: board.differences(task, *pair))

    def percent(task: str, pair: tuple[str, str]) -> Number | None:
        return _percent(*(board.normalised(task, name) for name in pair))

    def papers_percent(task: str, pair: tuple[str, str]) -> Number | None:
        scores = [_published(board, task, name) for name in pair]
        if board.outline["paper_scale"] == "raw":
            return None
        return _percent(*(np.array([score.value] if score else []) for score in scores))

    pairs, scaled = board.pairs(), board.scaled(board.tasks)
    note = f"Runs with the same seed are paired. {_BOLD}"
    points = "The mean is over the tasks that have a value, and the scale's own error is left out."
    share = "The change in normalised score, as a percentage of the other method's where that is positive."
    return [
        _grid("change-raw", "Change in return", note, board.tasks, pairs, {"": raw}),
        _grid("change", "Change in normalised score", points, _with_mean(scaled), pairs, {"": normalised}),
        _grid(
            "change-percent",
            "Change in per cent",
            share,
            scaled,
            pairs,
            {"ours": percent, "paper": papers_percent},
        ),
    ]


def finetuning(board: Board) -> Table:
    def ends(task: str, method: str) -> np.ndarray:
        rows = [row for row in board.rows(task, method) if row.before_finetuning is not None]
        return np.array([[row.before_finetuning, row.score] for row in rows]).reshape(-1, 2).T

    def gains(task: str, method: str) -> list[np.ndarray]:
        before, after = ends(task, method)
        return [after - before] if len(after) else []

    layers: dict[str, Entry] = {
        "before": lambda task, method: None if task is _MEAN else mean_and_error(ends(task, method)[0]),
        "after": lambda task, method: None if task is _MEAN else mean_and_error(ends(task, method)[1]),
        "change": lambda task, method: None if task is _MEAN else sum_of_means(gains(task, method)),
        "change, normalised": lambda task, method: _in_points(board, task, lambda task: gains(task, method)),
    }
    note = f"Both policies play from the same fresh starts. {_BOLD}"
    title = "Return before and after fine-tuning"
    return _grid("fine-tuning", title, note, _with_mean(board.tasks), board.methods, layers)


def beside_the_paper(board: Board) -> Table:
    raw = board.outline["paper_scale"] == "raw"

    def ours(task: str, method: str) -> Number | None:
        scores = (board.raw if raw else board.normalised)(task, method)
        return mean_and_error(scores) if _published(board, task, method) else None

    def theirs(task: str, method: str) -> Number | None:
        return _published(board, task, method) if board.rows(task, method) else None

    note = "Means and standard errors." + ("" if raw else " Each side is normalised by its own runs.")
    title = f"{'Return' if raw else 'Normalised score'}, ours and the paper's"
    return _grid("paper", title, note, board.tasks, [*board.methods, RANDOM], {"ours": ours, "paper": theirs})


def _published(board: Board, task: str, method: str) -> Number | None:
    if method == RANDOM:
        values = board.task_facts[task]["paper_random"]
    else:
        values = board.method_facts.get(method, {}).get("paper", {}).get(task)
    return Number(*values[:2]) if values else None


def _percent(ours: np.ndarray, theirs: np.ndarray) -> Number | None:
    if not (len(ours) and len(theirs) and theirs.mean() > 0):
        return None
    return Number(float(100 * (ours.mean() / theirs.mean() - 1)))


def _in_points(board: Board, task: Any, samples: Callable[[str], list[np.ndarray]]) -> Number | None:
    tasks = [one for one in board.scaled(board.tasks if task is _MEAN else [task]) if samples(one)]
    return sum_of_means(
        [sample * board.points_a_return(one) / len(tasks) for one in tasks for sample in samples(one)]
    )


def _with_mean(tasks: Sequence[str]) -> list[Any]:
    return [*tasks, _MEAN] if len(tasks) > 1 else list(tasks)


def _best_marked(board: Board, scores: Callable[[str, str], np.ndarray]) -> Entry:
    best = {
        task: max(board.raw(task, method).mean() for method in board.methods if board.rows(task, method))
        for task in board.tasks
    }

    def entry(task: str, method: str) -> Number | None:
        cell = mean_and_error(scores(task, method))
        return cell and replace(cell, strong=bool(board.raw(task, method).mean() == best[task]))

    return entry


def _grid(
    name: str,
    title: str,
    note: str,
    tasks: Sequence[Any],
    methods: Sequence[Any],
    layers: Mapping[str, Entry],
) -> Table:
    """Methods by tasks, or the reverse for many tasks, with a row for each layer. Leaves out the empty."""

    def label(key: Any) -> str:
        return "mean" if key is _MEAN else " against ".join(key) if isinstance(key, tuple) else key

    cells = {
        (task, method, layer): cell
        for layer, entry in layers.items()
        for task in tasks
        for method, cell in zip(methods, rounded_alike([entry(task, one) for one in methods]), strict=True)
        if cell is not None
    }
    used = [{key[axis] for key in cells} for axis in range(3)]
    tasks, methods, kinds = (
        [key for key in keys if key in used[axis]] for axis, keys in enumerate((tasks, methods, layers))
    )
    turned = len(tasks) <= max(len(methods), _COLUMNS_THAT_FIT)
    down, across = (methods, tasks) if turned else (tasks, methods)
    rows = []
    for key in down:
        for kind in kinds:
            row = [cells.get((other, key, kind) if turned else (key, other, kind)) for other in across]
            if any(cell is not None for cell in row):
                rows.append([label(key), *[kind] * (len(kinds) > 1), *row])
    header = ["method" if turned else "task", *["value"] * (len(kinds) > 1), *map(label, across)]
    return Table(name, title, header, rows, note)
