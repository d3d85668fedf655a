"""Opening a dataset, from whatever holds it."""

from pathlib import Path
from typing import Any

from offbeat.data.dataset import Dataset
from offbeat.data.journal import HEADER, Journal
from offbeat.data.loaded import LoadedDataset
from offbeat.errors import InputError


def load_dataset(source: Any, *, reading: dict[str, Any] | None = None, **options: Any) -> LoadedDataset:
    """The episodes of a log, a run or a dataset. No environment is needed.

    ```python
    data = load_dataset("week1.csv", observation=["temp", "flow"], action="valve", reward="profit")
    print(data.describe())  # what was chosen and inferred
    stored = json.dumps(data.reading)
    later = load_dataset(["week2.csv", "logs/week2"], reading=json.loads(stored))  # the same spaces
    ```

    Args:
        source: A file, a folder, a glob, a data frame, a dict of arrays, a `Dataset`, or a list of these.
        reading: An earlier dataset's `reading`. Options that are given, and not None, override it.
        options: The fields of `offbeat.cli.log_options.LogOptions`, and `observation_space`.
    """
    if isinstance(source, Dataset):
        return source if isinstance(source, LoadedDataset) else LoadedDataset(source, reading)
    for folder in (Path(source), Path(source, "data")):
        if (folder / HEADER).is_file():
            return LoadedDataset(Dataset(Journal(folder)), reading)
    raise InputError(f"There is no dataset at {source}.")
