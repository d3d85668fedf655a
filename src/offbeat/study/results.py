"""A study's folder, as its reader sees it: a manifest that names the runs, and a record for each."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from offbeat.errors import InputError, unknown
from offbeat.folder import read_json
from offbeat.study.scores import RANDOM, Score

MANIFEST = ".study.json"


@dataclass(frozen=True)
class Outcome:
    """One method on one task with one seed."""

    task: str
    method: str
    seed: int
    record: Mapping[str, Any] | None
    """Its `score`, `returns`, `spent`, `stages` and `curve`; None until the run has finished."""
    folder: Path | None = None
    """`Run(folder)` opens it."""
    failure: str | None = None

    @property
    def score(self) -> float | None:
        """The mean return of fresh, uncharged episodes."""
        return None if self.record is None else self.record.get("score")


class Results:
    """What `run_study` returns. `Results(folder)` opens the study that last ran there, finished or not."""

    def __init__(self, folder: str | Path, study: str | None = None) -> None:
        self.folder = Path(folder)
        paths = sorted(self.folder.glob(f"*{MANIFEST}"), key=lambda path: path.stat().st_mtime)
        found = {path.name.removesuffix(MANIFEST): path for path in paths}
        if not found:
            raise InputError(f"{folder} holds neither a study nor a run: give the folder passed as --out.")
        self.name = list(found)[-1] if study is None else study
        if self.name not in found:
            raise unknown(f"study in {folder}:", self.name, found)
        self.manifest = read_json(found[self.name])
        self.outcomes = [
            Outcome(
                run["task"],
                run["method"],
                run["seed"],
                self._record(run["record"]),
                self.folder / run["folder"],
                run["failure"],
            )
            for run in self.manifest["runs"]
        ]
        self.random = {task: self._record(name) for task, name in self.manifest["random"].items()}
        """A random policy's record on each task."""

    def _record(self, name: str) -> dict[str, Any] | None:
        return read_json(self.folder / name) if (self.folder / name).exists() else None

    @property
    def failures(self) -> list[Outcome]:
        """Of runs, and then of random policies, without which a task has no normalised scale."""
        failed = self.manifest.get("random_failures", {}).items()
        random = [Outcome(task, RANDOM, 0, self.random[task], failure=failure) for task, failure in failed]
        return [one for one in (*self.outcomes, *random) if one.failure and one.record is None]

    def scores(self) -> list[Score]:
        """A row for each finished run, after one for each task's random policy."""
        rows = [Score(task, RANDOM, 0, record["score"], 0) for task, record in self.random.items() if record]
        for run in self.outcomes:
            if record := run.record:
                steps, before = sum(record["spent"].values()), record.get("before_finetuning")
                rows.append(Score(run.task, run.method, run.seed, record["score"], steps, before))
        return rows

    def __repr__(self) -> str:
        return f"Results({str(self.folder)!r}, {self.name!r})"


def place_in_study(run: Path) -> tuple[str, str] | None:
    """The task and the method of the run in this folder, if a study made it."""
    run = run.resolve()
    study = run.parent.parent
    cells = (cell for path in sorted(study.glob(f"*{MANIFEST}")) for cell in read_json(path)["runs"])
    return next(((cell["task"], cell["method"]) for cell in cells if study / cell["folder"] == run), None)
