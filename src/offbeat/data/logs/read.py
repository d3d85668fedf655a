"""Tables of logged rows, as a dataset."""

from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from offbeat.data.dataset import Dataset
from offbeat.data.formats.table import Cells, Table, Words
from offbeat.data.loaded import LoadedDataset
from offbeat.data.logs import spaces as inferred
from offbeat.data.logs.formula import Formula
from offbeat.data.logs.log import Log
from offbeat.data.logs.options import Options
from offbeat.data.logs.order import Order, arrange
from offbeat.data.logs.roles import assign, family, unused
from offbeat.data.logs.steps import ENDS, Episodes, Rows
from offbeat.errors import InputError
from offbeat.spaces import Leaf, Observations, Spaces, one_line
from offbeat.summary import counted, number


def read_log(tables: list[Table], options: Options) -> LoadedDataset:
    """`options` is filled in with what is inferred."""
    log = Log(tables, options)
    named = options.observation or family("observation", log.names)
    reward = assign(log)
    _read_labels_as_text(log)
    order = arrange(log)
    rows = Rows(log, order, reward)
    rewards = rows.rewards()
    episodes = rows.episodes()
    notes = list(_notes(log, order, episodes))
    del order  # Here and below, what is freed early keeps the peak under twice the dataset.
    lengths = episodes.last - episodes.first + 1
    steps = _runs(episodes.first, lengths)
    rewards = rewards[steps]
    action_space, actions = _actions(rows, steps)
    del steps
    spaces, observations = _observations(rows, episodes, action_space)
    options.decimal = options.decimal or tables[0].decimal
    account, notices = list(_account(log, reward, spaces, rows.done_reading, guessed=not named)), log.notices
    del rows, log
    unseen = ~(episodes.followed | episodes.explicit)
    data = Dataset.from_arrays(
        spaces,
        observations,
        actions,
        rewards,
        lengths,
        episodes.terminated,
        unseen,
        notes,
        ~episodes.complete,
    )
    return LoadedDataset(data, options.to_json(), account, notices)


def _read_labels_as_text(log: Log) -> None:
    """A known space of words settles which columns are categories, whatever they look like this time."""
    options = log.options
    action, observation = options.action_space, options.observation_space
    if options.spaces:
        action = options.spaces.action.space if action is None else action
        observation = options.spaces.observation.space if observation is None else observation
    names, following = options.observation or [], options.next_observation or []
    text = list(options.categories or ())
    if getattr(action, "dtype", np.dtype(int)).kind == "U":
        text += options.action or []
        log.labels.update(action.labels.tolist())
    if observation is not None:
        space = Observations(observation)
        for leaf, positions in zip(space.leaves, inferred.leaf_columns(space, names), strict=True):
            if leaf.dtype.kind == "U":
                text += [names[at] for at in positions]
                log.labels.update(leaf.space.labels.tolist())
    text += [after for name, after in zip(names, following, strict=False) if name in text]
    options.categories = list(dict.fromkeys(text)) or None


def _runs(first: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """`lengths` consecutive rows from each of `first`."""
    rows = np.repeat((first - np.cumsum(lengths) + lengths).astype(np.int32), lengths)
    rows += np.arange(len(rows), dtype=np.int32)
    return rows


def _actions(rows: Rows, steps: np.ndarray) -> tuple[Any, np.ndarray]:
    log, options = rows.log, rows.options
    names = options.action or []
    columns = inferred.combined(log, [rows.values(name, steps) for name in names])
    declared = options.action_space
    if options.spaces and declared in (None, "continuous", "discrete"):
        declared = options.spaces.action.space
    leaf = Leaf("the action", (), inferred.action_space(log, columns, declared))
    actions = _filled(log, leaf, leaf.shape, steps, zip(names, columns, strict=False), names)
    if isinstance(leaf.space, Box):
        _check_bounds(log, leaf.space, actions, steps)
    return leaf.space, actions


def _check_bounds(log: Log, space: Box, actions: np.ndarray, steps: np.ndarray) -> None:
    """Bounds that came from one week's actions are a little too tight for the next week's."""
    names = log.options.action or []
    flat = actions.reshape(len(actions), -1)
    for at, (low, high) in enumerate(
        zip(space.low.ravel().tolist(), space.high.ravel().tolist(), strict=True)
    ):
        logged, rounding = flat[:, at], 1e-6 * max(abs(low), abs(high))
        room = 0 if log.options.action_space not in (None, "continuous") else (high - low) / 2
        for slack in (room + rounding, rounding):
            if (outside := (logged < low - slack) | (logged > high + slack)).any():
                row = int(outside.argmax())
                place = log.place(steps[row], names[at if len(names) == flat.shape[1] else 0])
                what = (
                    f"{number(logged[row])} is outside the action's bounds, {number(low)} to {number(high)}"
                )
                if slack > rounding or not room:
                    raise InputError(f"{place}: {what}. Correct it, or give wider ones with --action-space.")
                log.notices.append(f"{place}: {what}. Clipped {counted(int(outside.sum()), 'such action')}.")
        np.clip(logged, low, high, out=logged, casting="unsafe")


def _observations(rows: Rows, episodes: Episodes, action_space: Any) -> tuple[Spaces, list[np.ndarray]]:
    log, options = rows.log, rows.options
    names, frames = options.observation or [], options.history or 1
    lengths = episodes.last - episodes.first + 2
    source, ends = _runs(episodes.first, lengths), np.cumsum(lengths) - 1
    source[ends] = episodes.last + episodes.followed
    stated = episodes.explicit & ~episodes.followed

    def read(name: str) -> Cells:
        column = rows.values(name, source)
        if not stated.any():
            return column
        following = log.values((options.next_observation or [])[names.index(name)], episodes.last[stated])
        if isinstance(column, Words) and isinstance(following, Words):
            column.codes[ends[stated]] = following.codes + len(column.labels)
            return Words(column.codes, column.labels + following.labels)
        if (
            isinstance(column, Words)
            or isinstance(following, Words)
            or column.shape[1:] != following.shape[1:]
        ):
            raise InputError(
                f'{log.source}: "{name}" and its next observation hold different kinds of value.'
            )
        column = column.astype(np.result_type(column, following), copy=False)
        column[ends[stated]] = following
        return column

    if options.observation_space is None and options.spaces and options.spaces.frames == frames:
        space = options.spaces.observation.space
    else:
        space = options.observation_space
        space = inferred.observation_space(log, read) if space is None else space
        space = inferred.stacked(space, frames) if frames > 1 else space
    spaces = Spaces(space, action_space, frames)
    arrays = []
    for leaf, positions in zip(
        spaces.observation.leaves, inferred.leaf_columns(spaces.observation, names), strict=True
    ):
        chosen = [names[at] for at in positions]
        columns = ((name, read(name)) for name in chosen)
        arrays.append(_filled(log, leaf, leaf.shape[frames > 1 :], source, columns, chosen))
    return spaces, arrays


def _filled(
    log: Log,
    leaf: Leaf,
    shape: tuple[int, ...],
    rows: np.ndarray,
    columns: Iterator[tuple[str, Cells]],
    names: list[str],
) -> np.ndarray:
    out, filled = np.empty((len(rows), *shape), leaf.dtype), 0
    for name, column in columns:
        place = partial(lambda name, row: log.place(rows[row], name), name)
        filled = inferred.fill(out, leaf, filled, column, place)
    if filled != out[:1].size:
        raise InputError(
            f"{log.source}: {leaf.name} takes {counted(out[:1].size, 'value')} in its space, "
            f"{one_line(leaf.space)}, and its columns ({_listed(names)}) hold {filled}. Choose some that fit."
        )
    return out


def _notes(log: Log, order: Order, episodes: Episodes) -> Iterator[dict[str, Any]]:
    facts = episodes.first, episodes.end, *log.locate(episodes.first), *log.locate(episodes.last)
    for first, end, file, row, last_file, last_row in zip(*(fact.tolist() for fact in facts), strict=True):
        notes = {"source": log.tables[file].source, "row": row, "last_row": last_row, "end": ENDS[end]}
        if last_file != file:
            notes["last_source"] = log.tables[last_file].source
        for role, key in order.keys.items():
            notes["name" if role == "episode" else role] = key.labels[key.codes[first]]
        if order.time is not None:
            notes["start"] = float(order.time[first])
            if log.dated:
                notes["date"] = (
                    datetime.fromtimestamp(notes["start"], UTC).replace(tzinfo=None).isoformat(" ")
                )
        yield notes


def _account(
    log: Log, reward: Formula, spaces: Spaces, done: str, guessed: bool
) -> Iterator[tuple[str, str]]:
    options = log.options

    def space(value: Any, declared: Any) -> str:
        origin = (
            "declared" if declared is not None else "as in earlier data" if options.spaces else "inferred"
        )
        return f"{one_line(value)}, {origin}"

    yield (
        "Observation",
        _listed(options.observation or [])
        + (f", over the last {spaces.frames} rows" if spaces.frames > 1 else ""),
    )
    if guessed:
        yield "", "(all the other columns: --observation chooses, and should leave out the action's outcomes)"
    yield "", space(spaces.observation.space, options.observation_space)
    if options.next_observation:
        yield "", f"after the step: {_listed(options.next_observation)}"
    yield "Action", _listed(options.action or [])
    yield "", space(spaces.action.space, options.action_space)
    rows = {following for _, following in reward.uses}
    which = (
        "the action's row and the next"
        if len(rows) > 1
        else "the row after the action"
        if True in rows
        else "the action's own row"
    )
    yield "Reward", f"{options.reward}, from {which}"
    for role in ("unit", "episode", "step", "terminated", "truncated"):
        if name := getattr(options, role):
            yield role.capitalize(), name
    if options.done:
        yield "Done", f"{options.done}: {done or 'an end of the kind that the other flag does not mark'}"
    if options.time:
        dates = f", dates as {options.date_format}" if options.date_format else ""
        yield "Time", options.time + dates + (f", cut at gaps over {options.gap}" if options.gap else "")
    if options.episode_length:
        yield "Windows", f"{counted(options.episode_length, 'step')} each"
    elif not (options.episode or options.step or options.terminated or options.truncated or options.done):
        yield (
            "Episodes",
            "none are marked, so each unbroken series is one: --episode or --episode-length cuts them",
        )
    if options.decimal == ",":
        yield "Numbers", "with decimal commas"
    if left := unused(log):
        yield "Not used", _listed(left)


def _listed(names: list[str]) -> str:
    return ", ".join(
        names if len(names) <= 24 else [*names[:3], "...", f"{names[-1]} ({len(names)} columns)"]
    )
