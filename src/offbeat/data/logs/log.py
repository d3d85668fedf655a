"""Several tables as one log, with its rows in a chosen order."""

import unicodedata
from collections.abc import Callable
from typing import Any

import numpy as np

from offbeat.data.formats import cells, dates
from offbeat.data.formats.table import Cells, Table, Words, find, natural
from offbeat.data.logs.options import Options
from offbeat.errors import InputError

_CACHED_ROWS = 2_000_000
"""A longer log fetches a column each time that it is needed, to save memory."""
_UNIX = (1e9, 4e9)
"""Seconds since 1970, for the years 2001 to 2096."""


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
        self.in_seconds = False
        """Whether those times are known to be seconds."""
        self.used: list[str] = []
        """The columns that make up a step."""
        self.labels: set[str] = set()
        """The words of the spaces that are known beforehand."""
        self._cache: dict[str, Cells] = {}
        self._glances: dict[str, tuple[Cells, np.ndarray | None]] = {}

    def keep(self, rows: np.ndarray) -> None:
        """From now on, only these rows, in this order."""
        self.order = rows.astype(np.int32) if self.order is None else self.order[rows]
        self.size = len(rows)

    def original(self, rows: Any) -> Any:
        return rows if self.order is None else self.order[rows]

    def files(self) -> np.ndarray:
        """The table of each row."""
        return self._ordered(np.repeat(np.arange(len(self.tables), dtype=np.int32), np.diff(self.starts)))

    def locate(self, rows: Any) -> tuple[Any, Any]:
        """The table of each of these rows, and its number there as the user would count it."""
        original = np.asarray(self.original(rows))
        files = self.starts.searchsorted(original, "right") - 1
        lines = np.zeros_like(original)
        for at in np.unique(files):
            lines[files == at] = self.tables[at].line(original[files == at] - self.starts[at])
        return files, lines

    def place(self, row: int, name: str | None = None) -> str:
        file, line = self.locate(row)
        return f"{self.tables[file].source}, row {line}" + (f', column "{name}"' if name else "")

    def values(self, name: str, rows: np.ndarray | None = None) -> Cells:
        """Numbers, or words if it is a column of categories; of these rows, or of all."""
        column = self._column(name)
        return self._ordered(column) if rows is None else take(column, self.original(rows))

    def example(self, name: str) -> Cells:
        """One row, which shows the column's type and shape."""
        return self._glance(name)[0]

    def empty(self, name: str) -> np.ndarray:
        """Which rows lack a usable value."""
        blank = self._glance(name)[1]
        return np.zeros(self.size, bool) if blank is None else self._ordered(blank).copy()

    def words(self, name: str) -> Words:
        """The column as text, its labels sorted."""
        return self._ordered(self._words(name))

    def flags(self, name: str) -> np.ndarray:
        for table in self.tables:
            self._single(table, name)
        return self._ordered(np.concatenate([cells.flags(table, name) for table in self.tables]))

    def numbers(self, name: str) -> np.ndarray:
        """A single number in each row, with NaN where empty."""
        column = self._values(name)
        if isinstance(column, Words) or column.size != len(column):
            raise InputError(
                f"{self.tables[0].place(0, name)}: not a number. Name a column of dates in --time."
            )
        return self._ordered(column.ravel().astype(np.float64, copy=False))

    def times(self, name: str) -> np.ndarray:
        """Numbers as they are and dates as seconds, with NaN where empty."""
        parts = [self._single(table, name) for table in self.tables]
        typed = [part for part in parts if isinstance(part, np.ndarray) and part.dtype.kind in "Mm"]
        if len(typed) == len(parts):
            self.dated |= typed[0].dtype.kind == "M"
            self.in_seconds = True
            return self._ordered(np.concatenate(list(map(_seconds, typed))))
        if not typed and self.options.date_format in (None, dates.ISO) and not _is_date(parts[0]):
            numbers = self.numbers(name)
            self.in_seconds = bool(_UNIX[0] < np.fmax.reduce(numbers) < _UNIX[1])
            return numbers
        self.in_seconds = True
        column = self._ordered(_joined(list(map(cells.words, parts)), sort=list))
        seconds, day = dates.seconds(
            column.labels,
            self.options.date_format if column.labels and column.labels[0].find(":") not in (1, 2) else None,
            lambda code: self.place(int(np.argmax(column.codes == code)), name),
        )
        if day:
            self.dated, self.options.date_format = True, day
        return np.append(seconds, np.nan)[column.codes]

    def _glance(self, name: str) -> tuple[Cells, np.ndarray | None]:
        if name not in self._glances:
            column = self._column(name)
            blank = empty(column)
            self._glances[name] = take(column, np.arange(1)), blank if blank.any() else None
        return self._glances[name]

    def _column(self, name: str) -> Cells:
        if name in self._cache:
            return self._cache[name]
        column = self._words(name) if name in (self.options.categories or ()) else self._values(name)
        if self.starts[-1] <= _CACHED_ROWS:
            self._cache[name] = column
        return column

    def _words(self, name: str) -> Words:
        return self._one_spelling(
            name, [cells.words(self._single(table, name), self.labels) for table in self.tables]
        )

    def _one_spelling(self, name: str, parts: list[Words]) -> Words:
        """The parts joined, unless North and north would silently be two things."""
        spellings: dict[str, str] = {}
        for table, part in zip(self.tables, parts, strict=True):
            for code, label in enumerate(() if name in (self.options.categories or ()) else part.labels):
                key = " ".join(unicodedata.normalize("NFKC", label).casefold().rstrip(".").split())
                if (other := spellings.setdefault(key, label)) != label:
                    place = table.place(int(np.argmax(part.codes == code)), name)
                    raise InputError(
                        f"{place}: {label!r:.60} is also spelled {other!r:.60}. "
                        "Keep to one spelling, or, if they differ, name the column in --categories."
                    )
        return _joined(parts)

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
            return self._one_spelling(name, [part for part in parts if isinstance(part, Words)])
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
    return np.logical_not(np.isfinite(column).reshape(len(column), -1).all(1))


def same(one: Cells, other: Cells) -> np.ndarray:
    """Row by row, up to float32's rounding. Two empty cells are the same."""
    if isinstance(one, Words) and isinstance(other, Words):
        labels = list(dict.fromkeys(one.labels + other.labels))
        return (
            cells.relabel(one, one.labels, labels).codes == cells.relabel(other, other.labels, labels).codes
        )
    if isinstance(one, Words) or isinstance(other, Words) or one.shape != other.shape:
        return np.zeros(len(empty(one)), bool)
    close = one == other
    if one.dtype.kind == "f":
        close[~close] = np.isclose(one[~close], other[~close], 1e-6, 0, equal_nan=True)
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
