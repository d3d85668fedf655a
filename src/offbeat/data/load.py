"""Opening a dataset."""

from pathlib import Path

from offbeat.data.dataset import Dataset
from offbeat.data.journal import HEADER, Journal
from offbeat.errors import InputError


def load_dataset(source: str | Path) -> Dataset:
    """The episodes of a run, or of a dataset that `Dataset.save` wrote."""
    for folder in (Path(source), Path(source, "data")):
        if (folder / HEADER).is_file():
            return Dataset(Journal(folder))
    raise InputError(f"There is no dataset at {source}.")
