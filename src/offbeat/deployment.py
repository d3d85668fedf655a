"""`deploy`: the policy in service at work, with every step journalled. It needs no JAX."""

import threading
import time
import uuid
import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from offbeat.data import journal as journals
from offbeat.data.dataset import Dataset
from offbeat.data.journal import Journal
from offbeat.data.steps import TERMINATED, TRUNCATED, Steps
from offbeat.envs.guard import Guard
from offbeat.envs.meter import choose
from offbeat.errors import InputError
from offbeat.evaluation import guard_for
from offbeat.explorers.base import Explorer, Probe
from offbeat.explorers.uniform import Random
from offbeat.folder import DamagedFileError
from offbeat.policy.frozen import Policy, load_policy
from offbeat.policy.players import AnyPolicy, Player, as_policy, for_episode
from offbeat.rounds.folder import DATA, HEADER, Rounds, version
from offbeat.settings import Count, Positive, Share, read
from offbeat.spaces import Spaces
from offbeat.stages.keep import AboveMean
from offbeat.verdict.proposals import unbounded


def deploy(
    source: str | Path,
    log: str | Path,
    explore: float = 0.0,
    *,
    baseline: AnyPolicy | None = None,
    guard: Guard | str | None = None,
    unguarded: bool = False,
    explorer: Explorer | str | None = None,
    episode_length: int | None = None,
    seed: int | None = None,
) -> Agent:
    """Run the policy in service, and record what happens for the next `improve`.

    Args:
        source: An improve folder. A run's folder or a policy file is run as it is.
        log: The folder to record in. Many processes may share it.
        explore: The share of steps that explore, in the half of the episodes that explore at all.
        baseline: Today's controller. It is in service until a round has won.
        guard: Takes each observation and action, and returns the action that is allowed.
        unguarded: Run a policy that was trained behind a guard without one.
        explorer: By default `Random()`. `"least-seen"` is fitted to the folder's data first, with JAX.
        episode_length: Record a long series as windows of this many steps. By default as the logs were cut.
        seed: For exploration. By default each agent draws its own.
    """
    explore, seed = read("explore", explore, Share), read("seed", seed, Count | None)
    service = _service(Path(source), baseline)
    if episode_length is not None:
        service = replace(service, window=read("episode_length", episode_length, Positive[int]))
    guard, rng = guard_for(service.policy, guard, unguarded), np.random.default_rng(seed)
    if explorer is not None and not explore:
        raise InputError("An explorer does nothing while explore is 0: set explore too, such as 0.1.")
    exploration = _exploration(explorer, explore, Path(source), service.spaces, rng) if explore else None
    return Agent(service, Path(log), guard, exploration, rng)


@dataclass(frozen=True)
class _Service:
    policy: Callable[[Any], Any]
    spaces: Spaces
    version: str
    rounds: int = 0
    """How many had finished."""
    bar: float | None = None
    """The mean return of their data."""
    window: int | None = None
    columns: Sequence[str] = ()
    """The names of an observation's elements in the logs."""


def _service(source: Path, baseline: AnyPolicy | None) -> _Service:
    if not (source / HEADER).is_file():
        policy = load_policy(source)
        return _Service(policy, policy.spaces, str(source))
    rounds = Rounds(source)
    finished, serving = rounds.all, rounds.in_service
    if serving is None and baseline is None:
        raise InputError(
            f"No policy of {source} has been judged better, so your own controller is still in service: "
            "pass it as baseline."
        )
    return _Service(
        finished[serving - 1].policy if serving else as_policy(baseline),  # type: ignore[arg-type]
        rounds.spaces,
        version(serving),
        len(finished),
        finished[-1].record["data"]["mean_return"] if finished else None,
        rounds.header["reading"].get("episode_length"),
        rounds.header["reading"].get("observation", ()),
    )


def _exploration(
    explorer: Any, epsilon: float, source: Path, spaces: Spaces, rng: np.random.Generator
) -> tuple[Explorer, Probe]:
    if isinstance(explorer, str):
        from offbeat.recipes.parts import build  # imports JAX

        explorer = build("explorer", explorer, spaces.action.kind)
    explorer = replace(explorer or Random(), epsilon=epsilon)
    explorer.check(spaces.action.kind)
    stored = type(explorer) is not Random and (source / DATA).is_dir()
    data = Dataset(Journal(source / DATA) if stored else Steps(spaces))
    return explorer, explorer.fit(data, [int(rng.integers(2**32))])


@dataclass(slots=True)
class _Unit:
    """One unit's open episode."""

    policy: Callable[[Any], Any]
    frames: list[np.ndarray]
    """The latest observation, with its history."""
    guard: Guard | None
    act: Any = None
    """The policy behind this window's gate."""
    row: int = 0
    steps: int = 0
    total: float = 0.0


class Agent:
    """Acts for any number of units, from any thread. It writes a journal of its own inside the log folder."""

    def __init__(
        self,
        service: _Service,
        log: Path,
        guard: Guard | None,
        exploration: tuple[Explorer, Probe] | None,
        rng: np.random.Generator,
    ) -> None:
        if log.is_file() or any((log / name).exists() for name in (HEADER, journals.HEADER, "run.json")):
            raise InputError(f"{log} is not a folder of deployed logs: choose another for log.")
        self._service, self._guard, self._exploration, self._rng = service, guard, exploration, rng
        self.spaces, self.version = service.spaces, service.version
        """`version` is what runs: `round 2`, `baseline`, or a policy's path."""
        ours = isinstance(service.policy, Policy)
        role = "policy" if ours else "baseline"
        self._player = Player(service.policy, self.spaces if ours else unbounded(self.spaces), role, copies=2)
        self.good_episodes = self._earlier_good_episodes(log)
        """Whole episodes since the last round whose return is above the mean of its data."""
        self._folder = log / f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{uuid.uuid4().hex[:8]}"
        self._journal: Journal | None = Journal(self._folder, self.spaces)
        self._units: dict[Hashable, _Unit] = {}
        self._lock = threading.Lock()

    @property
    def retrain_due(self) -> bool:
        """Paper B's rule for the next round: 20 good episodes."""
        return self.good_episodes >= AboveMean().episodes

    def reset(self, observation: Any, *, unit: Hashable = None) -> Any:
        """Start an episode for `unit`, and return its first action. One that was open is cut short."""
        with self._lock:
            journal = self._open()
            self._units.pop(unit, None)
            guard = for_episode(self._guard, "guard", shared=True)
            episode = _Unit(self._controller(), self._frames(observation, None), guard)
            self._start(journal, episode, unit)
            return self._act(journal, episode, unit)

    def step(
        self,
        observation: Any,
        reward: float,
        terminated: bool = False,
        truncated: bool = False,
        *,
        unit: Hashable = None,
    ) -> Any:
        """Record what the last action led to, and return the next; or None, if the episode has ended."""
        with self._lock:
            journal = self._open()
            # Until an action is returned the episode is out, so no transition can span a step that failed.
            if (episode := self._units.pop(unit, None)) is None:
                whose = "" if unit is None else f" for unit {unit!r}"
                raise InputError(f"No episode is open{whose}: call reset first.")
            episode.frames, reward = self._frames(observation, episode.frames), _finite(reward)
            episode.steps, episode.total = episode.steps + 1, episode.total + reward
            full = episode.steps == self._service.window
            end = TERMINATED if terminated else TRUNCATED if truncated or full else 0
            journal.finish(episode.row, episode.frames, reward, reward, end)
            if end and self._service.bar is not None:
                self.good_episodes += episode.total > self._service.bar
            if terminated or truncated:
                return None
            if full:
                self._start(journal, episode, unit)
            return self._act(journal, episode, unit)

    def close(self) -> None:
        with self._lock:
            journal, self._journal = self._journal, None
            if journal is not None:
                journal.flush()

    def __enter__(self) -> Agent:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open(self) -> Journal:
        if self._journal is None:
            raise InputError("The agent is closed: call deploy again.")
        return self._journal

    def _controller(self) -> Callable[[Any], Any]:
        act, actions = self._player.episode(), self.spaces.action
        if self._player.spaces is self.spaces:
            return act

        def within_bounds(observation: Any) -> Any:
            wanted = act(observation)
            action = actions.conform(wanted)
            if (action != wanted).any():
                warnings.warn(
                    f"The baseline's action was clipped to {actions.space}: if its range is wider, "
                    "declare action_space when you give the logs to a new folder.",
                    stacklevel=1,
                )
            return action

        return within_bounds

    def _frames(self, observation: Any, earlier: list[np.ndarray] | None) -> list[np.ndarray]:
        """The checked leaves. With a history, the latest row alone will do, and is added to the `earlier`."""
        whole = self.spaces.observation
        try:
            if isinstance(observation, Mapping) and isinstance(whole.space, Box) and self._service.columns:
                observation = _in_order(observation, self._service.columns)
            if self.spaces.frames > 1:
                observation = whole.join(_with_history(self.spaces, observation, earlier))
            return [array.copy() for array in whole.split(observation)]
        except InputError as error:
            raise InputError(f"The agent cannot act, as {error}: call reset to go on.") from None

    def _start(self, journal: Journal, episode: _Unit, unit: Hashable) -> None:
        notes = {"policy": self.version, "round": self._service.rounds, "start": time.time()}
        notes |= {} if unit is None else {"unit": str(unit)}
        episode.row = journal.start(episode.frames, purpose="deployment", **notes)
        episode.act, episode.steps, episode.total = episode.policy, 0, 0.0
        if self._exploration:
            explorer, probe = self._exploration
            episode.act = explorer.episode(episode.policy, probe, self.spaces, self._rng)

    def _act(self, journal: Journal, episode: _Unit, unit: Hashable) -> Any:
        observation = self.spaces.observation.join([array[()] for array in episode.frames])
        action, flags = choose(episode.act, episode.guard, self.spaces, observation)
        episode.row = journal.call(episode.row, action, flags)
        self._units[unit] = episode
        return action

    def _earlier_good_episodes(self, log: Path) -> int:
        count = 0
        for header in log.glob(f"*/{journals.HEADER}"):
            try:
                data = Dataset(Journal(header.parent))
            except DamagedFileError as error:  # an old log must not keep a service from starting
                warnings.warn(str(error), stacklevel=1)
                continue
            data.spaces.check_fits(self.spaces, f"The log in {header.parent}", "the policy")
            if self._service.bar is not None and data.num_steps:
                recent = np.array([note.get("round") == self._service.rounds for note in data.notes])
                count += int(np.count_nonzero(recent & data.complete & (data.returns > self._service.bar)))
        return count


def _in_order(row: Mapping[str, Any], columns: Sequence[str]) -> np.ndarray:
    if missing := [name for name in columns if name not in row]:
        raise InputError(f"the observation has no {missing[0]!r}")
    return np.hstack([row[name] for name in columns])


def _with_history(spaces: Spaces, observation: Any, earlier: list[np.ndarray] | None) -> list[Any]:
    stacks = []
    for at, leaf in enumerate(spaces.observation.leaves):
        value = leaf.part(observation)
        if np.shape(value) == leaf.shape[1:]:
            value = [*(earlier[at][1:] if earlier else [value] * (spaces.frames - 1)), value]
        stacks.append(value)
    return stacks


def _finite(reward: Any) -> float:
    try:
        value = float(np.asarray(reward).item())
    except TypeError, ValueError:
        value = np.nan
    if not np.isfinite(value):
        raise InputError(f"The reward is {reward!r:.60}, and must be one finite number: call reset to go on.")
    return value
