"""Stages, learners and their other parts, to plain data and back. TOML recipes and stored plans use it."""

import typing
from annotationlib import Format
from collections.abc import Iterator, Mapping
from dataclasses import MISSING, fields, is_dataclass, replace
from typing import Any

from offbeat.data.samplers import SAMPLERS, Sampler
from offbeat.errors import InputError, unknown
from offbeat.explorers.base import Explorer
from offbeat.explorers.least_seen import LeastSeen
from offbeat.explorers.thompson import Thompson
from offbeat.explorers.uniform import Random
from offbeat.learners import LEARNERS
from offbeat.learners.base import Learner
from offbeat.names import find
from offbeat.recipes.fingerprint import fingerprint
from offbeat.settings import read
from offbeat.stages.base import Stage
from offbeat.stages.collect import Collect
from offbeat.stages.keep import AboveMean
from offbeat.stages.offline import Offline
from offbeat.stages.online import Online
from offbeat.stages.repeat import Repeat
from offbeat.stages.select import Select

ROLES: dict[str, Mapping[str, type]] = {
    "stage": {stage.__name__.lower(): stage for stage in (Online, Offline, Select, Collect, Repeat)},
    "learner": LEARNERS,
    "sampler": SAMPLERS,
    "explorer": {"least-seen": LeastSeen, "random": Random, "thompson": Thompson},
    "keep": {"above-mean": AboveMean},
}
"""Our own classes by name. A field that is named after a role holds such a part."""

_OURS = {part: name for parts in ROLES.values() for name, part in parts.items()}
_BASES: dict[str, type] = {"learner": Learner, "sampler": Sampler, "explorer": Explorer, "keep": AboveMean}


def build(role: str, spec: Any, kind: str) -> Any:
    """A part from itself, its class, its name, or a table of its `type` and settings.

    A name is one of ours or `file.py:Class`. `kind` is the kind of action, which settles what `cql` means.
    """
    if isinstance(spec, str | type):
        spec = {"type": spec}
    if isinstance(spec, Mapping):
        values = {key: value for key, value in spec.items() if key != "type"}
        cls = _class(role, spec.get("type"), kind)
        for key in values.keys() - _kinds(cls).keys():
            raise unknown(f"setting of {cls.__name__}", key, _kinds(cls))
        for field in fields(cls):
            if field.name not in values and field.default is field.default_factory is MISSING:
                raise InputError(f"{cls.__name__} needs its {field.name}: add it to the recipe.")
        spec = cls(**values)
    if not is_dataclass(spec) or isinstance(spec, type) or not isinstance(spec, _BASES.get(role, object)):
        raise _not_a(role, f"{spec!r:.60}")
    owner = type(spec).__name__
    if role == "stage" and not isinstance(spec, Stage | Repeat):
        raise InputError(f"{owner} is not a stage: put it in one, such as Online or Offline.")
    if (twin := ROLES[role].get(kind + _OURS.get(type(spec), ""))) and spec == type(spec)():
        return twin()  # CQL() means what "cql" does
    return _changed(
        spec, kind, {key: _value(spec, key, getattr(spec, key), owner, kind) for key in _kinds(type(spec))}
    )


def assign(part: Any, key: str, value: Any, owner: str, kind: str) -> Any:
    """`part` with one setting changed. `key` is one of `keys(part)`, and `owner` is its name in errors."""
    name, _, rest = key.partition(".")
    if rest:
        return replace(part, **{name: assign(getattr(part, name), rest, value, f"{owner}.{name}", kind)})
    return _changed(part, kind, {name: _value(part, name, value, owner, kind)})


def keys(part: Any) -> Iterator[str]:
    """The dotted names of a part's settings."""
    for name in _kinds(type(part)):
        yield name
        if name in ROLES and getattr(part, name) is not None:
            yield from (f"{name}.{key}" for key in keys(getattr(part, name)))


def describe(part: Any) -> Any:
    """JSON that `build` reads. A class of the user's own gets a fingerprint of its code instead."""
    if isinstance(part, tuple | list):
        return [describe(item) for item in part]
    if is_dataclass(part) and not isinstance(part, type):
        cls = type(part)
        origin = (
            {"type": _OURS[cls]} if cls in _OURS else {"class": cls.__qualname__, "code": fingerprint(cls)}
        )
        return origin | {name: describe(getattr(part, name)) for name in _kinds(cls)}
    if part is None or isinstance(part, str | int | float):
        return part
    return {"code": fingerprint(part)} if callable(part) else repr(part)


def is_ours(described: Any) -> bool:
    """Whether a description names only our own classes, so that building it runs no one else's code."""
    if isinstance(described, dict):
        known = isinstance(described.get("type"), str) and described["type"] in _OURS.values()
        return known and all(map(is_ours, described.values()))
    return not isinstance(described, list) or all(map(is_ours, described))


def _class(role: str, name: Any, kind: str) -> type:
    if not isinstance(name, str | type):
        raise InputError(f"A {role} needs a type: one of {', '.join(ROLES[role])}, or file.py:Class.")
    if isinstance(name, str) and ":" not in name:
        plain = name.strip().lower()
        for spelling in (kind + plain, plain, plain.replace("-", ""), plain.replace("_", "-")):
            if spelling in ROLES[role]:
                return ROLES[role][spelling]
        raise unknown(role, name, ROLES[role])
    cls = find(name) if isinstance(name, str) else name
    if not (isinstance(cls, type) and is_dataclass(cls)):
        raise _not_a(role, name)
    return cls


def _not_a(role: str, thing: object) -> InputError:
    what = {"explorer": "an explorer", "keep": "a keep rule"}.get(role, f"a {role}")
    return InputError(f"{thing} is not {what}: that is a frozen dataclass on offbeat's base class.")


def _changed(part: Any, kind: str, values: Mapping[str, Any]) -> Any:
    part = replace(part, **values)
    if isinstance(part, Explorer):
        part.check(kind)
    return part


def _value(part: Any, name: str, value: Any, owner: str, kind: str) -> Any:
    declared = _kinds(type(part))[name]
    if name in ROLES:
        absent = value is None or (isinstance(value, str) and value.strip().lower() == "none")
        return None if absent and type(None) in typing.get_args(declared) else build(name, value, kind)
    if isinstance(part, Repeat) and name == "stages":
        if not isinstance(value, list | tuple):
            raise InputError(f"Repeat takes a list of stages, not {value!r:.60}.")
        return tuple(build("stage", stage, kind) for stage in value)
    return read(f"{owner}.{name}", value, declared)


def _kinds(cls: type) -> dict[str, Any]:
    """Each setting's declared type."""
    # A user's annotations may name something that only a type checker imports.
    hints = typing.get_type_hints(cls, include_extras=True, format=Format.FORWARDREF)
    return {field.name: hints.get(field.name, Any) for field in fields(cls) if field.init}
