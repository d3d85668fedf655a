"""The table of steps: append-only columns in the user's units.

A reset adds a row that holds an observation. A step adds a row that holds the action, and the reward and
observation that came back, so an episode of T steps has T+1 rows. Rows of several episodes may interleave.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from offbeat.errors import InputError
from offbeat.spaces import Spaces

# The bits of a row's `flags`. A row with none has not been written.
RESET = 1
CALLED = 2
"""The action went to the environment, so the step is charged whether or not it came back."""
RETURNED = 4
TERMINATED = 8
TRUNCATED = 16
"""The episode reached its time limit. One that was cut short has neither end flag."""
GUARDED = 32
EXPLORED = 64
UNSEEN = 128
"""The log lacks the observation after this step, so the row repeats the one before."""

MOST_ROWS = 2**31 - 1


class Steps:
    """The table, in memory."""

    flags: np.ndarray
    episode: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    score: np.ndarray
    """The reward by which an episode is judged, where that is not the one that is learned from."""
    observation: list[np.ndarray]
    """A column for each leaf."""
    previous: np.ndarray
    """The row before in the same episode; a reset's own row."""
    following: np.ndarray
    """The row after in the same episode; the last one's own row."""

    def __init__(self, spaces: Spaces) -> None:
        self.spaces = spaces
        self.size = 0
        self.notes: list[dict[str, Any]] = []
        """What is known of each episode: `stage`, `purpose`, `policy`, `info` and so on."""
        self.previous = self.following = np.zeros(0, np.int32)
        self.attach({name: np.zeros((0, *shape), dtype) for name, (shape, dtype) in self.layout().items()})

    def layout(self) -> dict[str, tuple[tuple[int, ...], np.dtype]]:
        """Each column's name, with the shape and type of one row."""
        action, stacked = self.spaces.action.leaf, self.spaces.frames > 1
        leaves = enumerate(self.spaces.observation.leaves)
        return {
            **{f"observation-{index}": (leaf.shape[stacked:], leaf.dtype) for index, leaf in leaves},
            "action": (action.shape, action.dtype),
            "reward": ((), np.dtype(np.float64)),
            "score": ((), np.dtype(np.float64)),
            "episode": ((), np.dtype(np.int32)),
            "flags": ((), np.dtype(np.uint8)),
        }

    @property
    def row_bytes(self) -> int:
        return sum(map(self._cell_bytes, self.layout()))

    def _cell_bytes(self, column: str) -> int:
        shape, dtype = self.layout()[column]
        return math.prod(shape) * dtype.itemsize

    def attach(self, columns: dict[str, np.ndarray]) -> None:
        """Use these arrays as the columns."""
        self.columns = columns
        *self.observation, self.action, self.reward, self.score, self.episode, self.flags = (
            columns[name] for name in self.layout()
        )
        self.previous, self.following = (
            _longer(links, len(self.flags)) for links in (self.previous, self.following)
        )

    def reserve(self, rows: int) -> None:
        """Make sure that `rows` more rows fit, and a spare one: a file without it is known to be cut."""
        if (needed := self.size + rows + 1) > len(self.flags):
            if needed > MOST_ROWS:
                raise InputError(f"{needed:,} rows are more than the {MOST_ROWS:,} that one table holds.")
            self._grow(min(max(needed, len(self.flags) * 9 // 8 + 256), MOST_ROWS))

    def _grow(self, rows: int) -> None:
        self.attach({name: _longer(column, rows) for name, column in self.columns.items()})

    def note(self, episode: int, **facts: Any) -> None:
        """Add to what is known of an episode; the next unused number starts one."""
        self.note_each(episode, [facts])

    def note_each(self, first: int, facts: Sequence[dict[str, Any]]) -> None:
        """`note` for the episodes from `first` on."""
        for episode, new in enumerate(facts, first):
            if episode == len(self.notes):
                self.notes.append(new)
            else:
                self.notes[episode] = self.notes[episode] | new

    def start(self, observation: Sequence[np.ndarray], **facts: Any) -> int:
        """Open an episode at its first observation, and return that row."""
        self.reserve(1)
        row, episode = self.size, len(self.notes)
        self.note(episode, **facts)
        self._observe(row, observation)
        self.episode[row], self.previous[row], self.following[row] = episode, row, row
        self.flags[row] = RESET
        self.size += 1
        return row

    def call(self, after: int, action: Any, flags: int = 0) -> int:
        """Record that `action` is about to be taken from row `after`, and return its row."""
        self.reserve(1)
        row = self.size
        self.action[row], self.episode[row] = action, self.episode[after]
        self.previous[row], self.following[row], self.following[after] = after, row, row
        self.flags[row] = CALLED | flags
        self.size += 1
        return row

    def finish(
        self, row: int, observation: Sequence[np.ndarray], reward: float, score: float, flags: int = 0
    ) -> None:
        """Record what came back. The flag goes last, so a kill never leaves half a step that counts."""
        self._observe(row, observation)
        self.reward[row], self.score[row] = reward, score
        self.flags[row] |= RETURNED | flags

    def _observe(self, row: int, observation: Sequence[np.ndarray]) -> None:
        stacked = self.spaces.frames > 1
        for column, array in zip(self.observation, observation, strict=True):
            column[row] = array[-1] if stacked else array

    def observations(self, rows: np.ndarray) -> list[np.ndarray]:
        """Each leaf's observations at `rows`, with frames stacked."""
        if self.spaces.frames > 1:
            history = [rows]
            for _ in range(self.spaces.frames - 1):
                history.insert(0, self.previous[history[0]])
            rows = np.stack(history, axis=-1)
        return [column.take(rows, axis=0) for column in self.observation]

    def link(self, start: int = 0) -> None:
        """Work out `previous` and `following` for whole episodes that were written from row `start` on."""
        order = start + np.argsort(self.episode[start : self.size], kind="stable").astype(np.int32)
        self.previous[order] = self.following[order] = order
        continues = self.flags[order[1:]] & RESET == 0
        earlier, later = order[:-1][continues], order[1:][continues]
        self.previous[later], self.following[earlier] = earlier, later


def _longer(column: np.ndarray, rows: int) -> np.ndarray:
    longer = np.zeros((rows, *column.shape[1:]), column.dtype)
    longer[: len(column)] = column[:rows]
    return longer
