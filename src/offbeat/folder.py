"""Files that survive a kill at any moment, and the lock that keeps a folder to one writer."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from filelock import FileLock, Timeout

from offbeat.errors import InputError, RunError

FORMAT = 1
"""The version of every stored run, dataset and policy."""


class DamagedFileError(InputError):
    def __init__(self, path: Path, cause: object) -> None:
        super().__init__(f"{path} is damaged, or is not a file of offbeat's ({cause}).")


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn the disk's refusal into a sentence."""
    try:
        yield
    except OSError as error:
        raise RunError(
            f"Cannot write {path} ({error.strerror or error}): nothing is lost, "
            "so make room or fix the path, and run the same command again."
        ) from error


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Create `folder` and hold it for this writer alone. The system frees the lock if we are killed."""
    lock = FileLock(folder / "lock", blocking=False)
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise InputError(
                f"{folder} is in use by another process: wait for it, or choose another folder."
            ) from None
    try:
        yield
    finally:
        lock.release()


def write_bytes(path: Path, content: bytes) -> None:
    """Replace `path` whole or not at all."""
    partial = path.with_name(f"{path.name}.{os.getpid()}.partial")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_bytes(path, json.dumps({"format": FORMAT, **content}, indent=1).encode() + b"\n")


def read_json(path: Path) -> dict[str, Any]:
    try:
        return _versioned(path, path.read_bytes())
    except OSError as error:
        raise DamagedFileError(path, error.strerror) from error


def write_arrays(path: Path, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
    """One safetensors file, with `header` as JSON in its metadata."""
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    metadata = {"offbeat": json.dumps({"format": FORMAT, **header})}
    write_bytes(path, safetensors.numpy.save(contiguous, metadata))


def read_arrays(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header = _versioned(path, (file.metadata() or {}).get("offbeat", ""))
            return header, {name: file.get_tensor(name) for name in file.offset_keys()}
    except (safetensors.SafetensorError, OSError) as error:
        raise DamagedFileError(path, error) from error


def append_line(path: Path, content: Mapping[str, Any]) -> None:
    """Add one line of JSON. It opens with its newline, so a line that was torn spoils no later one."""
    with writing(path), path.open("ab") as file:
        file.write(b"\n" + json.dumps(content).encode())


def read_lines(path: Path) -> Iterator[dict[str, Any]]:
    """The lines that `append_line` finished."""
    for line in path.read_bytes().splitlines() if path.exists() else ():
        try:
            yield json.loads(line)
        except ValueError:
            continue


def _versioned(path: Path, text: str | bytes) -> dict[str, Any]:
    try:
        content = json.loads(text)
        newer = content.pop("format") > FORMAT
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise DamagedFileError(path, "it has no format version") from error
    if newer:
        raise InputError(f"{path} was written by a newer offbeat: upgrade to open it.")
    return content
