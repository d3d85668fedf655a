"""Parquet, through DuckDB. A connection can reach only the files that it is given, and loads no extension."""

import glob
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from offbeat.data.formats.arrays import as_cells
from offbeat.data.formats.table import Cells, Table, Words
from offbeat.errors import InputError

_LISTS = ("list", "array")
_LIST_CELLS = 2**22
"""Lists are fetched this many numbers at a time, as DuckDB holds a result twice."""


Connection = duckdb.DuckDBPyConnection


def connect(*paths: Path) -> Connection:
    allowed = [name for path in paths for name in (str(path.resolve()), _literal(path))]
    sealed: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "temp_directory": "",
    }
    connection = duckdb.connect(config=sealed)
    connection.execute("SET allowed_paths = ?", [allowed])
    connection.execute("SET enable_external_file_cache = false; SET parquet_metadata_cache = true")
    connection.execute("SET enable_external_access = false; SET enable_progress_bar = false")
    return connection


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def read_parquet(connection: Connection, path: Path) -> Table:
    source = f"read_parquet({duckdb.ConstantExpression(_literal(path))}, hive_partitioning = false) AS log"
    with _reading(path):
        log = connection.sql(f"FROM {source}")
        schema = connection.execute("SELECT name FROM parquet_schema(?)", [_literal(path)]).fetchall()
        # DuckDB ignores case, and so calls the second of "t" and "T" "T_1".
        names = [(name if (name,) in schema else re.sub(r"_\d+$", "", name)).strip() for name in log.columns]
        parts = [part for at, name in enumerate(names) for part in _parts(name, f"c{at}", log.types[at])]
        size = len(log)
    if not size:
        raise InputError(f"{path} holds no rows.")
    # By position, as a column of the file could hide DuckDB's own `file_row_number`.
    source += f"({', '.join(f'c{at}' for at in range(len(names)))})"
    columns = {name: partial(_column, connection, path, source, size, sql, kind) for name, sql, kind in parts}
    table = Table(str(path), size, dict(columns), lines=1, nested=set(columns) - set(names))
    table.repeated = {name for name in names if names.count(name) > 1}
    return table


def _literal(path: Path) -> str:
    return glob.escape(str(path.resolve()))


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        raise InputError(f"Cannot read {path} as Parquet ({str(error).splitlines()[0]}).") from error


def _parts(name: str, sql: str, kind: Any) -> Iterator[tuple[str, str, Any]]:
    if kind.id == "struct":
        for key, child in kind.children:
            yield from _parts(f"{name}.{key}", f"{sql}.{quoted(key)}", child)
    else:
        yield name, sql, kind


def _column(connection: Connection, path: Path, source: str, size: int, sql: str, kind: Any) -> Cells:
    with _reading(path):
        if kind.id in _LISTS:
            return _lists(connection, source, size, sql, kind)
        if kind.id in ("varchar", "enum", "uuid", "time", "blob"):
            text = f"coalesce({sql}::VARCHAR, '')"
            connection.execute(f"CREATE OR REPLACE TYPE word AS ENUM (SELECT DISTINCT {text} FROM {source})")
            labels = connection.execute("SELECT enum_range(NULL::word)").fetchall()[0][0]
            return Words(_fetch(connection, f"enum_code({text}::word)", source), labels)
        return _fetch(connection, sql, source)


@lru_cache(4)
def _lengths(connection: Connection, source: str, sql: str) -> tuple[int, int]:
    """The least and the greatest. Cached, as a long column is fetched twice and this takes as long."""
    length = f"coalesce(len({sql}), 0)"
    return connection.sql(f"SELECT min({length}), max({length}) FROM {source}").fetchall()[0]


def _lists(connection: Connection, source: str, size: int, sql: str, kind: Any) -> np.ndarray:
    """An array with a row for each list; or, where they differ in length, their text."""
    totals = [1]
    while kind.id in _LISTS:
        least, most = _lengths(connection, source, sql)
        if not 0 < least == most:
            return _fetch(connection, f"{sql}::VARCHAR", source)
        totals.append(most)
        kind = kind.children[0][1]
        sql = f"flatten({sql})" if kind.id in _LISTS else sql
    shape, rows = [whole // part for part, whole in pairwise(totals)], max(1, _LIST_CELLS // totals[-1])
    for at in range(0, size, rows):
        some = f"{source} WHERE file_row_number BETWEEN {at} AND {at + rows - 1}"
        part = _fetch(connection, f"unnest({sql})", some).reshape(-1, *shape)
        if not at:
            cells = np.empty((size, *shape), part.dtype)
        cells = cells.astype(np.result_type(cells, part), copy=False)
        cells[at : at + rows] = part
    return cells


def _fetch(connection: Connection, expression: str, source: str) -> np.ndarray:
    return as_cells(connection.sql(f"SELECT {expression} AS cells FROM {source}").fetchnumpy()["cells"])
