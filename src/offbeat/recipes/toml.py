"""Recipes in TOML files: a `[[stage]]` table for each stage."""

import tomllib
from pathlib import Path
from typing import Any

from offbeat.errors import InputError


def read_toml(path: Path) -> dict[str, Any]:
    """A TOML file in which each `file.py:name` that lies beside it has become an absolute path."""
    try:
        content = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from error
    return _anchored(content, path.resolve().parent)


def read_stages(path: Path) -> list[Any]:
    content = read_toml(path)
    if list(content) != ["stage"] or not isinstance(content["stage"], list):
        found = ", ".join(content) or "nothing"
        raise InputError(
            f"{path} must hold a [[stage]] table for each stage and nothing else, but has {found}."
        )
    return content["stage"]


def _anchored(value: Any, folder: Path) -> Any:
    if isinstance(value, dict):
        return {key: _anchored(item, folder) for key, item in value.items()}
    if isinstance(value, list):
        return [_anchored(item, folder) for item in value]
    if isinstance(value, str) and ".py:" in value and (folder / value.rpartition(":")[0]).exists():
        return str(folder / value)
    return value
