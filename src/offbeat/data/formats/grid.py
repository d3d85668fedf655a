"""Rows of text cells, from a CSV file or a workbook, as a table."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice

import numpy as np

from offbeat.data.formats.cells import decimal_mark, tidy, unescape
from offbeat.data.formats.dates import looks_like_one
from offbeat.data.formats.table import TEXT, Table, find
from offbeat.errors import InputError

Row = tuple[int, list[str]]
"""A row's number in the file, and its cells."""

HEAD = 40
"""The header lies within this many rows of the top."""
_CHUNK = 2**12
_TOTAL = re.compile(r"((grand |sub)?totals?|summe|(?P<or_label>sum|average|mean)):?", re.IGNORECASE)
_NUMERIC = re.compile(r"\s*[-+.\N{MINUS SIGN}]*\d")


def names_in(cells: list[str]) -> int:
    """How many cells could be the names of columns. The header is the first row with the most."""
    return sum(bool(re.search(r"[^\W\deE]|^\s*[eE]\s*$", cell)) for cell in cells)


def read_grid(source: str, rows: Iterator[Row]) -> Table:
    head = list(islice(rows, HEAD))
    if not any(names_in(cells) for _, cells in head):
        raise InputError(f"{source} has no row of column names: add one above the data.")
    at = max(range(len(head)), key=lambda at: names_in(head[at][1]))
    header = head[at][1]
    names = [" ".join(tidy(unescape(cell)).lstrip("#\ufeff").split()) for cell in header]
    notices: list[str] = []
    if _holds_units(head[at + 1 : at + 3]):
        notices.append(f"Left out row {head.pop(at + 1)[0]} of {source}, as units under the column names.")
    body = _body(source, header, chain(head[at + 1 :], rows), notices)
    lines, chunks = [], []
    while chunk := list(islice(body, _CHUNK)):
        lines.append(np.array([line for line, _ in chunk]))
        chunks.append(np.array([cells for _, cells in chunk], TEXT))
    if not chunks:
        raise InputError(f"{source} has no rows under its header, in row {head[at][0]}.")
    if not names[0] and looks_like_one(chunks[0][0, 0]) and _NUMERIC.match(chunks[0][0, 0]):
        # A data frame saves its index of dates without a name.
        names[0] = "" if find("timestamp", names) else "timestamp"
    return Table(
        source,
        sum(map(len, lines)),
        {name: partial(_column, chunks, index) for index, name in enumerate(names) if name},
        np.concatenate(lines),
        repeated={name for name, count in Counter(names).items() if count > 1},
        decimal=decimal_mark(np.strings.strip(chunks[0].ravel()[:2000]).tolist()),
        notices=notices,
    )


def _holds_units(rows: list[Row]) -> bool:
    """Whether the first row has text, and no number, above the numbers of the second."""
    pairs = zip(rows[0][1], rows[1][1], strict=False) if len(rows) == 2 else ()
    above = [unit for unit, cell in pairs if _NUMERIC.match(cell)]
    return any(map(str.strip, above)) and not any(map(_NUMERIC.match, above))


def _column(chunks: list[np.ndarray], index: int) -> np.ndarray:
    cells = np.concatenate([chunk[:, index] for chunk in chunks])
    escaped = np.strings.startswith(cells, "'")
    cells[escaped] = list(map(unescape, cells[escaped]))
    return cells


def _body(source: str, header: list[str], rows: Iterable[Row], notices: list[str]) -> Iterator[Row]:
    """The rows of data: not the blank ones, comments, totals, or the header again where files were joined."""
    width = len(header)
    named = max(at for at, cell in enumerate(header) if cell.strip()) + 1
    for line, cells in rows:
        first = (cells and cells[0].strip()) or next(filter(None, map(str.strip, cells)), "")
        if not first or cells[1:] == header[1:] != []:
            continue
        if first[0] == "#" and not "".join(cells[1:]).strip():
            continue
        if (total := _TOTAL.fullmatch(first)) and not (total["or_label"] and all(cells[:named])):
            notices.append(f"Left out row {line} of {source}, which begins with {first!r}.")
            continue
        if len(cells) < named or (len(cells) > named and "".join(cells[named:]).strip()):
            raise InputError(
                f"{source}, row {line}: {len(cells)} cells under {named} column names. "
                "Give every row a cell for each name, and put quotes round a cell that holds the separator."
            )
        yield line, cells if len(cells) == width else (cells + [""] * width)[:width]
