"""Data frames, records and dicts of arrays, and the files that hold such dicts: HDF5 and NPZ."""

import json
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from offbeat.data.formats.table import TEXT, Cells, Table, flatten
from offbeat.errors import InputError, require

HDF5_ERRORS = (OSError, RuntimeError, KeyError, ValueError, TypeError)
"""h5py maps the library's errors to all of these."""


def read_arrays(source: str, arrays: Mapping[Any, Any]) -> Table:
    """Whatever has another length than the actions, such as D4RL's metadata, is no column."""
    flat = flatten({name: _by_key(value) for name, value in arrays.items()})
    sizes = {name: len(value) for name, value in flat.items() if _is_list(value)}
    if not any(sizes.values()):
        raise InputError(f"{source} holds no rows.")
    lengths = list(sizes.values())
    size = sizes.get("actions") or max(lengths, key=lengths.count)
    columns = {name: partial(_cells, source, name, flat[name], size) for name in sizes}
    return Table(source, size, dict(columns), nested=set(flat) - {str(name).strip() for name in arrays})


def read_frame(source: str, frame: Any) -> Table:
    """A data frame of pandas, Polars or Arrow. A named index counts as columns, as does one of dates."""
    index = getattr(frame, "index", None)
    if index is not None and (any(index.names) or index.dtype.kind == "M"):
        names = [name or ("timestamp" if index.dtype.kind == "M" else "index") for name in index.names]
        frame = frame.reset_index(names=names, drop=set(names) <= set(frame.columns))
    names = list(getattr(frame, "column_names", frame.columns))
    table = read_arrays(source, {name: frame[name] for name in names})
    table.repeated = {str(name) for name in names if names.count(name) > 1}
    return table


def read_records(source: str, records: Sequence[Any], lines: Sequence[int]) -> Table:
    """Objects, each a row with its number in `lines`. A key that one lacks is an empty cell."""
    for line, record in zip(lines, records, strict=True):
        if not isinstance(record, Mapping):
            raise InputError(f"{source}, row {line}: {record!r:.40} is not an object with named values.")
    table = read_arrays(source, _transposed(records))
    table.lines = np.array(lines)
    return table


def read_hdf5(path: Path) -> Table:
    h5py = require("h5py", "datasets", "Reading HDF5")
    arrays = {}

    def keep(name: str, item: Any) -> None:
        # An external or virtual array would read from other files that this one names.
        if isinstance(item, h5py.Dataset) and not (item.external or item.is_virtual):
            arrays[name.replace("/", ".")] = item[()]

    try:
        with h5py.File(path, "r") as file:
            file.visititems(keep)
    except HDF5_ERRORS as error:
        raise InputError(f"Cannot read {path} as HDF5 ({error}).") from error
    table = read_arrays(str(path), arrays)
    table.nested = {name for name in arrays if "." in name}
    return table


def read_npz(path: Path) -> Table:
    try:
        with np.load(path, allow_pickle=False) as file:
            arrays = dict(file)
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise InputError(f"Cannot read {path}, which is cut or damaged ({error}): save it again.") from error
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot read {path}: save plain arrays of numbers or text with numpy.savez."
        ) from error
    return read_arrays(str(path), arrays)


def as_cells(values: Any) -> np.ndarray:
    """Numbers and dates as they are, and anything else as text."""
    if isinstance(values, np.ma.MaskedArray):
        if values.dtype.kind in "Mm":
            return np.where(values.mask, np.array("NaT", values.dtype), values.data)
        values = values.astype(np.result_type(values, np.float32) if values.dtype.kind in "biuf" else object)
        values = values.filled(np.nan)
    try:
        array = np.asarray(values)
        if array.dtype == object:
            array = np.array(array.tolist())
    except ValueError:
        array = np.fromiter(values, object)
    if array.dtype.kind in "biufMm":
        return array
    return array.astype(TEXT) if array.dtype.kind == "S" else np.array(list(map(_text, values)), TEXT)


def _cells(source: str, name: str, values: Any, size: int) -> Cells:
    if len(values) != size:
        raise InputError(
            f'{source}: "{name}" has {len(values):,} rows, and the others {size:,}. Give each a row for '
            'every step, with the observations after the steps in "next_observations".'
        )
    return as_cells(values)


def _by_key(value: Any) -> Any:
    """A column of objects as a column for each of their keys."""
    if isinstance(value, Mapping) or not _is_list(value):
        return value
    if not isinstance(next((row for row in value if row is not None), None), Mapping):
        return value
    columns = _transposed([row if isinstance(row, Mapping) else {} for row in value])
    return {name: _by_key(column) for name, column in columns.items()}


def _transposed(rows: Sequence[Mapping[Any, Any]]) -> dict[Any, list[Any]]:
    names = dict.fromkeys(chain.from_iterable(rows))
    return {name: [row.get(name) for row in rows] for name in names}


def _is_list(value: Any) -> bool:
    return (
        hasattr(value, "__len__")
        and getattr(value, "shape", None) != ()
        and not isinstance(value, str | bytes)
    )


def _text(value: Any) -> str:
    if _is_list(value):
        return json.dumps(value, default=lambda part: part.tolist() if hasattr(part, "tolist") else str(part))
    return "" if value is None else str(value)
