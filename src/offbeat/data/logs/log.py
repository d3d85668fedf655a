"""Several tables as one log, with its rows in a chosen order."""

from collections.abc import Callable
from typing import Any

import numpy as np

from offbeat.data.formats import cells, dates
from offbeat.data.formats.table import Cells, Table, Words, find, natural
from offbeat.data.logs.options import Options
from offbeat.errors import InputError

_CACHED_ROWS = 2_000_000
"""A longer log fetches a column each time that it is needed, to save memory."""


class Log:
    """Every column comes in the order of `order`, and rows are counted in that order."""

    def __init__(self, tables: list[Table], options: Options) -> None:
        self.tables, self.options = tables, options
        self.starts = np.cumsum([0, *(table.size for table in tables)])
        self.size = int(self.starts[-1])
        self.order: np.ndarray | None = None
        self.names = list(tables[0].columns)
        for table in tables[1:]:
            self.names += [name for name in table.columns if find(name, self.names) is None]
        self.nested = set().union(*(table.nested for table in tables))
        self.source = tables[0].source + (f" and {len(tables) - 1} more" if len(tables) > 1 else "")
        self.notices = [notice for table in tables for notice in table.notices]
        self.dated = False
        """Whether `times` found dates, and not just numbers."""
        self._cache: dict[str, Cells] = {}

    def keep(self, rows: np.ndarray) -> None:
        """From now on, only these rows, in this order."""
        self.order = rows.astype(np.int32) if self.order is None else self.order[rows]
        self.size = len(rows)

    def original(self, rows: Any) -> Any:
        return rows if self.order is None else self.order[rows]

    def files(self) -> np.ndarray:
        """The table of each row."""
        return self._ordered(np.repeat(np.arange(len(self.tables), dtype=np.int32), np.diff(self.starts)))

    def locate(self, row: int) -> tuple[Table, int]:
        original = self.original(row)
        at = int(self.starts.searchsorted(original, "right")) - 1
        return self.tables[at], int(original - self.starts[at])

    def place(self, row: int, name: str) -> str:
        table, row = self.locate(row)
        return table.place(row, name)

    def values(self, name: str) -> Cells:
        """Numbers, or words if it is a column of categories."""
        if name in (self.options.categories or ()):
            return self.words(name)
        column = self._cache[name] if name in self._cache else self._values(name)
        if self.starts[-1] <= _CACHED_ROWS:
            self._cache[name] = column
        return self._ordered(column)

    def words(self, name: str) -> Words:
        """The column as text, its labels sorted."""
        return self._ordered(_joined([cells.words(self._single(table, name)) for table in self.tables]))

    def flags(self, name: str) -> np.ndarray:
        for table in self.tables:
            self._single(table, name)
        return self._ordered(np.concatenate([cells.flags(table, name) for table in self.tables]))

    def times(self, name: str) -> np.ndarray:
        """Numbers as they are and dates as seconds, with NaN where empty."""
        parts = [self._single(table, name) for table in self.tables]
        typed = [part for part in parts if isinstance(part, np.ndarray) and part.dtype.kind in "Mm"]
        if len(typed) == len(parts):
            self.dated |= typed[0].dtype.kind == "M"
            return self._ordered(np.concatenate(list(map(_seconds, typed))))
        if not typed and self.options.date_format in (None, dates.ISO) and not _is_date(parts[0]):
            numbers = self.values(name)
            if not isinstance(numbers, Words):
                return numbers.reshape(self.size).astype(np.float64, copy=False)
        column = self._ordered(_joined(list(map(cells.words, parts)), sort=list))
        seconds, day = dates.seconds(
            column.labels,
            self.options.date_format if column.labels and column.labels[0].find(":") not in (1, 2) else None,
            lambda code: self.place(int(np.argmax(column.codes == code)), name),
        )
        if day:
            self.dated, self.options.date_format = True, day
        return np.append(seconds, np.nan)[column.codes]

    def _single(self, table: Table, name: str) -> Cells:
        column = table.cells(name)
        if isinstance(column, Words):
            return column
        if column.size != table.size:
            raise InputError(f"{table.place(0, name)}: a list, where one value is needed.")
        return column.reshape(table.size)

    def _values(self, name: str) -> Cells:
        parts = [cells.values(table, name, self.options.decimal) for table in self.tables]
        if all(isinstance(part, Words) for part in parts):
            return _joined([part for part in parts if isinstance(part, Words)])
        numbers: list[np.ndarray] = []
        for table, part in zip(self.tables, parts, strict=True):
            if isinstance(part, Words) or (numbers and part.shape[1:] != numbers[0].shape[1:]):
                raise InputError(f"{table.place(0, name)}: not the kind of value that the other files have.")
            if part.dtype.kind in "Mm":
                raise InputError(f"{table.place(0, name)}: a time, not a number. Name it in --time instead.")
            numbers.append(part)
        return numbers[0] if len(numbers) == 1 else np.concatenate(numbers)

    def _ordered(self, column: Any) -> Any:
        return column if self.order is None else take(column, self.order)


def take(column: Cells, rows: np.ndarray) -> Cells:
    return Words(column.codes[rows], column.labels) if isinstance(column, Words) else column[rows]


def empty(column: Cells) -> np.ndarray:
    """Which rows lack a usable value."""
    if isinstance(column, Words):
        return column.codes < 0
    return ~np.isfinite(column).reshape(len(column), -1).all(1)


def same(one: Cells, other: Cells) -> np.ndarray:
    """Row by row, up to float32's rounding. Two empty cells are the same."""
    if isinstance(one, Words) and isinstance(other, Words):
        labels = list(dict.fromkeys(one.labels + other.labels))
        return (
            cells.relabel(one, one.labels, labels).codes == cells.relabel(other, other.labels, labels).codes
        )
    if isinstance(one, Words) or isinstance(other, Words) or one.shape != other.shape:
        return np.zeros(len(empty(one)), bool)
    close = np.isclose(one, other, 1e-6, 0, equal_nan=True) if one.dtype.kind == "f" else one == other
    return close.reshape(len(one), -1).all(1)


def _joined(parts: list[Words], sort: Callable[..., list[str]] | None = None) -> Words:
    distinct = dict.fromkeys(label for part in parts for label in part.labels)
    labels = sort(distinct) if sort else sorted(distinct, key=natural)
    return Words(np.concatenate([cells.relabel(part, part.labels, labels).codes for part in parts]), labels)


def _seconds(times: np.ndarray) -> np.ndarray:
    return (times - np.zeros((), times.dtype)) / np.timedelta64(1, "s")


def _is_date(column: Cells) -> bool:
    """Whether the first cells are dates and not numbers. 20270104 is a date."""
    first = cells.words(
        take(column, np.arange(min(20, len(column[0] if isinstance(column, Words) else column))))
    )
    texts = [first.labels[code] for code in first.codes if code >= 0]
    return bool(texts) and dates.looks_like_one(texts[0])
