"""Finds the user's own code by name: `package.module:name` or `file.py:name`."""

import importlib
import sys
from functools import cache, reduce
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from offbeat.errors import InputError, unknown


def find(name: str) -> Any:
    """The object that `name` points to."""
    place, _, attribute = name.rpartition(":")
    try:
        module = _file_module(Path(place)) if place.endswith(".py") else importlib.import_module(place)
    except Exception as error:
        raise InputError(f"Cannot load {name}: {type(error).__name__}: {error}") from error
    try:
        return reduce(getattr, attribute.split("."), module)
    except AttributeError:
        public = [key for key in vars(module) if not key.startswith("_")]
        raise unknown(f"name in {place}:", attribute, public) from None


def _file_module(path: Path) -> ModuleType:
    return _run(path.resolve(), path.read_bytes())


@cache  # like an import, a file runs once, as it may open a rig's port; unlike one, again after an edit
def _run(path: Path, source: bytes) -> ModuleType:
    module = ModuleType(f"offbeat_user_{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # as for a script, the file may import its neighbours
    # Compiled afresh: cached bytecode misses an edit of the same length within the same second.
    exec(compile(source, path, "exec"), vars(module))
    cloudpickle.register_pickle_by_value(module)  # other processes cannot import it by this name
    return module
