"""Snapshots of learners on disk: the candidates that stages leave, and the checkpoints between them."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from offbeat.data.journal import Journal
from offbeat.folder import DamagedFileError, read_arrays, write_arrays
from offbeat.learners.base import Saved
from offbeat.policy.frozen import Policy, load_policy

SECONDS_BETWEEN_CHECKPOINTS = 30


@dataclass(frozen=True)
class Candidate:
    name: str
    """Its files are `snapshots/NAME.policy` and `snapshots/NAME.learner`."""
    learner: str
    description: str
    untrained: bool = False


def read_state(path: Path) -> Saved:
    """A snapshot's learner, without what the trainer keeps beside it."""
    arrays = read_arrays(path)[1]
    return Saved({key[len("state.") :]: array for key, array in arrays.items() if key.startswith("state")})


class Snapshots:
    def __init__(self, folder: Path, journal: Journal) -> None:
        self.folder, self.journal = folder, journal
        self.latest: str | None = None

    def policy(self, name: str) -> Policy:
        return load_policy(self.folder / f"{name}.policy")

    def state(self, name: str) -> Saved:
        return read_state(self.folder / f"{name}.learner")

    def write(self, name: str, position: int, arrays: Any, policy: Policy) -> None:
        self.journal.flush()  # a snapshot must never be ahead of the steps on disk
        write_arrays(self.folder / f"{name}.learner", {"position": position}, Saved.of(arrays).arrays)
        policy.save(self.folder / f"{name}.policy")
        self.latest = name

    def prune(self, policies: set[str], learners: set[str]) -> None:
        """Delete all files but these."""
        keep = {f"{name}.policy" for name in policies} | {f"{name}.learner" for name in learners}
        for path in self.folder.glob("*"):
            if path.name not in keep:
                path.unlink()


class Progress:
    """One stage's snapshots. A position is a count of steps or updates, and marks are where candidates fall.

    Snapshots are a cache: whatever is missing or damaged is made again from the journal.
    """

    def __init__(self, snapshots: Snapshots, stage: int, marks: Sequence[int], reached: int) -> None:
        """Finds the furthest snapshot up to position `reached` that leaves no candidate behind it to make."""
        self.snapshots, self.stage = snapshots, stage
        self.missing = list(marks)
        self.position = 0
        self.saved: Saved | None = None
        self._saved_at, self._turn = time.monotonic(), 0
        while self.missing and (found := self._read(self.name(self.missing[0]), reached)):
            self.position, self.saved = found
            self.missing.pop(0)
        for turn in range(2) if self.missing else ():
            found = self._read(self._checkpoint(turn), min(reached, self.missing[0] - 1))
            if found and found[0] > self.position:
                (self.position, self.saved), self._turn = found, 1 - turn

    def name(self, mark: int) -> str:
        return f"{self.stage}-{mark}"

    def _checkpoint(self, turn: int) -> str:
        return f"{self.stage}-checkpoint-{turn}"

    def _read(self, name: str, reached: int) -> tuple[int, Saved] | None:
        folder = self.snapshots.folder
        try:
            header, arrays = read_arrays(folder / f"{name}.learner")
            read_arrays(folder / f"{name}.policy")
        except DamagedFileError:
            return None
        return (header["position"], Saved(arrays)) if header["position"] <= reached else None

    def due(self, position: int) -> bool:
        """Whether a candidate or a checkpoint should be saved here."""
        return self.missing[0] <= position or time.monotonic() - self._saved_at > SECONDS_BETWEEN_CHECKPOINTS

    def save(self, position: int, arrays: Any, policy: Policy) -> None:
        """Save the candidates that are due, or else a checkpoint. The one before it is kept too."""
        if self.missing[0] > position:
            self.snapshots.write(self._checkpoint(self._turn), position, arrays, policy)
            self._turn = 1 - self._turn
        while self.missing and self.missing[0] <= position:
            self.snapshots.write(self.name(self.missing.pop(0)), position, arrays, policy)
        self._saved_at = time.monotonic()


def evenly(start: int, stop: int, count: int, multiple: int = 1) -> list[int]:
    """Up to `count` even marks after `start`, ending at `stop`, the others on multiples from `start`."""
    offsets = (-(-(stop - start) * index // (count * multiple)) * multiple for index in range(1, count + 1))
    return sorted({min(start + offset, stop) for offset in offsets})
