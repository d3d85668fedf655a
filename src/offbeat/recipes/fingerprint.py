"""Digests of data and of the user's own code, so that an edited learner is never taken for the one before."""

import hashlib
import inspect
import json
import sys
import sysconfig
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from offbeat.data.dataset import Dataset

_LIBRARIES = (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), sysconfig.get_path("platlib"))
_ARGUMENTS = (str, int, float, tuple, list, FunctionType)
_OURS = str(Path(__file__).parents[1])


def digest(*parts: Any) -> str:
    hashed = hashlib.sha256()
    for part in parts:
        is_data = isinstance(part, bytes | np.ndarray)
        hashed.update(
            np.asarray(part).tobytes() if is_data else json.dumps(part, sort_keys=True, default=repr).encode()
        )
    return hashed.hexdigest()[:16]


def data_digest(data: Dataset) -> str:
    steps, some = data.steps, data.rows[:: 1 + data.num_steps // 1000]
    return digest(data.lengths, steps.reward[data.rows], steps.action[data.rows], *steps.observations(some))


def fingerprint(thing: Any) -> str:
    """Covers a class or function and whatever it names in the user's modules. Comments play no part."""
    home = str(getattr(thing, "__module__", "")).partition(".")[0]
    return hashlib.sha256("\n".join(_Reader(home).facts(thing)).encode()).hexdigest()[:16]


def code_fingerprint(function: Any) -> str:
    """Of a callable's own code alone, which stays the same while a controller's state moves."""
    function = getattr(function, "func", function)  # of a partial
    code = getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)
    return fingerprint(code)


class _Reader:
    def __init__(self, home: str) -> None:
        self.home = home
        self.seen: dict[int, Any] = {}

    def is_users(self, module: str | None) -> bool:
        """The package of the thing itself counts wherever it is installed."""
        file = getattr(sys.modules.get(module or ""), "__file__", None)
        if file and file.startswith(_OURS):
            return False
        return (module or "").partition(".")[0] == self.home or bool(file and not file.startswith(_LIBRARIES))

    def facts(self, thing: Any) -> Iterator[str]:
        if thing is None or isinstance(thing, str | bytes | int | float | np.generic):
            yield repr(thing)
        elif isinstance(thing, frozenset | set):
            yield repr(sorted(map(repr, thing)))
        elif isinstance(thing, tuple | list):
            for item in thing:
                yield from self.facts(item)
        elif isinstance(thing, CodeType):
            yield from self.facts((thing.co_code, thing.co_names, thing.co_consts))
        elif id(thing) not in self.seen:
            self.seen[id(thing)] = thing
            yield from self.facts(self._contents(thing))

    def _contents(self, thing: Any) -> Any:
        if isinstance(thing, dict):
            return list(thing.items())
        if isinstance(thing, type):
            own = [cls for cls in thing.__mro__ if self.is_users(cls.__module__)]
            members = [item for cls in own for item in sorted(vars(cls).items())]
            return thing.__name__, [
                (name, member)
                for name, member in members
                if name == "__call__" or not name.startswith("__") or _written(member)
            ]
        if isinstance(thing, partial):
            return thing.func, thing.args, thing.keywords
        if isinstance(thing, property):
            return thing.fget
        if hasattr(thing, "__wrapped__"):  # jit, staticmethod and other decorators
            return thing.__wrapped__
        if isinstance(thing, FunctionType):
            cells = [cell.cell_contents for cell in thing.__closure__ or ()]
            if self.is_users(thing.__module__):
                return thing.__code__, thing.__defaults__, thing.__kwdefaults__, cells, self._named_by(thing)
            if "<locals>" in thing.__qualname__:  # made by a library from the user's arguments
                return thing.__qualname__, [cell for cell in cells if isinstance(cell, _ARGUMENTS)]
        if hasattr(thing, "__array__"):
            return np.asarray(thing).tobytes()
        if self.is_users(type(thing).__module__):
            return type(thing), getattr(thing, "__dict__", None)
        return str(getattr(thing, "__name__", type(thing).__name__))

    def _named_by(self, function: FunctionType) -> list[Any]:
        names = sorted(set(_names(function.__code__)))
        found = [function.__globals__[name] for name in names if name in function.__globals__]
        for item in found:  # grows as it goes, to reach `package.module.function`
            if isinstance(item, ModuleType) and self.is_users(item.__name__):
                members = [vars(item)[name] for name in names if name in vars(item)]
                found += [member for member in members if not any(member is other for other in found)]
        return found


def _written(member: Any) -> bool:
    """Whether this is a method from the user's file, and not one that `dataclass` or a library added."""
    code = getattr(inspect.unwrap(member), "__code__", None)
    # The compiler's own `__annotate__` holds the class's whole namespace, with its line number and module.
    if code is None or code.co_name == "__annotate__":
        return False
    return not code.co_filename.startswith(("<string>", _OURS, *_LIBRARIES))


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
