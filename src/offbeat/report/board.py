"""A study's per-seed scores by task and method, on the raw and the normalised scale."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from offbeat.data.statistics import normalised_score
from offbeat.errors import InputError, unknown
from offbeat.study.scores import RANDOM, Score, read_scores


class Board:
    """`outline` is the study's. Tasks and methods that have no score yet are left out."""

    def __init__(self, outline: Mapping[str, Any], scores: Iterable[Score]) -> None:
        self.outline, self.reference = outline, outline["reference"]
        self.task_facts = {task["label"]: task for task in outline["tasks"]}
        self.method_facts = {method["label"]: method for method in outline["methods"]}
        self.scores: list[Score] = []
        self.imported: list[str] = []
        self.notes: list[str] = []
        self._rows: dict[tuple[str, str], list[Score]] = defaultdict(list)
        self._add(scores)

    def _add(self, scores: Iterable[Score]) -> None:
        for score in sorted(scores, key=lambda score: score.seed):
            self.scores.append(score)
            self._rows[score.task, score.method].append(score)
        known = [*self.method_facts, *self.imported]
        self.tasks = [task for task in self.task_facts if any(self.rows(task, name) for name in known)]
        self.methods = [name for name in known if any(self.rows(task, name) for task in self.tasks)]

    def add_file(self, path: str | Path) -> None:
        """Other methods' raw scores. One whose name is taken gets the file's name too."""
        scores = [score for score in read_scores(path) if score.method != RANDOM]
        if not scores:
            raise InputError(f"{path} holds no method's scores: add a row for each task, method and seed.")
        foreign = list(dict.fromkeys(score.task for score in scores if score.task not in self.task_facts))
        if not (scores := [score for score in scores if score.task in self.task_facts]):
            raise InputError(f"{path}: {unknown('task', foreign[0], self.task_facts)}")
        if foreign:
            self.notes.append(
                f"{Path(path).name} also has tasks that this study lacks: {', '.join(foreign)}."
            )
        names = {}
        for name in dict.fromkeys(score.method for score in scores):
            names[name] = name
            while names[name] in (*self.method_facts, *self.imported):
                names[name] += f" ({Path(path).stem})"
            self.imported.append(names[name])
        self._add(score._replace(method=names[score.method]) for score in scores)

    def rows(self, task: str, method: str) -> list[Score]:
        return self._rows.get((task, method), [])

    def raw(self, task: str, method: str) -> np.ndarray:
        return np.array([row.score for row in self.rows(task, method)])

    def normalise(self, task: str, returns: Any) -> np.ndarray:
        """NaN where the task has no scale."""
        ends = self.raw(task, RANDOM), self.raw(self.task_facts[task]["reference"], self.reference)
        return normalised_score(returns, *(fmean(end) if len(end) else math.nan for end in ends))

    def normalised(self, task: str, method: str) -> np.ndarray:
        return self.normalise(task, self.raw(task, method))

    def points_a_return(self, task: str) -> float:
        return float(np.diff(self.normalise(task, [0, 1]))[0])

    def scaled(self, tasks: Iterable[str]) -> list[str]:
        """Those that have a normalised scale."""
        return [task for task in tasks if math.isfinite(self.points_a_return(task))]

    def tasks_of(self, *methods: str) -> list[str]:
        return [task for task in self.tasks if all(self.rows(task, method) for method in methods)]

    def pairs(self) -> list[tuple[str, str]]:
        """The outline's comparisons, and each of our methods against each imported one."""
        pairs = [
            (method, other)
            for method, facts in self.method_facts.items()
            for other in (*facts["versus"], *self.imported)
        ]
        return [pair for pair in dict.fromkeys(pairs) if pair[0] != pair[1] and self.tasks_of(*pair)]

    def differences(self, task: str, method: str, other: str) -> list[np.ndarray]:
        """Independent samples whose means add up to the difference in return.

        Our runs with one seed share their early steps and the starts that score them, so they go in pairs.
        """
        ours, theirs = self.raw(task, method), self.raw(task, other)
        if not (len(ours) and len(theirs)):
            return []
        seeds, other_seeds = ([row.seed for row in self.rows(task, name)] for name in (method, other))
        return [ours - theirs] if seeds == other_seeds and other not in self.imported else [ours, -theirs]

    def common_ground(self) -> tuple[Sequence[str], Sequence[str]]:
        """The scaled tasks and the methods to aggregate: the largest set in which no score is missing."""
        own = {method: self.scaled(self.tasks_of(method)) for method in self.methods}
        grounds = [
            (tasks, [method for method in own if set(tasks) <= set(own[method])])
            for tasks in dict.fromkeys(map(tuple, own.values()))
            if tasks
        ]
        return max(
            grounds,
            key=lambda ground: (len(ground[1]) > 1, len(ground[0]) * len(ground[1])),
            default=((), ()),
        )
