"""A dataset as another program's file."""

import csv
import io
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from offbeat.data.dataset import Dataset
from offbeat.data.formats.cells import escape
from offbeat.data.formats.files import SIDECAR
from offbeat.data.formats.minari import write_minari
from offbeat.data.formats.table import plain
from offbeat.data.steps import TERMINATED, TRUNCATED, UNSEEN
from offbeat.errors import InputError, unknown
from offbeat.folder import write_json, writing

MOST_COLUMNS = 8000
"""Twice this, for the observation before and after a step, is what a spreadsheet holds."""
_FIXED = ("episode", "step", "reward", "terminated", "truncated")

Columns = dict[str, np.ndarray]


def export(data: Dataset, to: str, path: Path, own: dict[str, Any]) -> None:
    """`own` is the reading that gave `data`, whose column names are kept."""
    writers: dict[str, Callable[[Columns, Path], None]] = {"parquet": _write_parquet, "csv": _write_csv}
    if to not in (*writers, "minari"):
        raise unknown("format", to, (*writers, "minari"))
    path = path.expanduser().absolute()
    if path.exists() and not (to == "minari" and path.is_dir() and not any(path.iterdir())):
        raise InputError(f"{path} exists: choose a new name.")
    if to in writers and path.suffix.lower() != f".{to}":
        raise InputError(f"{path} does not end in .{to}, by which its format is known: rename it.")
    if not data.num_steps:
        raise InputError("The dataset holds no steps to export.")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as scratch:
            partial = Path(scratch, path.name)
            if to == "minari":
                write_minari(data, partial)
                if path.exists():
                    path.rmdir()
            else:
                columns, reading = _columns(data, own)
                writers[to](columns, partial)
                write_json(path.with_name(path.name + SIDECAR), reading)
            partial.replace(path)


def _columns(data: Dataset, own: dict[str, Any]) -> tuple[Columns, dict[str, Any]]:
    """A row for each step, and the reading that gives the dataset back."""
    steps, rows, spaces = data.steps, data.rows, data.spaces
    if sum(column[0].size for column in steps.observation) > MOST_COLUMNS:
        raise InputError("These observations are too large for a column each: export to minari.")
    flags = steps.flags[rows]
    before: Columns = {}
    after: Columns = {}
    for leaf, column in zip(spaces.observation.leaves, steps.observation, strict=True):
        name = ".".join(map(str, ("observation", *leaf.path)))
        before |= _spread(name, column[steps.previous[rows]])
        following = column[rows]
        if (unseen := flags & UNSEEN > 0).any():
            words = following.dtype.kind == "U"
            following = following if words else following.astype(np.result_type(following, np.float32))
            following[unseen] = "" if words else np.nan
        after |= _spread(name, following)
    actions = _spread("action", steps.action[rows])
    if len(spaces.observation.leaves) == 1:
        before = _renamed(before, own.get("observation"), [*_FIXED, *actions])
    after = dict(zip((f"next_{name}" for name in before), after.values(), strict=True))
    actions = _renamed(actions, own.get("action"), [*_FIXED, *before, *after])
    columns = {
        "episode": np.repeat(np.arange(len(data.ids)), data.lengths),
        "step": data.step_numbers,
        **before,
        **actions,
        "reward": steps.reward[rows],
        "terminated": flags & TERMINATED > 0,
        "truncated": flags & TRUNCATED > 0,
        **after,
    }
    reading = {name: name for name in _FIXED} | {"time": "", "unit": "", "done": ""}
    lists = {"observation": list(before), "action": list(actions), "next_observation": list(after)}
    return columns, reading | lists | {"decimal": ".", "spaces": spaces.to_json()}


def _spread(name: str, values: np.ndarray) -> Columns:
    if values.ndim == 1:
        return {name: values}
    return {f"{name}_{index}": part for index, part in enumerate(values.reshape(len(values), -1).T)}


def _renamed(columns: Columns, own: list[str] | None, taken: list[str]) -> Columns:
    """The columns under the names that they had in the user's log, where those are free."""
    free = {plain(name) for name in own or () if not plain(name).startswith("next")} - set(map(plain, taken))
    fits = own and len(free) == len(own) == len(columns)
    return dict(zip(own, columns.values(), strict=True)) if own and fits else columns


def _write_csv(columns: Columns, path: Path) -> None:
    labels = [label for values in columns.values() if values.dtype.kind == "U" for label in np.unique(values)]
    header = io.StringIO()
    # A spreadsheet knows UTF-8 by its byte-order mark.
    header.write("" if "".join([*columns, *labels]).isascii() else "\ufeff")
    # Where the list separator is a semicolon, a spreadsheet would split unquoted text at one.
    quote = bool(labels) or ";" in "".join(columns)
    csv.writer(header, quoting=csv.QUOTE_ALL if quote else csv.QUOTE_MINIMAL).writerow(map(escape, columns))
    # The header is ours, as DuckDB would rename columns whose names differ only in case.
    options = (
        "FORMAT csv, HEADER false, PREFIX $header, SUFFIX $end, NEW_LINE $end" + ", FORCE_QUOTE *" * quote
    )
    numbered = {str(at): values for at, values in enumerate(columns.values())}
    _copy(numbered, path, escape, options, header=header.getvalue(), end="\r\n")


def _write_parquet(columns: Columns, path: Path) -> None:
    if len(set(map(str.lower, columns))) < len(columns):
        raise InputError(
            "DuckDB would rename columns whose names differ only in case: export to csv or minari."
        )
    _copy(columns, path, str, "FORMAT parquet")


def _copy(
    columns: Columns, path: Path, written: Callable[[str], str], options: str, **parameters: Any
) -> None:
    """DuckDB's `COPY`, with each label as `written` gives it."""
    import duckdb

    from offbeat.data.formats.parquet import connect, quoted

    arrays, selected = {}, []
    for index, (name, values) in enumerate(columns.items()):
        sql = key = f"c{index}"
        if values.dtype.kind == "U":
            labels, values = np.unique(values, return_inverse=True)
            parameters[key], sql = list(map(written, labels.tolist())), f"nullif((${key})[{key} + 1], '')"
        arrays[key] = np.ascontiguousarray(values, np.float32 if values.dtype == np.float16 else None)
        selected.append(f"{sql} AS {quoted(name)}")
    with connect(path) as connection:
        connection.register("steps", arrays)
        query = f"COPY (SELECT {', '.join(selected)} FROM steps) TO $path ({options}, USE_TMP_FILE false)"
        try:
            connection.execute(query, {"path": str(path.resolve()), **parameters})
        except duckdb.IOException as error:
            raise OSError(error) from error
