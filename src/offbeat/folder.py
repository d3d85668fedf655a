"""Files that survive a kill at any moment, and the lock that keeps a folder to one writer."""

import json
import os
import zlib
from collections.abc import Iterable, Iterator, Mapping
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
        super().__init__(
            f"{path} is damaged, or is not a file of offbeat's ({cause}): restore it from a copy, or see "
            "the table of repairs in docs/formats.md."
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return InputError, self.args  # a factory may raise it in a process of its own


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


def check_is_ours(folder: Path, owner: str, header: str, names: Iterable[str]) -> None:
    """Refuse a folder that holds any of `names`, but no file that matches `header`."""
    if folder.is_file():
        raise InputError(f"{folder} is a file: choose a folder.")
    if any((folder / name).exists() for name in names) and not any(folder.glob(header)):
        raise InputError(
            f"{folder} holds files that are not {owner}'s, which it would overwrite: choose another folder."
        )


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
    write_bytes(path, json.dumps(_summed({"format": FORMAT, **content}, {}), indent=1).encode() + b"\n")


def read_json(path: Path) -> dict[str, Any]:
    try:
        return _versioned(path, path.read_bytes(), {})
    except OSError as error:
        raise DamagedFileError(path, error.strerror) from error


def write_arrays(path: Path, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
    """One safetensors file, with `header` as JSON in its metadata."""
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    metadata = {"offbeat": json.dumps(_summed({"format": FORMAT, **header}, contiguous))}
    write_bytes(path, safetensors.numpy.save(contiguous, metadata))


def read_arrays(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            text = (file.metadata() or {}).get("offbeat", "")
            arrays = {name: file.get_tensor(name) for name in file.offset_keys()}
    except (safetensors.SafetensorError, OSError) as error:
        raise DamagedFileError(path, error) from error
    return _versioned(path, text, arrays), arrays


def append_line(path: Path, *contents: Mapping[str, Any]) -> None:
    """Add a line of JSON for each. It opens with its newline, so a line that was torn spoils no later one."""
    with writing(path), path.open("ab") as file:
        file.writelines(b"\n" + json.dumps(_summed(content, {})).encode() for content in contents)


def read_lines(path: Path) -> Iterator[dict[str, Any]]:
    """The lines that `append_line` finished."""
    for line in path.read_bytes().splitlines() if path.exists() else ():
        try:
            content = json.loads(line.decode())
        except ValueError:
            continue
        if isinstance(content, dict):
            yield _verified(path, content, {})


def _checksum(content: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> int:
    """Of the values and not the text, so that other line ends or indents do no harm."""
    value = zlib.crc32(json.dumps(content).encode())
    for name, array in sorted(arrays.items()):
        value = zlib.crc32(f"{name} {array.dtype.name} {list(array.shape)}".encode(), value)
        value = zlib.crc32(array.reshape(-1).view(np.uint8).data, value)
    return value


def _summed(content: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> dict[str, Any]:
    return {**content, "checksum": _checksum(content, arrays)}


def _verified(path: Path, content: dict[str, Any], arrays: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """Without its checksum. What another program wrote, or a user edited on purpose, need not have one."""
    if (stored := content.pop("checksum", None)) is not None and stored != _checksum(content, arrays):
        raise DamagedFileError(path, "its checksum does not match")
    return content


def _versioned(path: Path, text: str | bytes, arrays: Mapping[str, np.ndarray]) -> dict[str, Any]:
    try:
        content = json.loads(text)
        newer = content["format"] > FORMAT
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise DamagedFileError(path, "it has no format version") from error
    if newer:
        raise InputError(f"{path} was written by a newer offbeat: upgrade to open it.")
    del _verified(path, content, arrays)["format"]
    return content
