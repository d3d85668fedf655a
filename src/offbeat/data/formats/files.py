"""Finding the files that a source names, and the reader for each."""

import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path

from offbeat.data.formats import arrays, excel, minari, text
from offbeat.data.formats.table import Table, natural
from offbeat.data.journal import FLAGS, HEADER, NOTES
from offbeat.errors import InputError

SIDECAR = ".offbeat.json"
"""Added to an exported table's name, for the file that holds its spaces."""

_FORMATS = {
    **dict.fromkeys((".csv", ".tsv", ".tab"), "csv"),
    **dict.fromkeys((".jsonl", ".ndjson"), "json"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "workbook"),
    **dict.fromkeys((".hdf5", ".h5"), "hdf5"),
    ".npz": "npz",
}
_BY_NAME_ONLY = {".json": "json", ".txt": "csv", ".log": "csv", ".dat": "csv", "": "csv"}
"""In a folder, these are more often notes than logs."""


def paths(source: str | Path) -> list[Path]:
    """The log files, journals and Minari folders at a path, under a glob, or with a Minari id."""
    path = Path(source).expanduser()
    if not path.exists() and re.fullmatch(r"\w[-\w/]*-v\d+", str(source)):
        path = Path(os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets"), source).expanduser()
    # A name such as run[1].csv is a file before it is a pattern.
    matches = [path] if path.exists() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
    found = [inside for match in matches if not match.name.endswith(SIDECAR) for inside in _walk(match)]
    if not found:
        what = "no log, run or dataset in" if path.exists() else "no dataset at"
        raise InputError(f"There is {what} {source}.")
    return sorted(found, key=lambda path: natural(str(path)))


def read_tables(paths: list[Path], encoding: str | None, sheet: str | None) -> Iterator[Table]:
    connection = None
    for path in paths:
        match (_FORMATS | _BY_NAME_ONLY).get(_suffix(path)):
            case "csv":
                yield text.read_csv(path, encoding)
            case "json":
                yield text.read_json_lines(path, encoding)
            case "workbook":
                yield excel.read_workbook(path, sheet)
            case "hdf5":
                yield arrays.read_hdf5(path)
            case "npz":
                yield arrays.read_npz(path)
            case "parquet":
                from offbeat.data.formats import parquet

                connection = connection or parquet.connect(*paths)
                yield parquet.read_parquet(connection, path)
            case _:
                raise InputError(
                    f"{path} is in no format that offbeat reads: use one of {' '.join(_FORMATS)}."
                )


def _walk(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    for folder in (path, path / "data"):
        if is_journal(folder) or _is_minari(folder):
            yield folder
            return
    for child in path.iterdir():
        # A journal that is being created may get its episodes' file, which is no log, as we look.
        hidden = child.name.startswith((".", "~$", "__")) or (path / FLAGS).exists()
        if not hidden and (child.is_dir() or _suffix(child) in _FORMATS):
            yield from _walk(child)


def is_journal(folder: Path) -> bool:
    """Also one that has lost its header, so that this is reported and its steps are not passed over."""
    return (folder / HEADER).is_file() or ((folder / NOTES).is_file() and (folder / FLAGS).is_file())


def _is_minari(folder: Path) -> bool:
    stored = (folder / "main_data.hdf5").exists() or (folder / "0").is_dir()
    return stored and (folder / minari.METADATA).is_file()


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix
