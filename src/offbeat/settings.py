"""Settings are the fields of frozen dataclasses. This reads a user's value as a field's declared type."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

from offbeat.errors import InputError

Number = TypeVar("Number")


@dataclass(frozen=True)
class Range:
    text: str
    holds: Callable[[Any], bool]


Positive = Annotated[Number, Range("above 0", lambda value: value > 0)]
Count = Annotated[int, Range("of 0 or more", lambda value: value >= 0)]
Share = Annotated[float, Range("from 0 to 1", lambda value: 0 <= value <= 1)]
Widths = tuple[Positive[int], ...]

_AMOUNT = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,2})?)\s*([km]?)")
_GROUPED = re.compile(r"[1-9]\d{0,2}(,\d{3})+")
_WORDS = {"true": True, "false": False, "yes": True, "no": False, "on": True, "off": False}


def read(name: str, value: Any, kind: Any) -> Any:
    """`value` as the type `kind`. Text is read as people type it: `100k`, `1.5M`, `true`, `64,64`."""
    try:
        return _read(value, kind)
    except ValueError, TypeError, KeyError:
        raise InputError(f"{name} must be {_expected(kind)}, not {value!r}.") from None


def _read(value: Any, kind: Any) -> Any:
    origin, parts = get_origin(kind), get_args(kind)
    text = value.strip().lower() if isinstance(value, str) else None
    if origin is Annotated:
        value = _read(value, parts[0])
        return _only_if(parts[1].holds(value), value)
    if origin is Union:
        for part in parts:
            try:
                return _read(value, part)
            except ValueError, TypeError, KeyError:
                continue
        raise ValueError
    if origin is Literal:
        return _only_if(text in parts, text)
    if origin is tuple:
        items = value if text is None else text.strip("[]()").replace(",", " ").split()
        return tuple(_read(item, parts[0]) for item in (items if isinstance(items, Sequence) else [items]))
    if kind is type(None):
        return _only_if(value is None or text == "none", None)
    if kind is bool:
        return value if isinstance(value, bool) else _WORDS[text or ""]
    if kind in (int, float):
        number: Any = value if text is None else _amount(text)
        usable = isinstance(number, Real | Decimal) and not isinstance(number, bool) and math.isfinite(number)
        return _only_if(
            usable and (kind is float or number == int(number)), number if not usable else kind(number)
        )
    return _only_if(kind is not str or text is not None, value)


def _amount(text: str) -> Decimal:
    match = _AMOUNT.fullmatch(text.replace(",", "") if _GROUPED.fullmatch(text) else text.replace("_", ""))
    if not match:
        raise ValueError
    return Decimal(match[1]) * {"": 1, "k": 1000, "m": 1_000_000}[match[2]]


def _only_if(condition: bool, value: Any) -> Any:
    if not condition:
        raise ValueError
    return value


def _expected(kind: Any) -> str:
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return f"{_expected(parts[0])} {parts[1].text}"
    if origin is Union:
        return " or ".join(_expected(part) for part in parts if part is not type(None))
    if origin is Literal:
        return " or ".join(parts)
    if origin is tuple:
        return f"a list, each {_expected(parts[0])}"
    return {int: "a whole number", float: "a number", bool: "true or false", str: "text"}.get(kind, str(kind))
