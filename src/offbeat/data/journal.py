"""The table of steps on disk: a memory-mapped file for each column, and a line of JSON for each note.

Disk space is claimed before a step is taken, so a full disk stops a run between steps and never loses one.
"""

import os
import shutil
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from offbeat.data.steps import CALLED, RESET, Steps
from offbeat.errors import InputError
from offbeat.folder import (
    DamagedFileError,
    append_line,
    read_json,
    read_lines,
    write_bytes,
    write_json,
    writing,
)
from offbeat.spaces import Spaces

HEADER, NOTES, SEAL, FLAGS = "dataset.json", "episodes.jsonl", "seal.json", "flags.bin"
_ZEROS = memoryview(bytes(2**20))
_IMAGE_STRIDE = 64
"""One picture in this many is summed, or opening a journal would read gigabytes."""


@dataclass(frozen=True)
class _Seal:
    """What is known to have reached the disk."""

    rows: int = 0
    columns: dict[str, int] = field(default_factory=dict)
    """The CRC-32 of each column's first `rows`."""
    note_bytes: int = 0
    notes: int = 0
    """The CRC-32 of those bytes."""

    @classmethod
    def read(cls, folder: Path) -> _Seal:
        return cls(**read_json(folder / SEAL).get("sealed", {})) if (folder / SEAL).exists() else cls()


class Journal(Steps):
    """Given `spaces`, creates or continues the journal in `folder`; without them, opens it to read."""

    def __init__(self, folder: Path, spaces: Spaces | None = None) -> None:
        self.folder, self.writable = folder, spaces is not None
        self._maps: list[np.memmap] = []
        super().__init__(spaces or Spaces.from_json(read_json(folder / HEADER)["spaces"]))
        if not (folder / HEADER).exists():
            with writing(folder):
                folder.mkdir(parents=True, exist_ok=True)
            self._claim(1)
            self._write_header()
        elif self.writable:
            read_json(folder / HEADER)  # no step should be paid for that no reader will open
        self._load()

    def note_each(self, first: int, facts: Sequence[dict[str, Any]]) -> None:
        append_line(self.folder / NOTES, *({"episode": at, **new} for at, new in enumerate(facts, first)))
        super().note_each(first, facts)

    def flush(self) -> None:
        """Push the rows to the disk and seal them, so that they must not change any more.

        A killed process needs no flush; a power cut does.
        """
        if (seal := self._extended(self._seal, self.size)) == self._seal and self.size:
            return
        with writing(self.folder):
            for mapped in self._maps:
                mapped.flush()
            with (self.folder / NOTES).open("ab") as file:
                os.fsync(file.fileno())
        self._write_seal(seal)

    def rewind(self, rows: int) -> None:
        """Forget every row from `rows` on."""
        if rows > self.size:
            raise DamagedFileError(self.folder, f"it has {self.size:,} of its {rows:,} rows")
        if rows < self._seal.rows:
            self._write_seal(self._extended(_Seal(), rows))
        if rows < self.size:
            # One by one from the end, which a slice does not promise, so that a kill leaves no gap.
            self.flags.put(np.arange(rows, self.size)[::-1], 0)
            self._load()

    @contextmanager
    def closed_to_readers(self) -> Iterator[None]:
        """For a copy that must not pass for whole if it is interrupted."""
        (self.folder / HEADER).unlink()
        yield
        self.flush()
        self._write_header()

    def _write_header(self) -> None:
        write_json(self.folder / HEADER, {"spaces": self.spaces.to_json()})

    def _write_seal(self, seal: _Seal) -> None:
        write_json(self.folder / SEAL, {"sealed": asdict(seal)})
        self._seal = seal

    def _extended(self, seal: _Seal, rows: int, note_bytes: int = -1) -> _Seal:
        """`seal`, carried on to this many rows and over this many more bytes of notes, or all."""
        columns = {}
        for at, (name, column) in enumerate(self.columns.items()):
            stride = _IMAGE_STRIDE if at < len(self.spaces.observation.images) else 1
            new = np.ascontiguousarray(column[seal.rows + -seal.rows % stride : rows : stride])
            columns[name] = zlib.crc32(new.view(np.uint8).data, seal.columns.get(name, 0))
        text = b""
        if (self.folder / NOTES).exists():
            with (self.folder / NOTES).open("rb") as file:
                file.seek(seal.note_bytes)
                text = file.read(note_bytes)
        return _Seal(rows, columns, seal.note_bytes + len(text), zlib.crc32(text, seal.notes))

    def _load(self) -> None:
        """In the reverse of the order in which a writer adds, as one may be at work."""
        self._seal = _Seal.read(self.folder)
        try:
            flags = np.fromfile(self.folder / FLAGS, np.uint8)
            self.size = len(flags) if flags.all() else int(flags.argmin())
            for name in self.layout():
                if self._path(name).stat().st_size < (self.size + 1) * self._cell_bytes(name):
                    raise DamagedFileError(self._path(name), "it is shorter than the steps it should hold")
            self._map(self.size + 1)
        except OSError as error:
            raise DamagedFileError(Path(error.filename or self.folder), error.strerror) from error
        if self.size < self._seal.rows or (flags[self.size :].any() and not self.flags[self.size]):
            raise DamagedFileError(self.folder / FLAGS, f"row {self.size:,} is missing")
        self._check_seal()
        episodes = self._check_rows(flags[: self.size])
        self.link()
        notes: dict[int, dict[str, Any]] = {}
        for line in read_lines(self.folder / NOTES):
            # A note with a purpose opens an episode, and replaces one whose first row was never written.
            episode = line.pop("episode", None)
            notes[episode] = line if "purpose" in line else notes.get(episode, {}) | line
        if not all("purpose" in notes.get(episode, ()) for episode in episodes):
            raise DamagedFileError(self.folder / NOTES, "an episode is missing")
        self.notes = [notes[episode] for episode in episodes]

    def _check_seal(self) -> None:
        seal = self._seal
        found = self._extended(_Seal(), seal.rows, seal.note_bytes)
        wrong = [self._path(name) for name, crc in found.columns.items() if crc != seal.columns.get(name, 0)]
        if wrong or found.notes != seal.notes:
            raise DamagedFileError(wrong[0] if wrong else self.folder / NOTES, "its checksum does not match")

    def _check_rows(self, flags: np.ndarray) -> range:
        """The episodes' numbers. Rows after the seal have no checksum, but they must make sense."""
        resets, episode = flags == RESET, self.episode[: self.size]
        if not (resets | (flags & (RESET | CALLED) == CALLED)).all():
            raise DamagedFileError(self.folder / FLAGS, "a row is neither a reset nor a step")
        latest = np.cumsum(resets, dtype=np.int32) - 1
        if not np.where(resets, episode == latest, (episode >= 0) & (episode <= latest)).all():
            raise DamagedFileError(self._path("episode"), f"it does not agree with {FLAGS}")
        return range(np.count_nonzero(resets))

    def _grow(self, rows: int) -> None:
        self._claim(rows, self.size)
        self._map(rows)

    def _claim(self, rows: int, free_from: int | None = None) -> None:
        """Write real zeros, as writing to a hole in a mapping crashes when the disk is full.

        Room that a file has already is written again, since a copy of the file may have holes there.
        """
        with writing(self.folder):
            for name in self.layout():
                with self._path(name).open("ab" if free_from is None else "r+b") as file:
                    if free_from is not None:
                        file.seek(free_from * self._cell_bytes(name))
                    while (missing := rows * self._cell_bytes(name) - file.tell()) > 0:
                        file.write(_ZEROS[:missing])

    def _map(self, rows: int) -> None:
        self._maps = [
            np.memmap(self._path(name), dtype, "r+" if self.writable else "r", shape=(rows, *shape))
            for name, (shape, dtype) in self.layout().items()
        ]
        # Plain views, because indexing a memmap is several times slower.
        self.attach(dict(zip(self.layout(), map(np.asarray, self._maps), strict=True)))

    def _path(self, name: str) -> Path:
        return self.folder / f"{name}.bin"


def check_room(folder: Path, spaces: Spaces, rows: int) -> None:
    """Refuse now if the journal in `folder`, made or not, cannot grow to this many rows."""
    each = Steps(spaces).row_bytes
    needed = rows * each - sum(path.stat().st_size for path in folder.glob("*.bin"))
    disk = shutil.disk_usage(folder if folder.exists() else folder.parent)
    if needed > disk.free and disk.total:  # some mounts state no size
        raise InputError(
            f"No space left for {needed // each:,} more steps in {folder}: they need {needed / 1e6:,.1f} MB, "
            f"and {disk.free / 1e6:,.1f} MB is free. Make room, or choose another folder."
        )


def drop_unsealed(folder: str | Path) -> None:
    """Take a journal back to its last checkpoint, after a power cut has left the later rows in pieces."""
    folder = Path(folder)
    seal = _Seal.read(folder)
    write_bytes(folder / FLAGS, (folder / FLAGS).read_bytes()[: seal.rows] + b"\0")
    if (folder / NOTES).exists():
        write_bytes(folder / NOTES, (folder / NOTES).read_bytes()[: seal.note_bytes])
