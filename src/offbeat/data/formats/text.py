"""CSV, TSV and JSON Lines."""

import csv
import gzip
import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from offbeat.data.formats.arrays import read_records
from offbeat.data.formats.grid import HEAD, names_in, read_grid
from offbeat.data.formats.table import Table
from offbeat.errors import InputError


def read_csv(path: Path, encoding: str | None) -> Table:
    with _opened(path, encoding) as file:
        head = list(islice(file, HEAD))
        separator = max("\t;,|", key=partial(_fit, head))
        reader = csv.reader(chain(head, file), delimiter=separator, skipinitialspace=True, strict=True)
        try:
            table = read_grid(str(path), ((reader.line_num, cells) for cells in reader))
        except csv.Error as error:
            raise InputError(
                f"{path}, row {reader.line_num}: {error}. Check the quotes up to there."
            ) from error
    table.semicolons = separator == ";"
    return table


def read_json_lines(path: Path, encoding: str | None) -> Table:
    """An object on each line, or one list of objects."""
    with _opened(path, encoding) as file:
        lines = {number: line for number, line in enumerate(file, 1) if not line.isspace()}
    first = min(lines, default=1)
    if lines.get(first, "").lstrip().startswith("["):
        whole = _parsed(path, first, "".join(lines.values()))
        return read_records(str(path), whole, range(1, len(whole) + 1))
    try:  # as one list, whose objects share their keys, it takes half the time and memory
        records = json.loads(f"[{','.join(lines.values())}]")
    except json.JSONDecodeError:
        records = []
    if len(records) != len(lines):
        records = [_parsed(path, number, line) for number, line in lines.items()]
    return read_records(str(path), records, list(lines))


def _parsed(path: Path, number: int, text: str) -> Any:
    try:
        return json.loads(text.rstrip())
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}, row {number + error.lineno - 1}: not JSON ({error.msg}). Write one whole object a line."
        ) from error


def _fit(head: list[str], separator: str) -> tuple[bool, int]:
    """Whether the separator gives a header as wide as a later row, and how many names it has."""
    rows = [next(csv.reader([line[:100_000]], delimiter=separator), []) for line in head]
    header = max(rows, key=names_in, default=[])
    return len(header) > 1 and sum(len(row) == len(header) for row in rows) > 1, names_in(header)


@contextmanager
def _opened(path: Path, encoding: str | None) -> Iterator[IO[str]]:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rb") as file:
            encoding = encoding or json.detect_encoding(file.read(4))
        with opener(path, "rt", encoding=encoding, newline="") as file:
            yield file
    except UnicodeError as error:
        raise InputError(
            f"{path} is not {encoding} text: give its encoding, such as --encoding cp1252."
        ) from error
    except (OSError, EOFError, LookupError, zlib.error) as error:
        raise InputError(f"Cannot read {path} ({error}).") from error
