"""The table of steps on disk: a memory-mapped file for each column, and a line of JSON for each note.

Disk space is claimed before a step is taken, so a full disk stops a run between steps and never loses one.
"""

import math
from pathlib import Path
from typing import Any

import numpy as np

from offbeat.data.steps import RESET, Steps
from offbeat.folder import DamagedFileError, append_line, read_json, read_lines, write_json, writing
from offbeat.spaces import Spaces

HEADER = "dataset.json"
_ZEROS = memoryview(bytes(2**20))


class Journal(Steps):
    """Given `spaces`, creates or continues the journal in `folder`; without them, opens it to read."""

    def __init__(self, folder: Path, spaces: Spaces | None = None) -> None:
        self.folder, self.writable = folder, spaces is not None
        self._maps: list[np.memmap] = []
        super().__init__(spaces or Spaces.from_json(read_json(folder / HEADER)["spaces"]))
        if not (folder / HEADER).exists():
            self._grow(1)
            write_json(folder / HEADER, {"spaces": self.spaces.to_json()})
        self._load()

    def note(self, episode: int, **facts: Any) -> None:
        append_line(self.folder / "episodes.jsonl", {"episode": episode, **facts})
        super().note(episode, **facts)

    def flush(self) -> None:
        """Push the rows to the disk. A killed process needs no flush; a power cut does."""
        with writing(self.folder):
            for mapped in self._maps:
                mapped.flush()

    def rewind(self, rows: int) -> None:
        """Forget every row from `rows` on."""
        self.flags[rows : self.size][::-1] = 0
        self._load()

    def _load(self) -> None:
        try:
            flags = np.fromfile(self._path("flags"), np.uint8)
            self.size = len(flags) if flags.all() else int(flags.argmin())
            self._map(min(self._rows_on_disk(name) for name in self.layout()))
        except (OSError, ValueError) as error:
            raise DamagedFileError(self.folder, error) from error
        if self.size >= len(self.flags):
            raise DamagedFileError(self.folder, "a column is shorter than the steps it should hold")
        self.link()
        notes: dict[int, dict[str, Any]] = {}
        for line in read_lines(self.folder / "episodes.jsonl"):
            # A note with a purpose opens an episode, and replaces one whose first row was never written.
            episode = line.pop("episode")
            notes[episode] = line if "purpose" in line else notes.get(episode, {}) | line
        episodes = range(np.count_nonzero(flags[: self.size] & RESET))
        if not all("purpose" in notes.get(episode, ()) for episode in episodes):
            raise DamagedFileError(self.folder / "episodes.jsonl", "an episode is missing")
        self.notes = [notes[episode] for episode in episodes]

    def _grow(self, rows: int) -> None:
        with writing(self.folder):
            self.folder.mkdir(parents=True, exist_ok=True)
            for name in self.layout():
                # Real zeros, not a sparse file: writing to a hole in a mapping crashes when the disk is full.
                with self._path(name).open("ab") as file:
                    while (missing := rows * self._row_bytes(name) - file.tell()) > 0:
                        file.write(_ZEROS[:missing])
        self._map(rows)

    def _map(self, rows: int) -> None:
        self._maps = [
            np.memmap(self._path(name), dtype, "r+" if self.writable else "r", shape=(rows, *shape))
            for name, (shape, dtype) in self.layout().items()
        ]
        # Plain views, because indexing a memmap is several times slower.
        self.attach(dict(zip(self.layout(), map(np.asarray, self._maps), strict=True)))

    def _path(self, name: str) -> Path:
        return self.folder / f"{name}.bin"

    def _row_bytes(self, name: str) -> int:
        shape, dtype = self.layout()[name]
        return math.prod(shape) * dtype.itemsize

    def _rows_on_disk(self, name: str) -> int:
        return self._path(name).stat().st_size // self._row_bytes(name)
