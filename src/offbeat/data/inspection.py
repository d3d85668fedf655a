"""What a careful person checks first in a dataset."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from offbeat.data.dataset import Dataset
from offbeat.data.statistics import rpsv
from offbeat.data.steps import UNSEEN
from offbeat.spaces import ContinuousActions

BINS = 10
JUMP = 8
"""A step is a jump when it moves this many times as far as all but one in twenty do."""
_CHUNK_CELLS = 2**22


def inspect(data: Dataset, action_names: list[str]) -> dict[str, Any]:
    terminated, complete = int(data.terminated.sum()), int(data.complete.sum())
    facts: dict[str, Any] = {
        "episodes": len(data.ids),
        "steps": data.num_steps,
        "terminated": terminated,
        "truncated": complete - terminated,
        "cut_short": len(data.ids) - complete,
    }
    if not data.num_steps:
        return facts
    returns = data.whole_returns
    spread = np.ptp(returns) > 1e-9 * np.abs(returns).max()
    counts, edges = np.histogram(returns, BINS) if spread else (np.array([len(returns)]), returns[[0, 0]])
    return facts | {
        "lengths": _summary(data.lengths),
        "returns": _summary(returns),
        "histogram": {"edges": edges.tolist(), "counts": counts.tolist()},
        "rpsv": rpsv(returns),
        "actions": list(_coverage(data, action_names)),
        "suspicious": [*_jumps(data), *_odd_ends(data)],
    }


def _summary(values: np.ndarray) -> dict[str, float]:
    measures = {"min": np.min, "median": np.median, "mean": np.mean, "max": np.max}
    return {name: float(measure(values)) for name, measure in measures.items()}  # type: ignore[operator]


def _coverage(data: Dataset, names: list[str]) -> Iterator[dict[str, Any]]:
    space, actions = data.spaces.action, data.steps.action[data.rows]
    if not isinstance(space, ContinuousActions):
        counts = np.bincount(space.encode(actions), minlength=space.size)
        for action, count in zip(space.table.tolist(), counts.tolist(), strict=True):
            yield {"action": action, "steps": count}
        return
    for at, values in enumerate(actions.reshape(len(actions), -1).T):
        low, high = float(space.low[at]), float(space.high[at])
        tenths = ((values - low) * space.scale[at] * BINS / 2).clip(0, BINS - 1).astype(int)
        yield {
            "action": names[at] if len(names) == space.size else f"action[{at}]",
            "low": low,
            "high": high,
            **_summary(values),
            "at_bounds": float(np.mean((values <= low) | (values >= high))),
            "histogram": np.bincount(tenths, minlength=BINS).tolist(),
        }


def _finding(data: Dataset, episode: int, step: int, kind: str, problem: str) -> dict[str, Any]:
    """`row` is that of the step, where the episode's rows lie together in a file, and else its first."""
    notes, last = data.steps.notes[data.ids[episode]], int(data.lengths[episode]) - 1
    found = {"episode": notes.get("name", int(episode)), "step": int(step), "source": notes.get("source")}
    if "row" in notes and step == last:
        found |= {"row": notes["last_row"], "source": notes.get("last_source", notes["source"])}
    elif "row" in notes:
        found["row"] = notes["row"] + (int(step) if notes["last_row"] - notes["row"] == last else 0)
    return found | {"kind": kind, "problem": problem}


def _jumps(data: Dataset) -> Iterator[dict[str, Any]]:
    """Steps that look like a reset: an end that the log does not flag."""
    steps = data.steps
    columns = [
        column.reshape(len(column), -1)
        for leaf, column in zip(data.spaces.observation.leaves, steps.observation, strict=True)
        if leaf.choices is None and not leaf.is_image
    ]
    rows = data.rows[steps.flags[data.rows] & UNSEEN == 0]
    if not columns or len(rows) < 20:
        return

    def moves(rows: np.ndarray) -> np.ndarray:
        parts = [column[rows].astype(np.float64) - column[steps.previous[rows]] for column in columns]
        return np.abs(np.concatenate(parts, axis=1))

    chunk = max(1000, _CHUNK_CELLS // sum(column.shape[1] for column in columns))
    usual = np.quantile(moves(rows[:: 1 + len(rows) // chunk]), 0.95, axis=0)
    # What seldom moves at all, such as a switch or a set point, says nothing of resets.
    scale = np.divide(1, usual, out=np.zeros(len(usual)), where=usual > 0)
    for at in range(0, len(rows), chunk):
        sizes = (moves(rows[at : at + chunk]) * scale).max(1)
        for index in np.flatnonzero(sizes > JUMP):
            row = rows[at + index]
            episode = int(data.ids.searchsorted(steps.episode[row]))
            step = data.rows[data.starts[episode] :][: data.lengths[episode]].searchsorted(row)
            problem = (
                f"the observation then jumps {sizes[index]:.0f} times as far as usual: is an end not flagged?"
            )
            yield _finding(data, episode, int(step), "jump", problem)


def _odd_ends(data: Dataset) -> Iterator[dict[str, Any]]:
    lengths, notes = data.lengths, data.notes

    def at_ends(which: Any, kind: str, problem: str) -> Iterator[dict[str, Any]]:
        for episode in np.flatnonzero(which).tolist():
            yield _finding(data, episode, int(lengths[episode]) - 1, kind, problem.format(lengths[episode]))

    single = (lengths == 1) & data.complete
    flood = single & (np.append(single[1:], False) | np.append(False, single[:-1]))
    if not single.all():
        yield from at_ends(flood, "flood", "one of a run of one-step episodes: does an end flag stay on?")
    keys = [(one.get("source"), one.get("unit"), one.get("name")) for one in notes]
    goes_on = [
        key[2] is not None and key == following
        for key, following in zip(keys, [*keys[1:], None], strict=True)
    ]
    flagged = np.array([one.get("end") == "flag" for one in notes])
    yield from at_ends(
        flagged & goes_on & ~flood, "early flag", "flagged as an end, but rows of the same episode follow"
    )
    timed = data.complete & ~data.terminated & ~flood
    if timed.sum() >= 3 and np.mean(lengths[timed] == (limit := int(np.median(lengths[timed])))) > 0.6:
        yield from at_ends(
            timed & (lengths < limit),
            "short",
            f"truncated after {{}} steps, where the others run for {limit}",
        )
        yield from at_ends(
            lengths > limit,
            "long",
            f"{{}} steps long, past the others' limit of {limit}: is an end not flagged?",
        )
    if len(lengths) >= 3 and data.terminated.all() and lengths.min() == lengths.max() > 1:
        yield from at_ends(
            [True],
            "time limit",
            "every episode terminates after {} steps: is that a time limit, to flag as truncated?",
        )
