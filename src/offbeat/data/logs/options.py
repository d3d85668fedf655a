"""What a user can say about a log, and what is remembered of it for the next one."""

from dataclasses import dataclass, fields
from numbers import Integral
from typing import Any

from gymnasium.spaces import Space

from offbeat.errors import InputError, unknown
from offbeat.spaces import Spaces

_LISTS = ("observation", "action", "next_observation", "categories")
_CHOICES = {
    "missing": ("error", "cut", "hold"),
    "done_means": ("terminated", "truncated"),
    "decimal": (".", ","),
}


@dataclass
class Options:
    """The arguments of `load_dataset`. None is to be inferred, and "" says that there is no such column."""

    observation: list[str] | None = None
    action: list[str] | None = None
    reward: str | None = None
    next_observation: list[str] | None = None
    episode: str | None = None
    step: str | None = None
    time: str | None = None
    unit: str | None = None
    terminated: str | None = None
    truncated: str | None = None
    done: str | None = None
    done_means: str | None = None
    time_limit: int | None = None
    episode_length: int | None = None
    history: int | None = None
    gap: str | float | None = None
    missing: str | None = None
    categories: list[str] | None = None
    date_format: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    observation_space: Any = None
    action_space: Any = None
    spaces: Spaces | None = None
    """Those of earlier data, which hold wherever nothing is declared."""

    @classmethod
    def of(cls, reading: dict[str, Any], given: dict[str, Any]) -> Options:
        """An earlier reading, overridden by what is given now."""
        names = [field.name for field in fields(cls)]
        for name in (*reading, *given):
            if name not in names:
                raise unknown("option", name, names)
        given = {name: _checked(name, value) for name, value in given.items() if value is not None}
        options = cls(**{name: _checked(name, value) for name, value in reading.items()} | given)
        if "done_means" in given and "time_limit" not in given:
            options.time_limit = None
        if options.spaces and options.history is None and options.spaces.frames > 1:
            options.history = options.spaces.frames
        return options

    def to_json(self) -> dict[str, Any]:
        """Without the spaces, which the dataset itself holds."""
        return {
            name: value
            for name, value in vars(self).items()
            if value is not None and not isinstance(value, Space | Spaces)
        }


def _checked(name: str, value: Any) -> Any:
    if value is None:
        return None
    if name in _LISTS:
        return [
            str(column) for column in ([value] if isinstance(value, str | int) else value) if column != ""
        ]
    if name in _CHOICES and value not in _CHOICES[name]:
        raise unknown(f"value of {name}", str(value), _CHOICES[name])
    if name in ("episode_length", "history", "time_limit"):
        if not isinstance(value, Integral) or int(value) < 1:
            raise InputError(f"{name} is {value!r}: give a whole number, 1 or more.")
        return int(value)
    if name == "spaces" and isinstance(value, dict):
        return Spaces.from_json(value)
    if name == "gap" and hasattr(value, "total_seconds"):
        return f"{value.total_seconds()}s"
    if name in ("reward", "episode", "step", "time", "unit", "terminated", "truncated", "done"):
        return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    return value
