"""Workbooks: Excel's and OpenDocument's."""

from datetime import timedelta
from pathlib import Path
from typing import Any

from offbeat.data.formats.grid import read_grid
from offbeat.data.formats.table import Table, find
from offbeat.errors import InputError, require, unknown


def read_workbook(path: Path, sheet: str | None) -> Table:
    calamine = require("python_calamine", "datasets", "Reading a workbook")
    try:
        with calamine.CalamineWorkbook.from_path(path) as book:
            sheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names
            }
    except (calamine.CalamineError, OSError) as error:
        raise InputError(f"Cannot read {path} as a workbook ({error}): save it again, or as CSV.") from error
    tables = [name for name, cells in sheets.items() if cells.height > 1 and cells.width > 2]
    if sheet is None and len(tables) > 1:
        raise InputError(f"{path} has several sheets ({', '.join(tables)}): choose one with --sheet.")
    name = (tables or list(sheets))[0] if sheet is None else find(sheet, sheets)
    if name is None:
        raise InputError(f"{path}: {unknown('sheet', str(sheet), sheets)}")
    rows = enumerate(sheets[name].to_python(skip_empty_area=False), 1)
    return read_grid(str(path), ((line, list(map(_text, cells))) for line, cells in rows))


def _text(cell: Any) -> str:
    if isinstance(cell, timedelta):
        cell = cell.total_seconds()
    text = str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
    # A fourth decimal keeps 1.234 from being taken for a number with a thousands mark.
    return text + "0" if isinstance(cell, float) and text[-4:-3] == "." and "e" not in text else text
