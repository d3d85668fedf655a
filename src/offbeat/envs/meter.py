"""The one place where an environment is stepped. Each call is charged before it is made, and recorded."""

import math
from array import array
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from offbeat.data.steps import CALLED, EXPLORED, GUARDED, TERMINATED, TRUNCATED, Steps
from offbeat.envs.copies import Copy, Failure
from offbeat.envs.guard import Guard, allowed
from offbeat.envs.wrappers import SCORE
from offbeat.errors import EnvironmentFailedError, InputError, OffbeatError
from offbeat.events import Events
from offbeat.policy.players import for_episode
from offbeat.spaces import Spaces

_ROWS_AHEAD = 10_000
_OTHER_START = 1_000_003


@dataclass(frozen=True)
class Job:
    """One episode to play."""

    act: Callable[[Any], Any]
    """From an observation to an action, both in the user's units; or to an `Explored` one."""
    seed: int
    notes: Mapping[str, Any] = field(default_factory=dict)
    limit: int | None = None
    """Cut the episode after this many steps."""


@dataclass(frozen=True)
class Explored:
    """An action to be recorded as exploratory."""

    action: Any


def choose(
    act: Callable[[Any], Any], guard: Guard | None, spaces: Spaces, observation: Any
) -> tuple[Any, int]:
    """The action to take, and the flags that say how it came about."""
    action, flags = act(observation), 0
    if isinstance(action, Explored):
        action, flags = action.action, EXPLORED
    if guard is not None:
        action, changed = allowed(guard, spaces, observation, action)
        flags |= GUARDED * changed
    return action, flags


@dataclass(slots=True)
class _Open:
    job: Job
    observation: Any
    row: int
    guard: Guard | None
    length: int = 0
    score: float = 0.0
    timed_out: bool = False
    info_sums: dict[str, float] = field(default_factory=dict)


class Meter:
    """Steps the copies in rounds, in a fixed order, so that a run repeats for a given number of copies.

    A stage's steps are numbered from its start. Asking for steps that the table already holds takes none,
    which is all there is to resuming. An episode that was open at a crash is simply never continued.
    """

    def __init__(
        self,
        copies: Sequence[Copy],
        table: Steps,
        horizon: int,
        events: Events,
        guard: Guard | None = None,
        restarts: int | None = 0,
    ) -> None:
        """`restarts` is how many failed copies may be rebuilt; None allows 3, and 1 more per 100 steps."""
        self.copies, self.table, self.horizon, self.events = copies, table, horizon, events
        self.guard, self.restarts = guard, restarts
        self.restarted = 0
        self.assumed_horizon = False
        """Whether no one stated the horizon, so that the user should hear when it ends an episode."""
        self._steps_this_time = 0
        self.begin(0, "", 0)

    def begin(self, stage: int, purpose: str, cap: int) -> None:
        """Start a stage that may take `cap` steps, cutting the episodes that the last one left open."""
        table = self.table
        self._open: list[_Open | None] = [None] * len(self.copies)
        self._stamp = {"stage": stage, "purpose": purpose}
        stages = np.array([notes.get("stage", -1) for notes in table.notes], int)
        self._first_episode = int(np.count_nonzero(stages < stage))
        self._next_stage_episode = int(np.count_nonzero(stages <= stage)) if (stages > stage).any() else None
        row_stages = stages[table.episode[: table.size]]
        calls = np.flatnonzero((row_stages == stage) & (table.flags[: table.size] & CALLED > 0))
        self._first_row = int(np.count_nonzero(row_stages < stage))
        self._calls = array("q", calls.tobytes())
        self._firsts = sorted(np.unique(table.episode[calls], return_index=True)[1].tolist())
        self._cap = cap if self._next_stage_episode is None else len(calls)

    @property
    def taken(self) -> int:
        """The steps charged to this stage."""
        return len(self._calls)

    @property
    def begun(self) -> int:
        """This stage's episodes that have taken a step."""
        return len(self._firsts)

    @property
    def episodes(self) -> range:
        """The table's numbers for this stage's episodes."""
        stop = len(self.table.notes) if self._next_stage_episode is None else self._next_stage_episode
        return range(self._first_episode, stop)

    def cursor(self, steps: int) -> int:
        """The table's size just after this stage's first `steps` steps."""
        return self._calls[steps - 1] + 1 if steps else self._first_row

    def begun_within(self, steps: int) -> int:
        return bisect_left(self._firsts, steps)

    def taken_before(self, episode: int) -> int:
        """The stage's steps before its episode of this index took its first."""
        return self._firsts[episode] if episode < self.begun else self.taken

    def run(self, jobs: Iterator[Job], until: int | None = None) -> None:
        """Step until the stage has taken `until` steps or all it may, or until every job has ended."""
        until = self._cap if until is None else min(until, self._cap)
        while self.taken < until:
            self.events.stop_if_asked()
            moving, starting = [], {}
            for index, episode in enumerate(self._open):
                if episode is None and (job := next(jobs, None)):
                    starting[index] = job
                if episode is not None or index in starting:
                    moving.append(index)
                    if len(moving) == until - self.taken:
                        break
            if not moving:
                return
            if starting:
                self._reset(starting)
            self._step(moving)

    def _reset(self, starting: dict[int, Job]) -> None:
        # Room is made now, so that the table seldom grows between two steps of an episode.
        self.table.reserve(
            min(self.horizon * len(self.copies), self._cap - self.taken, _ROWS_AHEAD) + len(starting)
        )
        for index, job in starting.items():
            self.copies[index].send("reset", job.seed)
        for index, job in starting.items():
            guard, attempts = for_episode(self.guard, "guard", shared=len(self.copies) > 1), 0
            while self._open[index] is None:
                try:
                    observation = self.copies[index].receive()
                    row = self.table.start(self._split(observation), **self._stamp, **job.notes)
                    self._open[index] = _Open(job, observation, row, guard)
                except Failure as failure:
                    self._recover(index, failure, "at a reset")
                    # The same start once more, and then others, in case that start is what fails.
                    self.copies[index].send("reset", (job.seed + attempts * _OTHER_START) % 2**31)
                    attempts += 1

    def _step(self, moving: list[int]) -> None:
        table = self.table
        table.reserve(len(moving))
        episodes = [episode for index in moving if (episode := self._open[index])]
        choices = [choose(one.job.act, one.guard, table.spaces, one.observation) for one in episodes]
        for index, episode, (action, flags) in zip(moving, episodes, choices, strict=True):
            if not episode.length:
                self._firsts.append(self.taken)
            episode.row = table.call(episode.row, action, flags)
            self._calls.append(episode.row)
            self.copies[index].send("step", action)
        self.events.spent += len(moving)
        self._steps_this_time += len(moving)

        # Every answer is recorded before anything that might raise is done about one of them.
        failed, ended = [], []
        for index, episode in zip(moving, episodes, strict=True):
            try:
                if (last_info := self._record(episode, *self.copies[index].receive())) is not None:
                    ended.append((episode, last_info))
                    self._open[index] = None
            except Failure as failure:
                failed.append((index, failure, f"at step {episode.length + 1:,} of an episode"))
                self._note_info(episode, {})
                self._open[index] = None
        for episode, last_info in ended:
            self._close(episode, last_info)
        for failure_at in failed:
            self._recover(*failure_at)

    def _record(
        self,
        episode: _Open,
        observation: Any,
        reward: float,
        terminated: bool,
        truncated: bool,
        info: dict[str, float],
    ) -> dict[str, float] | None:
        """Write down a step's answer. If that ends the episode, returns the step's info."""
        score = info.pop(SCORE, reward)
        if not math.isfinite(reward + score):
            raise Failure("returned a reward of NaN or infinity")
        arrays = self._split(observation)
        episode.observation, episode.length, episode.score = (
            observation,
            episode.length + 1,
            episode.score + score,
        )
        if episode.length >= self.horizon and not (terminated or truncated):
            truncated = episode.timed_out = True
        self.table.finish(
            episode.row, arrays, reward, score, TERMINATED if terminated else TRUNCATED * truncated
        )
        sums, info = episode.info_sums, {key: value for key, value in info.items() if math.isfinite(value)}
        for key, value in info.items():
            sums[key] = sums.get(key, 0.0) + value
        return info if terminated or truncated or episode.length == episode.job.limit else None

    def _split(self, observation: Any) -> list[np.ndarray]:
        try:
            return self.table.spaces.observation.split(observation)
        except InputError as error:
            raise Failure(f"returned a bad observation ({error})") from None

    def _note_info(self, episode: _Open, last: dict[str, float]) -> None:
        if episode.info_sums:
            self.table.note(
                int(self.table.episode[episode.row]), info={"sum": episode.info_sums, "last": last}
            )

    def _close(self, episode: _Open, last_info: dict[str, float]) -> None:
        table = self.table
        self._note_info(episode, last_info)
        if episode.timed_out and self.assumed_horizon:
            self.events.notice(
                f"The environment states no time limit, so episodes are truncated at {self.horizon:,} steps: "
                "the horizon setting changes that."
            )
        whole = {"return": episode.score} if table.flags[episode.row] & (TERMINATED | TRUNCATED) else {}
        self.events.emit("episode", {**whole, "length": episode.length})

    def _recover(self, index: int, failure: Failure, when: str) -> None:
        copy = self.copies[index]
        limit = 3 + self._steps_this_time // 100 if self.restarts is None else self.restarts
        what, since, first = f"The environment {failure} {when}", "", not self.restarted
        while copy.make is not None and self.restarted < limit:
            self.restarted += 1
            try:
                copy.rebuild()
            except OffbeatError as error:
                since = f", and could not be rebuilt ({str(error).removesuffix('.')})"
                continue
            if first:
                self.events.notice(f"{what}, and was rebuilt.")
            return
        times = f", after {self.restarted:,} restarts" if self.restarted else ""
        raise EnvironmentFailedError(f"{what}{since}{times}.") from failure.__cause__
