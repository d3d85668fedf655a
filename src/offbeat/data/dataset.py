"""A dataset: a selection of the episodes in a table of steps."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, overload

import numpy as np

from offbeat.data.journal import Journal
from offbeat.data.steps import CALLED, EXPLORED, RESET, RETURNED, TERMINATED, TRUNCATED, UNSEEN, Steps
from offbeat.errors import InputError
from offbeat.spaces import Spaces

_COPY_BYTES = 2**26


@dataclass(frozen=True)
class Episode:
    """T steps in the user's units. `observations` has T+1 entries, nested as the space is."""

    observations: Any
    actions: np.ndarray
    rewards: np.ndarray
    terminated: bool
    complete: bool
    """False if the episode was cut short, by a budget or a crash: its rewards do not add up to a return."""
    explored: np.ndarray
    notes: dict[str, Any]

    @property
    def truncated(self) -> bool:
        return not self.terminated

    def __len__(self) -> int:
        return len(self.rewards)


class Dataset:
    """Episodes of one table, in the order they began. Those that hold no step are left out."""

    def __init__(
        self, steps: Steps, episodes: Sequence[int] | np.ndarray | None = None, stop: int | None = None
    ) -> None:
        """All episodes, or those with these numbers, as they stood before row `stop`."""
        self.steps, self.spaces = steps, steps.spaces
        self.stop = steps.size if stop is None else stop
        chosen = np.zeros(len(steps.notes), bool)
        chosen[slice(None) if episodes is None else np.asarray(episodes, int)] = True
        owner = steps.episode[: self.stop]
        rows = np.flatnonzero(chosen[owner] & (steps.flags[: self.stop] & RETURNED > 0)).astype(np.int32)
        self.rows = rows[np.argsort(owner[rows], kind="stable")]
        """The rows of the steps, episode by episode."""
        lengths = np.bincount(owner[rows], minlength=len(chosen))
        self.ids = np.flatnonzero(lengths)
        self.lengths = lengths[self.ids]
        self.starts = np.cumsum(self.lengths) - self.lengths
        """Where each episode begins in `rows`."""

    @property
    def num_steps(self) -> int:
        return len(self.rows)

    @property
    def episodes(self) -> Sequence[Episode]:
        return _Episodes(self)

    @property
    def notes(self) -> list[dict[str, Any]]:
        return [self.steps.notes[episode] for episode in self.ids]

    @cached_property
    def returns(self) -> np.ndarray:
        """Each episode's sum of rewards; see `complete` for those that are whole returns."""
        return np.add.reduceat(self.steps.reward[self.rows], self.starts)

    @cached_property
    def scores(self) -> np.ndarray:
        """The same as `returns`, unless the environment is judged by another reward than it teaches."""
        return np.add.reduceat(self.steps.score[self.rows], self.starts)

    @cached_property
    def terminated(self) -> np.ndarray:
        return self._last_flags() & TERMINATED > 0

    @cached_property
    def complete(self) -> np.ndarray:
        return self._last_flags() & (TERMINATED | TRUNCATED) > 0

    @property
    def whole_returns(self) -> np.ndarray:
        """The returns of the complete episodes, or of all if there is none."""
        return self.returns[self.complete] if self.complete.any() else self.returns

    @property
    def unseen(self) -> np.ndarray:
        """Which episodes' last observation is only a stand-in."""
        return self._last_flags() & UNSEEN > 0

    @property
    def step_numbers(self) -> np.ndarray:
        """For each of `rows`, how many steps of its episode came before."""
        return np.arange(self.num_steps) - np.repeat(self.starts, self.lengths)

    def _last_flags(self) -> np.ndarray:
        return self.steps.flags[self.rows[self.starts + self.lengths - 1]]

    def rows_with_resets(self) -> np.ndarray:
        """The rows of every observation: T+1 for each episode."""
        return np.insert(self.rows, self.starts, self.steps.previous[self.rows[self.starts]])

    def select(self, which: Any) -> Dataset:
        """The episodes at these positions, or under this mask."""
        return Dataset(self.steps, self.ids[which], self.stop)

    def __repr__(self) -> str:
        return f"Dataset({len(self.ids):,} episodes, {self.num_steps:,} steps)"

    def copy_to(self, table: Steps, **facts: Any) -> None:
        """Append these episodes to another table, adding `facts` to their notes."""
        self.spaces.check_fits(table.spaces, "The data", "the environment", narrower=True)
        source = self.rows_with_resets()
        start, first = table.size, len(table.notes)
        table.reserve(len(source))
        table.note_each(first, [{"purpose": "given"} | notes | facts for notes in self.notes])
        stacked = table.spaces.frames > 1
        if stacked and self.spaces.frames != table.spaces.frames:
            raise InputError("The environment stacks its frames, and the data was not recorded that way.")
        chunk = max(1, _COPY_BYTES // (8 * self.spaces.observation.features))
        for at in range(0, len(source), chunk):
            rows = source[at : at + chunk]
            into = slice(start + at, start + at + len(rows))
            for column, array in zip(table.observation, self.steps.observations(rows), strict=True):
                column[into] = array[:, -1] if stacked else array
        into = slice(start, start + len(source))
        table.episode[into] = first + np.repeat(np.arange(len(self.ids)), self.lengths + 1)
        for name in ("action", "reward", "score"):
            table.columns[name][into] = self.steps.columns[name][source]
        # One by one and in order, which a slice does not promise, so that a kill leaves no gap.
        table.flags.put(np.arange(into.start, into.stop), self.steps.flags[source])
        table.size += len(source)
        table.link(start)

    def save(self, folder: str | Path) -> None:
        """Write these episodes to a new folder, in offbeat's own format."""
        if Path(folder).exists() and any(Path(folder).iterdir()):
            raise InputError(f"{folder} is not empty: choose a new folder for the dataset.")
        journal = Journal(Path(folder), self.spaces)
        with journal.closed_to_readers():
            self.copy_to(journal)

    @classmethod
    def from_arrays(
        cls,
        spaces: Spaces,
        observations: Sequence[np.ndarray],
        actions: np.ndarray,
        rewards: np.ndarray,
        lengths: np.ndarray,
        terminated: np.ndarray,
        unseen: np.ndarray | None = None,
        notes: list[dict[str, Any]] | None = None,
        cut: np.ndarray | None = None,
    ) -> Dataset:
        """Episodes that lie one after another, in memory.

        `observations` has an array for each leaf of the space, with T+1 rows for each episode, and is used
        without a copy. `actions` and `rewards` have T. The rest have an entry for each episode; `unseen`
        marks those whose last observation is only a stand-in, and `cut` those that are not complete.
        """
        steps = Steps(spaces)
        last = np.cumsum(lengths + 1) - 1
        flags = np.full(len(rewards) + len(lengths), CALLED | RETURNED, np.uint8)
        flags[last] |= np.where(terminated, TERMINATED, TRUNCATED).astype(np.uint8)
        if unseen is not None:
            flags[last[unseen]] |= UNSEEN
        if cut is not None:
            flags[last[cut]] &= ~np.uint8(TRUNCATED)
        flags[last - lengths] = RESET
        columns = {f"observation-{index}": array for index, array in enumerate(observations)}
        for name, values in (("action", actions), ("reward", rewards)):
            shape, dtype = steps.layout()[name]
            columns[name] = np.zeros((len(flags), *shape), dtype)
            columns[name][flags != RESET] = values
        episode = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths + 1)
        steps.attach(columns | {"score": columns["reward"], "episode": episode, "flags": flags})
        steps.size, steps.notes = len(flags), notes or [{}] * len(lengths)
        steps.link()
        return cls(steps)


class _Episodes(Sequence[Episode]):
    """Builds an episode only when it is asked for."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset

    def __len__(self) -> int:
        return len(self._dataset.ids)

    @overload
    def __getitem__(self, index: int) -> Episode: ...
    @overload
    def __getitem__(self, index: slice) -> list[Episode]: ...
    def __getitem__(self, index: int | slice) -> Episode | list[Episode]:
        if isinstance(index, slice):
            return [self[position] for position in range(len(self))[index]]
        data, steps = self._dataset, self._dataset.steps
        rows = data.rows[data.starts[index] :][: data.lengths[index]]
        observations = steps.observations(np.insert(rows, 0, steps.previous[rows[0]]))
        return Episode(
            observations=data.spaces.observation.join(observations),
            actions=steps.action[rows],
            rewards=steps.reward[rows],
            terminated=bool(data.terminated[index]),
            complete=bool(data.complete[index]),
            explored=steps.flags[rows] & EXPLORED > 0,
            notes=steps.notes[data.ids[index]],
        )
