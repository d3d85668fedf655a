"""Opening a dataset, from whatever holds it."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from offbeat.data.dataset import Dataset
from offbeat.data.formats import arrays, files
from offbeat.data.formats.minari import read_minari
from offbeat.data.formats.table import Table, find
from offbeat.data.journal import Journal
from offbeat.data.loaded import LoadedDataset
from offbeat.data.logs.options import Options
from offbeat.data.logs.read import read_log
from offbeat.data.logs.roles import family
from offbeat.data.steps import Steps
from offbeat.errors import InputError
from offbeat.folder import read_json


def load_dataset(source: Any, *, reading: dict[str, Any] | None = None, **options: Any) -> LoadedDataset:
    """The episodes of a log, a run or a dataset. No environment is needed.

    ```python
    data = load_dataset("week1.csv", observation=["temp", "flow"], action="valve", reward="profit")
    print(data.describe())  # what was chosen and inferred
    stored = json.dumps(data.reading)
    later = load_dataset(["week2.csv", "logs/week2"], reading=json.loads(stored))  # the same spaces
    ```

    Args:
        source: A file, a folder, a glob, a data frame, a dict of arrays, a dataset, or a list of these.
        reading: An earlier dataset's `reading`. Options that are given, and not None, override it.
        options: How to read a log; columns with usual names need none, and "" says there is no such column.
            `observation`, `action`, `next_observation`: columns, in order. A * stands for any text.
            `reward`: a column, or a formula such as `"-abs(next.temp - 21) - 0.1 * power"`.
            `episode`, `step`, `time`, `unit`: the columns that group and order the rows.
            `episode_length`, `gap`: cut a series into windows, and at intervals longer than this.
            `history`: give the policy this many latest rows.
            `terminated`, `truncated`, `done`: the end flags. `done_means` or `time_limit` explains the last.
            `missing`: at an empty cell, `"error"`, `"cut"` the episode, or `"hold"` the last value.
            `observation_space`, `action_space`: Gymnasium spaces; for actions also `"0..100"` or labels.
            `categories`: columns to read as categories, whatever they look like.
            `date_format`, `decimal`, `encoding`, `sheet`: for a file that leaves them open.
    """
    reading = reading or {}
    chosen = Options.of(reading, options)
    # A file that is named twice is read once.
    sources = {one.resolve() if isinstance(one, Path) else id(one): one for one in _sources(source)}
    if not sources:
        raise InputError("The list of sources is empty.")
    paths = [one for one in sources.values() if isinstance(one, Path) and not one.is_dir()]
    tables = dict(zip(paths, files.read_tables(paths, chosen.encoding, chosen.sheet), strict=True))
    opened = [
        tables.get(one) or _open_folder(one) if isinstance(one, Path) else _open(one)
        for one in sources.values()
    ]
    recorded = [one for one in opened if isinstance(one, Dataset)]
    spaces = chosen.spaces or (recorded[0].spaces if recorded else None)
    logs = []
    for group, stored in _groups([one for one in opened if isinstance(one, Table)], reading):
        given = options if stored is reading or not reading else {}
        logs.append(read_log(group, Options.of(stored | ({"spaces": spaces} if spaces else {}), given)))
        spaces = logs[0].spaces
    for data in recorded:
        name = data.notes[0].get("source", "The dataset") if data.notes else "The dataset"
        data.spaces.check_fits(spaces or data.spaces, name, "the other data")
    parts = [*logs, *recorded]
    loaded = [part for part in parts if isinstance(part, LoadedDataset)]
    notices = [notice for part in loaded for notice in part.notices]
    if not logs and (unused := [name for name, value in options.items() if value is not None]):
        notices.append(f"Not used, as this data has its own episodes and spaces: {', '.join(unused)}.")
    own, account = (loaded[0].reading, loaded[0].account) if loaded else ({}, [])
    whole = parts[0] if len(parts) == 1 else _joined(parts)
    return LoadedDataset(whole, reading | own if logs else own | reading, account, notices)


def _sources(source: Any) -> Iterator[Any]:
    if isinstance(source, str | os.PathLike):
        yield from files.paths(os.fspath(source))
    elif isinstance(source, list | tuple) and not (source and all(map(_is_record, source))):
        for one in source:
            yield from _sources(one)
    else:
        yield source


def _is_record(source: Any) -> bool:
    """Whether this is one row, whose reward is a number, and not a dict of whole columns."""
    return isinstance(source, Mapping) and any(isinstance(value, int | float) for value in source.values())


def _open_folder(folder: Path) -> Dataset:
    if not files.is_journal(folder):
        return read_minari(folder)
    journal = Journal(folder)
    journal.notes = [{"source": str(folder)} | notes for notes in journal.notes]
    return Dataset(journal)


def _open(source: Any) -> Table | Dataset:
    if isinstance(source, Dataset):
        return source
    if isinstance(source, list | tuple):
        return arrays.read_records("The list of records", source, range(len(source)))
    if isinstance(source, Mapping):
        return arrays.read_arrays("The dict of arrays", source)
    if hasattr(source, "columns"):
        return arrays.read_frame("The data frame", source)
    if hasattr(source, "episode_indices"):
        return read_minari(source)
    raise InputError(
        f"Cannot read a {type(source).__name__}: give a path, a data frame, or a dict of arrays with keys "
        "such as observations, actions, rewards and terminals."
    )


def _groups(tables: list[Table], reading: dict[str, Any]) -> list[tuple[list[Table], dict[str, Any]]]:
    """The tables that are read alike, each with what is known of how."""
    alike, usual, exported = [], [], []
    for table in tables:
        names = list(table.columns)
        if (sidecar := Path(table.source + files.SIDECAR)).is_file():
            exported.append(([table], read_json(sidecar)))
        elif (
            "observation" in reading
            and not find(reading["observation"][0], names)
            and family("observation", names)
        ):
            # What a service logs under the usual names joins the history that has the plant's own.
            usual.append(table)
        else:
            alike.append(table)
    kept: dict[str, Any] = {
        name: reading[name] for name in ("missing", "episode_length", "encoding") if name in reading
    }
    groups = [(alike, reading), (usual, kept), *exported]
    return [group for group in groups if group[0]]


def _joined(parts: list[Dataset]) -> Dataset:
    table = Steps(parts[0].spaces)
    table.reserve(sum(part.num_steps + len(part.ids) for part in parts))
    for part in parts:
        if part.num_steps:
            part.copy_to(table)
    return Dataset(table)
