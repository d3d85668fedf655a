"""The spaces of a log: declared, kept from earlier data, or inferred from its columns."""

import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Space, Tuple

from offbeat.data.formats.cells import words
from offbeat.data.formats.table import Cells, Words, plain
from offbeat.data.logs.log import Log
from offbeat.data.logs.roles import OBSERVATION
from offbeat.errors import InputError
from offbeat.spaces import Labels, Leaf, Observations, one_line

MOST_LEVELS = 20
"""Whole-number actions with more distinct values than this are taken to be a quantity."""
MOST_CATEGORIES = 200


def observation_space(log: Log, read: Callable[[str], Cells]) -> Space[Any]:
    """Of one row. `read` gives a column at the rows in use."""
    options = log.options
    names = options.observation or []
    parts: dict[str, Any] = {}
    for name in names:
        column = log.example(name)
        parts[name] = _labels(log, name, read(name)) if isinstance(column, Words) else _box(column)
    if set(names) <= log.nested and len({name.partition(".")[0] for name in names}) == 1:
        tree: dict[str, Any] = {}
        for name, part in parts.items():
            *path, key = name.split(".")[1:]
            branch = tree
            for step in path:
                branch = branch.setdefault(step, {})
            branch[key] = part
        return _nested(tree)
    if any(isinstance(part, Labels) for part in parts.values()):
        return Dict(list(parts.items()))
    if len(names) == 1 and parts[names[0]].shape:
        return parts[names[0]]
    width = sum(math.prod(part.shape) for part in parts.values())
    return Box(
        -np.inf, np.inf, (width,), np.result_type(np.float32, *(part.dtype for part in parts.values())).type
    )


def stacked(space: Any, frames: int) -> Space[Any]:
    """The space of the latest `frames` rows, oldest first."""
    if isinstance(space, Dict):
        return Dict([(key, stacked(part, frames)) for key, part in space.items()])
    if isinstance(space, Tuple):
        return Tuple([stacked(part, frames) for part in space])
    if isinstance(space, Labels):
        return Labels(space.labels, (frames,))
    if isinstance(space, MultiBinary):
        return MultiBinary([frames, *space.shape])
    if not isinstance(space, Box):
        counts = space.n if isinstance(space, Discrete) else space.nvec
        return MultiDiscrete(np.stack([counts] * frames), space.dtype, start=np.stack([space.start] * frames))
    return Box(np.stack([space.low] * frames), np.stack([space.high] * frames), dtype=space.dtype.type)


def leaf_columns(space: Observations, names: list[str]) -> list[list[int]]:
    """For each leaf, the positions in `names` of the columns that fill it. Keys match by name."""
    if len(space.leaves) == 1:
        return [list(range(len(names)))]
    keys = [".".join(map(str, leaf.path)) for leaf in space.leaves]
    found: list[list[int]] = [[] for _ in keys]
    for at, name in enumerate(names):
        inner = re.sub(rf"^{OBSERVATION}_", "", plain(name))
        nested = name.partition(".")[2]
        exact = [keys.index(key) for key in (name, nested, re.sub(r"_\d+$", "", nested)) if key in keys]
        forms = plain(name), inner, re.sub(r"_?\d+$", "", inner), re.sub(r"(_\d+)+$", "", inner)
        matches = exact or [index for form in forms for index, key in enumerate(keys) if plain(key) == form]
        if not matches:
            raise InputError(
                f'The column "{name}" is no key of the observation space: name it one of {", ".join(keys)}.'
            )
        found[matches[0]].append(at)
    return found


def action_space(log: Log, columns: list[Cells], declared: Any) -> Space[Any]:
    """From what was declared, in any of its short forms, or else from the logged actions."""
    names = log.options.action or []
    if isinstance(declared, Space):
        return declared
    if isinstance(columns[0], Words) and declared in (None, "discrete"):
        return _labels(log, names[0], columns[0])
    numbers = [column for column in columns if not isinstance(column, Words)]
    shape = (sum(column[0].size for column in numbers),)
    shape = numbers[0].shape[1:] if len(numbers) == 1 and numbers[0].ndim > 1 else shape
    if declared not in (None, "discrete", "continuous"):
        return _declared(declared, shape)
    if not numbers:
        raise InputError(f'The action "{names[0]}" is text, so it cannot be continuous.')
    parts = [part for column in numbers for part in column.reshape(len(column), -1).T]
    if declared != "continuous" and (space := _discrete(parts, declared == "discrete")):
        return space
    if declared == "discrete":
        raise InputError("Several discrete actions must each be whole numbers with none skipped, or text.")
    dtype = np.result_type(np.float32, *numbers)
    low, high = (
        np.array([extreme(part) for part in parts], dtype).reshape(shape) for extreme in (np.min, np.max)
    )
    return Box(low, high, dtype=dtype.type)


def combined(log: Log, columns: list[Cells]) -> list[Cells]:
    """Several actions of which one is text, as one whose labels are like heat|2."""
    if len(columns) == 1 or not any(isinstance(column, Words) for column in columns):
        return columns
    parts = list(map(words, columns))
    for name, column, part in zip(log.options.action or (), columns, parts, strict=True):
        if not isinstance(column, Words) and len(part.labels) > MOST_LEVELS:
            raise InputError(
                f'The action mixes text with the quantity "{name}": a policy can set only one kind.'
            )
    distinct, codes = np.unique(np.stack([part.codes for part in parts], 1), axis=0, return_inverse=True)
    labels = ["|".join(part.labels[code] for part, code in zip(parts, row, strict=True)) for row in distinct]
    return [Words(codes.ravel(), labels)]


def fill(out: np.ndarray, leaf: Leaf, at: int, column: Cells, place: Callable[[int], str]) -> int:
    """Put `column` into `out`, a row each, from element `at` on, and return the element after."""
    flat = out.reshape(len(out), -1)
    if isinstance(column, Words) or out.dtype.kind == "U":
        text = column if isinstance(column, Words) else words(column)
        labels = np.array(text.labels)
        if out.dtype.kind != "U":
            labels = np.array(
                [float(label) if re.fullmatch(r"-?[\d.]+", label) else np.nan for label in labels]
            )
        shown, values = np.array(text.labels)[:, None], labels[:, None]
        rows: Any = text.codes
    else:
        shown = values = column.reshape(len(column), -1)
        rows = slice(None)
    stop = at + values.shape[1]
    if stop > flat.shape[1]:
        return stop
    wrong: np.ndarray | None
    if leaf.choices is not None:
        wrong = np.stack(
            [~np.isin(part, allowed) for part, allowed in zip(values.T, leaf.choices[at:], strict=False)], 1
        )
    elif out.dtype.kind == "f":
        largest = np.finfo(np.float32).max
        fits = -largest <= values.min() and values.max() <= largest
        wrong = None if fits else ~(np.abs(values) <= largest)
    else:
        with np.errstate(invalid="ignore"):
            wrong = values.astype(out.dtype) != values
    if wrong is not None and (bad := wrong[rows]).any():
        row, element = np.argwhere(bad)[0].tolist()
        raise InputError(
            f"{place(row)}: {shown[rows][row, element].item()!r} is not in {one_line(leaf.space)}, "
            f"the space of {leaf.name}. Correct it, or declare a space that holds it."
        )
    flat[:, at:stop] = values[rows]
    return stop


def _box(column: np.ndarray) -> Box:
    if column.dtype == np.uint8 and column.ndim > 2:
        return Box(0, 255, column.shape[1:], np.uint8)
    if column.dtype == bool and column.ndim > 2:
        return Box(0, 1, column.shape[1:], np.bool_)  # type: ignore[arg-type]
    return Box(-np.inf, np.inf, column.shape[1:], np.result_type(column, np.float32).type)


def _nested(tree: dict[str, Any]) -> Dict:
    return Dict([(key, _nested(part) if isinstance(part, dict) else part) for key, part in tree.items()])


def _labels(log: Log, name: str, column: Any) -> Labels:
    labels = [column.labels[code] for code in np.flatnonzero(np.bincount(column.codes))]
    many = len(labels) > MOST_CATEGORIES or len(labels) > max(MOST_LEVELS, len(column.codes) / 2)
    if many and name not in (log.options.categories or ()):
        raise InputError(
            f'{log.source}, column "{name}": {len(labels):,} different texts, such as {labels[0]!r:.40}. '
            "Choose the columns with --observation and --action, or name it in --categories."
        )
    return _label_space(labels)


def _label_space(labels: list[Any]) -> Labels:
    texts = list(map(str, labels))
    if all(re.fullmatch(r"0|-?[1-9]\d*", text) for text in texts):
        return Labels(list(map(int, texts)))
    return Labels(
        list(map(float, texts))
        if all(re.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?", text) for text in texts)
        else texts
    )


def _discrete(parts: list[np.ndarray], insist: bool) -> Space[Any] | None:
    levels: list[np.ndarray] = []
    for part in parts:
        if not insist and len(np.unique(part[:10_000])) > MOST_LEVELS:
            return None
        found = np.unique(part).astype(np.float64)
        whole = (found == found.round()).all()
        repeated = len(found) <= len(part) / 2 or np.ptp(found) < MOST_LEVELS
        if not (insist or (whole and repeated and len(found) <= MOST_LEVELS)):
            return None
        levels.append(found.astype(np.int64) if whole else found)
    dense = all(found.dtype.kind == "i" and np.ptp(found) + 1 == len(found) for found in levels)
    if len(levels) == 1:
        return Discrete(len(levels[0]), start=levels[0][0]) if dense else Labels(levels[0].tolist())
    return MultiDiscrete(list(map(len, levels)), start=[found[0] for found in levels]) if dense else None


def _declared(declared: Any, shape: tuple[int, ...]) -> Space[Any]:
    if isinstance(declared, tuple):
        raise InputError(
            f"action_space is {declared!r}: write bounds as '0..100' or a Box, and labels as a list."
        )
    parts = [part.strip() for part in declared.split(",")] if isinstance(declared, str) else list(declared)
    if not (isinstance(declared, str) and ".." in declared):
        return _label_space(parts)
    try:
        bounds = np.array([part.split("..") for part in parts], np.float64)
        low, high = (side.reshape(shape) for side in np.broadcast_to(bounds, (math.prod(shape), 2)).T)
        return Box(low, high, dtype=np.float64)
    except ValueError:
        raise InputError(
            f"--action-space {declared} does not fit the action's {math.prod(shape)} numbers: "
            "give LOW..HIGH once, or for each of them with commas between."
        ) from None
