"""Parquet, through DuckDB. A connection can reach only the files that it is given, and loads no extension."""

import glob
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from offbeat.data.formats.arrays import as_cells
from offbeat.data.formats.table import Cells, Table, Words
from offbeat.errors import InputError

_LISTS = ("list", "array")


Connection = duckdb.DuckDBPyConnection


def connect(*paths: Path) -> Connection:
    allowed = [name for path in paths for name in (str(path.resolve()), _literal(path))]
    sealed = {"autoinstall_known_extensions": False, "autoload_known_extensions": False, "temp_directory": ""}
    connection = duckdb.connect(config={**sealed})
    connection.execute("SET allowed_paths = ?", [allowed])
    connection.execute("SET enable_external_file_cache = false")
    connection.execute("SET enable_external_access = false; SET enable_progress_bar = false")
    return connection


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def read_parquet(connection: Connection, path: Path) -> Table:
    with _as_log(connection, path):
        log = connection.view("log")
        parts = [
            part
            for name, kind in zip(log.columns, log.types, strict=True)
            for part in _parts(name.strip(), quoted(name), kind)
        ]
        size, outer = len(log), set(map(str.strip, log.columns))
    if not size:
        raise InputError(f"{path} holds no rows.")
    columns = {name: partial(_column, connection, path, f"log.{sql}", kind) for name, sql, kind in parts}
    return Table(str(path), size, dict(columns), lines=1, nested=set(columns) - outer)


def _literal(path: Path) -> str:
    return glob.escape(str(path.resolve()))


@contextmanager
def _as_log(connection: Connection, path: Path) -> Iterator[None]:
    """The file as the view `log`."""
    try:
        connection.read_parquet(_literal(path), hive_partitioning=False).create_view("log", replace=True)
        yield
    except duckdb.Error as error:
        raise InputError(f"Cannot read {path} as Parquet ({str(error).splitlines()[0]}).") from error


def _parts(name: str, sql: str, kind: Any) -> Iterator[tuple[str, str, Any]]:
    if kind.id == "struct":
        for key, child in kind.children:
            yield from _parts(f"{name}.{key}", f"{sql}.{quoted(key)}", child)
    else:
        yield name, sql, kind


def _column(connection: Connection, path: Path, sql: str, kind: Any) -> Cells:
    with _as_log(connection, path):

        def fetch(expression: str) -> Any:
            return connection.sql(f"SELECT {expression} AS cells FROM log").fetchnumpy()["cells"]

        if kind.id in _LISTS:
            shape: list[int] = []
            while kind.id in _LISTS:
                lengths = np.unique(np.ma.filled(fetch(f"len({sql})"), -1))
                if len(lengths) > 1 or lengths[0] < 1:
                    return as_cells(fetch(f"{sql}::VARCHAR"))
                shape.append(int(lengths[0]))
                kind = kind.children[0][1]
                sql = f"flatten({sql})" if kind.id in _LISTS else sql
            shape[1:] = [whole // part for part, whole in pairwise(shape)]
            return np.reshape(as_cells(fetch(f"unnest({sql})")), (-1, *shape))
        if kind.id in ("varchar", "enum", "uuid", "time", "blob"):
            distinct = f"SELECT DISTINCT coalesce({sql}::VARCHAR, '') FROM log"
            connection.execute(f"CREATE OR REPLACE TYPE word AS ENUM ({distinct})")
            labels = connection.execute("SELECT enum_range(NULL::word)").fetchall()[0][0]
            return Words(fetch(f"enum_code(coalesce({sql}::VARCHAR, '')::word)"), labels)
        return as_cells(fetch(sql))
