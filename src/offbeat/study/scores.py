"""Per-seed scores, and their CSV file."""

import csv
import io
import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from offbeat.data.formats.cells import escape, unescape
from offbeat.errors import InputError
from offbeat.folder import write_bytes

RANDOM = "random"
"""The random policy's name among the methods."""

_REQUIRED = ("task", "method", "seed", "score")


class Score(NamedTuple):
    task: str
    method: str
    seed: int
    score: float
    """The mean return of fresh, uncharged episodes."""
    steps: int | None = None
    """What the run was charged."""
    before_finetuning: float | None = None

    @property
    def key(self) -> tuple[str, str, int]:
        return self.task, self.method, self.seed


def write_scores(path: str | Path, scores: Iterable[Score]) -> None:
    write_bytes(Path(path), as_csv([Score._fields, *scores]).encode())


def read_scores(path: str | Path) -> list[Score]:
    """Needs the columns task, method, seed and score, in any order."""
    try:
        with Path(path).open(encoding="utf-8-sig", newline="") as file:
            lines = list(csv.reader(file))
    except (OSError, UnicodeError, csv.Error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {path} ({cause}): give a CSV file in UTF-8.") from error
    header = [name.strip().lower() for line in lines[:1] for name in line]
    if missing := [name for name in _REQUIRED if name not in header]:
        raise InputError(
            f"{path} has no column {missing[0]!r}: its first row must name {', '.join(_REQUIRED)}."
        )
    scores: dict[tuple[str, str, int], Score] = {}
    for number, line in enumerate(lines[1:], 2):
        if not any(line):
            continue
        place = f"{path}, row {number}"
        if len(line) != len(header):
            raise InputError(
                f"{place} has {len(line)} cells, not {len(header)}: quote any that holds a comma."
            )
        score = _score(dict(zip(header, line, strict=True)), place)
        if scores.setdefault(score.key, score) is not score:
            raise InputError(f"{place} repeats an earlier row's task, method and seed: keep one of them.")
    return list(scores.values())


def _score(row: Mapping[str, str], place: str) -> Score:
    def cell(name: str, kind: Any) -> Any:
        text = row.get(name, "")
        if not text.strip():
            if name in _REQUIRED:
                raise InputError(f'{place}, column "{name}": empty. Fill it, or remove the row.')
            return None
        if kind is str:
            return unescape(text.strip())
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if not math.isfinite(value) or (kind is int and not value.is_integer()):
            wanted = "whole" if kind is int else "finite"
            raise InputError(f'{place}, column "{name}": {text!r:.40} is not a {wanted} number. Correct it.')
        return kind(value)

    return Score(*map(cell, Score._fields, (str, str, int, float, int, float), strict=True))


def as_csv(rows: Iterable[Iterable[Any]]) -> str:
    """Text that a spreadsheet would take for a formula gets a leading apostrophe."""
    text = io.StringIO()
    csv.writer(text).writerows(
        [escape(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    # Given another line ending, the writer would leave a carriage return unquoted.
    return text.getvalue().replace("\r\n", "\n")
