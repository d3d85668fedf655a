"""A run's folder, as its reader sees it."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from offbeat.data.dataset import Dataset
from offbeat.data.journal import Journal
from offbeat.data.steps import CALLED, GUARDED, RETURNED
from offbeat.envs.monitor import read_curve
from offbeat.errors import InputError
from offbeat.folder import read_json
from offbeat.policy.frozen import Policy, load_policy
from offbeat.summary import summarise

HEADER, RESULT, DATA, SNAPSHOTS, POLICY, CURVE = (
    "run.json",
    "result.json",
    "data",
    "snapshots",
    "policy",
    "monitor.jsonl",
)


class Run:
    """What `train` returns; `Run(folder)` opens an earlier one."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        if not (self.folder / HEADER).is_file():
            raise InputError(f"{folder} is not the folder of a run: it has no {HEADER}.")
        self.header = read_json(self.folder / HEADER)
        """What was asked for, and the plan that it resolved to."""
        self.result = read_json(self.folder / RESULT) if (self.folder / RESULT).exists() else {}
        """`finished`, the `winner`, the `notices`, and under `stages` what each finished stage reported."""

    @property
    def finished(self) -> bool:
        return self.result.get("finished", False)

    @cached_property
    def policy(self) -> Policy:
        """The winner; for a run that was stopped, the best so far."""
        return load_policy(self.folder)

    @cached_property
    def _journal(self) -> Journal:
        return Journal(self.folder / DATA)

    @cached_property
    def dataset(self) -> Dataset:
        """Every step that was paid for and came back."""
        notes = self._journal.notes
        return Dataset(self._journal, [at for at, note in enumerate(notes) if note["purpose"] != "given"])

    @property
    def spent(self) -> dict[str, int]:
        """The calls of `env.step`, by purpose. Monitoring is not among them."""
        return self._count(CALLED, CALLED)

    @property
    def curve(self) -> list[dict[str, Any]]:
        """Monitoring's scores: `stage`, `spent`, `returns`, and the uncharged `steps` that they took."""
        return read_curve(self.folder / CURVE)

    def _count(self, mask: int, flags: int) -> dict[str, int]:
        journal = self._journal
        rows = journal.flags[: journal.size] & mask == flags
        per_episode = np.bincount(journal.episode[: journal.size][rows], minlength=len(journal.notes))
        counts: dict[str, int] = {}
        for note, count in zip(journal.notes, per_episode.tolist(), strict=True):
            if note["purpose"] != "given":
                counts[note["purpose"]] = counts.get(note["purpose"], 0) + count
        return counts

    def to_json(self) -> dict[str, Any]:
        winner = self.result.get("winner")
        # What was measured of the winner itself: a later stage may have trained on from a validated policy.
        about = [stage for stage in self.result.get("stages", ()) if stage["best"] == winner]
        reports = {key: value for stage in about for key, value in stage.items()}
        return {
            "folder": str(self.folder),
            "finished": self.finished,
            "budget": self.header["request"]["budget"],
            "spent": self.spent,
            "failed_steps": sum(self._count(CALLED | RETURNED, CALLED).values()),
            "interventions": sum(self._count(GUARDED, GUARDED).values())
            if self.header["request"]["guard"]
            else None,
            "monitoring_steps": sum(point["steps"] for point in self.curve),
            "winner": winner,
            "validation": reports.get("validation"),
            "candidates": _field_size(winner["name"], self.result["stages"]) if winner else 0,
            "baseline": reports.get("baseline"),
            "notices": self.result.get("notices", []),
            "policy": str(self.folder / POLICY) if (self.folder / POLICY).exists() else None,
        }

    def summary(self) -> str:
        """Where the steps went, which snapshot won, and where the policy is."""
        return summarise(self.to_json())

    def __fspath__(self) -> str:
        """A run can stand wherever its folder can."""
        return str(self.folder)

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r})"


def _field_size(winner: str, stages: list[dict[str, Any]]) -> int:
    """How many policies the winner was chosen from: those that it met, and those that they had beaten."""
    names = {winner}
    for stage in reversed(stages):
        if "validation" in stage and stage["best"]["name"] in names:
            names |= {entrant["name"] for entrant in stage["validation"]["entrants"]}
    return len(names)
