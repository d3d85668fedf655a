"""Adds logs to a folder's data: each episode once, and for good either to learn from or to judge by."""

import copy
import hashlib
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from offbeat.data.dataset import Dataset
from offbeat.data.journal import Journal
from offbeat.errors import InputError
from offbeat.spaces import Spaces
from offbeat.verdict.incumbent import LEAST_EPISODES

HELD_OUT = 0.3


def split(journal: Journal) -> tuple[Dataset, Dataset]:
    """The episodes to learn from, and those to judge by."""
    current = _current(journal.notes)
    return (
        Dataset(journal, [at for at in current if not journal.notes[at]["held_out"]]),
        Dataset(journal, [at for at in current if journal.notes[at]["held_out"]]),
    )


def not_learned_from(data: Dataset, journal: Journal) -> Dataset:
    """The episodes of `data` that are not on the journal's training side."""
    learned = (note for note in journal.notes if not note.get("held_out", True))  # unless still arriving
    training = {note[key] for note in learned for key in ("digest", "head")}
    training.discard(None)
    return data.select(
        np.array([training.isdisjoint((mark["digest"], mark["head"])) for mark in _marks(data)], bool)
    )


def fitted(data: Dataset, spaces: Spaces, owner: str) -> Dataset:
    """`data` in the spaces of `owner`. Another week's log, read alone, has other bounds and labels."""
    ours, theirs = ([*side.observation.leaves, side.action.leaf] for side in (spaces, data.spaces))
    if [(leaf.path, leaf.shape) for leaf in ours] != [(leaf.path, leaf.shape) for leaf in theirs]:
        data.spaces.check_fits(spaces, "The data", owner)
    table, rows = copy.copy(data.steps), np.union1d(data.rows, data.steps.previous[data.rows])
    for at, (leaf, other) in enumerate(zip(ours, theirs, strict=True)):
        if leaf.choices is not None or other.choices is not None:
            values = table.action[data.rows] if leaf is ours[-1] else table.observations(rows)[at]
            try:
                leaf.check(values, batched=True)
            except InputError as error:
                raise InputError(
                    f"The data does not fit {owner}, as {error}: leave those episodes out, or start afresh."
                ) from None
    table.spaces = Spaces(spaces.observation.space, spaces.action.space, data.spaces.frames)
    return Dataset(table, data.ids, data.stop)


def take_in(data: Dataset, journal: Journal) -> int:
    """Append the episodes that the journal lacks, and return how many those are."""
    marks = list(_marks(data))
    fresh = _fresh(marks, journal.notes)
    sides = {note["head"]: note["held_out"] for note in journal.notes if note["head"]}
    for at in fresh:  # an episode that has grown keeps its side
        marks[at]["held_out"] = sides.get(marks[at]["head"])
    unplaced = [at for at in fresh if marks[at]["held_out"] is None]
    # The latest stretch of a series; without times, the digests make the order a random one.
    unplaced.sort(key=lambda at: (-marks[at]["start"], marks[at]["digest"]))
    earlier = [journal.notes[at]["held_out"] for at in _current(journal.notes)]
    total = len(earlier) + len(unplaced)
    wanted = max(round(HELD_OUT * total), min(LEAST_EPISODES, total // 2)) - sum(earlier)
    for rank, at in enumerate(unplaced):
        marks[at]["held_out"] = rank < wanted
    if fresh:
        first = len(journal.notes)
        data.select(fresh).copy_to(journal)
        for mark in marks:
            del mark["start"]
        journal.note_each(first, [marks[at] for at in fresh])
    return len(fresh)


def _marks(data: Dataset) -> Iterator[dict[str, Any]]:
    """What each episode is known by: its content, all content up to it, and, with a time, its beginning."""
    steps, chain, leaves = data.steps, "", [*data.spaces.observation.leaves, data.spaces.action.leaf]
    places = Counter((note.get("unit"), note.get("start")) for note in data.notes)
    for start, length, note in zip(data.starts, data.lengths, data.notes, strict=True):
        rows = data.rows[start : start + length]
        place = repr((note.get("unit"), note.get("start"))).encode()
        columns = [column[steps.previous[rows]] for column in steps.observation] + [steps.action[rows]]
        columns = [column.astype(leaf.dtype) for column, leaf in zip(columns, leaves, strict=True)]
        digest = _digest(place, *columns, steps.reward[rows])
        chain = _digest(f"{chain}{digest}".encode())
        head = None
        # A clock that restarts with each episode or file tells no episode from another.
        if "start" in note and places[note.get("unit"), note["start"]] == 1:
            absolute = "date" in note or note.get("purpose") == "deployment"
            source = b"" if absolute else repr(note.get("source")).encode()
            head = _digest(place, source, *(column[:1] for column in columns))
        yield {
            "digest": digest,
            "chain": chain,
            "head": head,
            "steps": int(length),
            "start": note.get("start", 0),
        }


def _digest(*parts: bytes | np.ndarray) -> str:
    content = b"".join(part if isinstance(part, bytes) else part.tobytes() for part in parts)
    return hashlib.blake2b(content, digest_size=10).hexdigest()


def _fresh(marks: list[dict[str, Any]], notes: list[dict[str, Any]]) -> list[int]:
    """The positions of the episodes that are new, or longer than they were."""
    given, stored = (Counter(mark["digest"] for mark in side) for side in (marks, notes))
    chains, fresh = {note["chain"] for note in notes}, []
    longest = {note["head"]: note["steps"] for note in notes}
    for at, mark in enumerate(marks):
        if mark["head"]:
            known = mark["digest"] in stored or longest.get(mark["head"], 0) >= mark["steps"]
            longest[mark["head"]] = max(longest.get(mark["head"], 0), mark["steps"])
        elif max(given[mark["digest"]], stored[mark["digest"]]) > 1:
            # Short episodes over few states recur by chance, so only the same log up to here is a repeat.
            known = mark["chain"] in chains
        else:
            known = mark["digest"] in stored
        if not known:
            fresh.append(at)
    return fresh


def _current(notes: list[dict[str, Any]]) -> list[int]:
    """Every episode, but for those that came again with more steps."""
    return sorted({note["head"] or at: at for at, note in enumerate(notes)}.values())
