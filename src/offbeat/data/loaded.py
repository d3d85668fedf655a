"""A dataset that remembers how it was read."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from offbeat.data.dataset import Dataset
from offbeat.data.formats.export import export
from offbeat.data.inspection import inspect
from offbeat.spaces import one_line


class LoadedDataset(Dataset):
    """What `load_dataset` returns. `print(data)` shows how it was read.

    Each episode's notes hold `source`, the file or folder that it came from. Those of a log also hold its
    first `row`, and, where the log has them, its `name`, its `unit` and its `start`: a number, which for
    dates is seconds since 1970, with the `date` beside it as text.
    """

    reading: dict[str, Any]
    """All that was chosen or inferred, as plain JSON. `load_dataset(next_week, reading=data.reading)` reads
    another file the same way, into the same spaces."""
    account: list[tuple[str, str]]
    """The same for people: a label and a sentence each."""
    notices: list[str]
    """What was cut, held or dropped on the way."""

    def __init__(
        self,
        data: Dataset,
        reading: dict[str, Any] | None = None,
        account: Sequence[tuple[str, str]] = (),
        notices: Sequence[str] = (),
    ) -> None:
        vars(self).update(vars(data))
        self.reading = (reading or {}) | {"spaces": data.spaces.to_json()}
        spaces = {"Observation": data.spaces.observation.space, "Action": data.spaces.action.space}
        self.account = list(account) or [(label, one_line(space)) for label, space in spaces.items()]
        self.notices = list(notices)

    def describe(self) -> str:
        """How it was read, a line for each choice and each notice."""
        lines = [*self.account, *(("Note", notice) for notice in self.notices)]
        return "\n".join(f"{label:<13}{text}" for label, text in lines)

    def inspect(self) -> dict[str, Any]:
        """Sizes, returns, the coverage of the actions and suspicious episode ends, as plain JSON."""
        return inspect(self, self.reading.get("action", []))

    def export(self, to: str, path: str | Path) -> None:
        """Write a new file or folder as `minari`, `parquet` or `csv`, which `load_dataset` reads back."""
        export(self, to, Path(path), self.reading)

    def __str__(self) -> str:
        return f"{self!r}\n{self.describe()}"
