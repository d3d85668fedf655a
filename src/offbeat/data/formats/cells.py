"""What a column's cells mean: numbers, flags or words. What could be read two ways is an error."""

import math
import re
import unicodedata
from collections.abc import Container, Iterable
from contextlib import suppress

import numpy as np

from offbeat.data.formats.table import Cells, Table, Words
from offbeat.errors import InputError

_EMPTY = {"", "nan", "null", "n/a", "#n/a", "<na>", "nat"}
_NO_NUMBER = {"na", "none", "-", "--", "---", "?", "bad", "bad input", "error", "no data", "i/o timeout"}
_NO_NUMBER |= {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
"""What loggers and spreadsheets write for a missing number. Among words, these are fair categories."""
_TRUTH = {"true": 1.0, "false": 0.0}
_FLAGS = dict.fromkeys(("true", "t", "yes", "y", "x", "on", "1", "1.0", "1,0", "wahr", "vrai"), 1)
_FLAGS |= dict.fromkeys(("false", "f", "no", "n", "off", "0", "0.0", "0,0", "falsch", "faux"), 0)
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?=\{mark}?\d)(\d*|[1-9]\d{{0,2}}([{group}' ]\d{{3}})+)(\{mark}\d*)?(e[+-]?\d+)?"
    )
    for mark, group in (".,", ",.")
}
_POINT_ZERO = re.compile(r"^(-?\d+)\.0+$")
_DATE = re.compile(r"\d{1,4}([-/.])\d\d?\1\d\d|\d\d?:\d\d")
_QUANTITY = re.compile(r"[-+(<>~$€£¥ ]*\d[\d.,' ]*( ?[^\d\s]{1,6})?")
_LIVE = re.compile(
    r"'*(?!')([\W\d]|(true|false)$|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W*\d)",
    re.IGNORECASE,
)


def escape(text: str) -> str:
    """With an apostrophe before what a spreadsheet would run, or turn into a number, a date or a flag."""
    return "'" + text if _LIVE.match(text) else text


def unescape(text: str) -> str:
    return text[1:] if text[:1] == "'" and _LIVE.match(text, 1) else text


def tidy(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip("\0").strip())


def words(cells: Cells, known: Container[str] = ()) -> Words:
    """Any column as text. `known` labels are taken as they stand, even one such as null."""
    column = _coded(cells)
    tidied = [text if text in known else _POINT_ZERO.sub(r"\1", tidy(text)) for text in column.labels]
    labels = [label for label in dict.fromkeys(tidied) if label in known or label.lower() not in _EMPTY]
    return relabel(column, tidied, labels)


def _coded(cells: Cells) -> Words:
    if isinstance(cells, Words):
        return cells
    # Neighbours are mostly equal, so coding only the changes is far quicker.
    changes = np.flatnonzero(np.append(True, cells[1:] != cells[:-1]))
    if cells.dtype.kind == "T":
        seen: dict[str, int] = {}
        codes = np.array([seen.setdefault(text, len(seen)) for text in cells[changes].tolist()])
        labels = list(seen)
    else:
        distinct, codes = np.unique(cells[changes], return_inverse=True)
        labels = distinct.astype(str).tolist()
    return Words(np.repeat(codes.astype(np.int32), np.diff(changes, append=len(cells))), labels)


def relabel(column: Words, renamed: Iterable[str], labels: list[str]) -> Words:
    """`column` with its labels renamed, and coded by their place in `labels`."""
    place = {label: code for code, label in enumerate(labels)}
    codes = np.array([*(place.get(label, -1) for label in renamed), -1], np.int32)
    return Words(codes[column.codes], labels)


def flags(table: Table, name: str) -> np.ndarray:
    """1 or 0, and -1 where empty. A column that only marks its true rows is 0 in the others."""
    cells = table.cells(name)
    if isinstance(cells, np.ndarray) and cells.dtype.kind != "T":
        cells = cells.reshape(table.size)
        if cells.dtype == bool:
            return cells.astype(np.int8)
    column = words(cells)
    meanings = [_FLAGS.get(re.sub(r"[.,]0+$", "", label.lower())) for label in column.labels]
    if None in meanings:
        raise _wrong(table, name, column, meanings.index(None), "is neither true nor false: write 1 or 0")
    return np.array([*meanings, -1 if 0 in meanings else 0], np.int8)[column.codes]


def values(table: Table, name: str, decimal: str | None) -> Cells:
    """Numbers, with NaN where empty, or the words of a column that holds no number."""
    cells = table.cells(name)
    if isinstance(cells, np.ndarray) and cells.dtype.kind != "T":
        return cells
    usual = table.decimal or decimal
    if isinstance(cells, np.ndarray) and (usual or not table.semicolons):
        with suppress(ValueError):
            return _plain_numbers(cells, usual)
    # Not `words`, as 1.000 may be a thousand.
    column = _coded(cells)
    column = Words(column.codes, list(map(tidy, column.labels)))
    texts = [re.sub(r"\s", " ", label).replace("\N{MINUS SIGN}", "-").lower() for label in column.labels]
    if any(text.startswith("[") for text in texts):
        return _lists(table, name, column)
    mark = decimal_mark(texts) or usual
    if mark is None:
        for code, text in enumerate(texts):
            if ("," in text or ("." in text and table.semicolons)) and _NUMBER[","].fullmatch(text):
                problem = "can be read two ways: give the decimal mark, with --decimal . or --decimal ,"
                raise _wrong(table, name, column, code, problem)
    numbers = [_number(text, mark or ".") for text in texts]
    if None not in numbers:
        return np.array([*numbers, math.nan])[column.codes]
    if any(
        number is not None and any(map(str.isdigit, text)) and math.isfinite(number)
        for number, text in zip(numbers, texts, strict=True)
    ):
        problem = "is not a number, as other cells are: correct it, or name the column in --categories"
        raise _wrong(table, name, column, numbers.index(None), problem)
    return _categories(table, name, words(column))


def decimal_mark(texts: Iterable[str]) -> str | None:
    """The mark that most of these texts demand, if any does."""
    votes = 0
    for text in texts:
        votes += bool(_NUMBER["."].fullmatch(text)) - bool(_NUMBER[","].fullmatch(text))
    return "." if votes > 0 else "," if votes < 0 else None


def _plain_numbers(cells: np.ndarray, mark: str | None) -> np.ndarray:
    """All at once, where there is no thousands mark or other oddity; otherwise a ValueError."""
    if mark == ",":
        cells = np.strings.replace(np.strings.replace(cells, ".", "?"), ",", ".")
    if (blank := cells == "").any():
        cells = np.where(blank, "nan", cells)
    return cells.astype(np.float64)


def _number(text: str, mark: str) -> float | None:
    if _NUMBER[mark].fullmatch(text):
        return float(re.sub(rf"[^\de+\-{mark}]", "", text).replace(",", "."))
    if text in _EMPTY or text in _NO_NUMBER:
        return math.nan
    return math.inf if text.lstrip("+-") in ("inf", "infinity") else _TRUTH.get(text)


def _categories(table: Table, name: str, column: Words) -> Words:
    for code, label in enumerate(column.labels):
        if _DATE.match(label):
            problem = "is a time, not a number: name the column in --time, or leave it out of --observation"
            raise _wrong(table, name, column, code, problem)
        if _QUANTITY.fullmatch(label):
            problem = "is not a plain number: remove its unit, or name the column in --categories"
            raise _wrong(table, name, column, code, problem)
    return column


def _lists(table: Table, name: str, column: Words) -> np.ndarray:
    """Cells such as [0.1, 0.2], which is how data frames save a column of arrays."""
    rows = [re.findall(r"[^\s,\[\]]+", label) for label in column.labels]
    width = len(next((rows[code] for code in column.codes if code >= 0 and rows[code]), ()))
    numbers = np.full((len(rows) + 1, width), np.nan)
    for code, row in enumerate(rows):
        parsed = [_number(text.lower(), ".") for text in row]
        if None in parsed or len(row) not in (0, width):
            raise _wrong(
                table, name, column, code, f"is not a list of {width} numbers, as the first is: fix it"
            )
        numbers[code, : len(row)] = parsed
    return numbers[column.codes]


def _wrong(table: Table, name: str, column: Words, code: int, problem: str) -> InputError:
    row = int(np.argmax(column.codes == code))
    return InputError(f"{table.place(row, name)}: {column.labels[code]!r:.60} {problem}.")
