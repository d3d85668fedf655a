"""One source's named columns, before anything is known of their meaning."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from offbeat.errors import InputError, unknown

TEXT = np.dtypes.StringDType()


class Words(NamedTuple):
    """A column of text as each row's place among the distinct texts; -1 where it is empty."""

    codes: np.ndarray
    labels: list[str]


Cells = np.ndarray | Words


@dataclass
class Table:
    """Columns are fetched one at a time, so that a large file is never in memory twice."""

    source: str
    size: int
    columns: dict[str, Callable[[], Cells]]
    lines: np.ndarray | int = 0
    """Each row's number as the user would count it, or the first one's."""
    nested: set[str] = field(default_factory=set)
    """The columns that were parts of an object, and are named `object.part`."""
    repeated: set[str] = field(default_factory=set)
    """The names that the header holds more than once."""
    decimal: str | None = None
    """The decimal mark that a text file's first cells show."""
    semicolons: bool = False
    notices: list[str] = field(default_factory=list)

    def line(self, rows: Any) -> Any:
        return self.lines + rows if isinstance(self.lines, int) else self.lines[rows]

    def place(self, row: int, name: str) -> str:
        return f'{self.source}, row {self.line(row)}, column "{name}"'

    def cells(self, name: str) -> Cells:
        found = find(name, self.columns)
        if found is None:
            raise InputError(f"{self.source}: {unknown('column', name, self.columns)}")
        if found in self.repeated:
            raise InputError(f'{self.source} has two columns named "{found}": rename one of them.')
        return self.columns[found]()


@lru_cache(2**16)
def plain(name: str) -> str:
    """A name without its letter case, and with one underscore for any spaces or punctuation."""
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFC", name).casefold()).strip("_")


def find(name: str, names: Iterable[str]) -> str | None:
    """The column that `name` means: itself, or else the only one that is spelled nearly the same."""
    if name in (names := list(names)):
        return name
    wanted = plain(name).replace("_", "")
    matches = [other for other in names if wanted and plain(other).replace("_", "") == wanted]
    return matches[0] if len(matches) == 1 else None


def natural(text: str) -> list[Any]:
    """A sort key that puts 2 before 10."""
    return [int(part) if odd % 2 else part for odd, part in enumerate(re.split(r"(\d+)", text))]


def flatten(record: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    """Nested objects as one, with dotted names."""
    flat: dict[str, Any] = {}
    for key, value in record.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[prefix + str(key).strip()] = value
    return flat
