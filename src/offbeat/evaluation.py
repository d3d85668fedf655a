"""`evaluate`: a fair score for any policy."""

import contextlib
import re
import warnings
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from offbeat.envs.copies import Copy, Local, open_copies
from offbeat.envs.episodes import play
from offbeat.envs.guard import Guard
from offbeat.envs.tasks import TASKS
from offbeat.envs.video import Recorder, prepare_offscreen
from offbeat.errors import InputError
from offbeat.policy.frozen import Policy
from offbeat.policy.players import AnyPolicy, Player, as_callable, as_policy
from offbeat.run import HEADER, Run
from offbeat.settings import Count, Positive, read
from offbeat.summary import counted


def evaluate(
    policy: AnyPolicy,
    env: Any,
    episodes: int = 10,
    seed: int = 0,
    *,
    envs: int = 1,
    env_args: Mapping[str, Any] | None = None,
    horizon: int | None = None,
    guard: Guard | str | None = None,
    unguarded: bool = False,
    video: str | Path | None = None,
    **on_logs: Any,
) -> Any:
    """Play whole episodes, the first reset with `seed`, the next with `seed + 1`, and so on.

    That gives an `Evaluation`. With logs in place of an environment, nothing is played, and the result is a
    `Comparison`: the verdict of `improve`. The logs must have played no part in making the policy.

    Args:
        policy: One of ours, its path, any function of the observation, or `file.py:function`.
        env: A Gymnasium id, a task name, `file.py:factory`, a factory, or one live instance.
            Or logs: a dataset, or anything that `load_dataset` opens.
        episodes: How many to play.
        seed: The first episode's.
        envs: How many copies of the environment to run, each in a process.
        env_args: Arguments for the environment's constructor or factory.
        horizon: The most steps in an episode. By default the environment's own limit, the run's, or 1,000.
        guard: Takes each observation and action, and returns the action that is allowed.
        unguarded: Run a policy that was trained behind a guard without one.
        video: An MP4 or GIF file to record the episodes in. It needs no display.
        on_logs: With logs only: a `baseline` to beat in place of the logging policy, the verdict's
            `settings`, an HTML file to `report` in, and the options of `load_dataset`.
    """
    on_logs = {name: value for name, value in on_logs.items() if value is not None}
    if _is_data(env):
        from offbeat.improvement import compare  # imports JAX

        for name, given in {"env_args": env_args, "guard": guard, "video": video, "envs": envs != 1}.items():
            if given:
                raise InputError(f"No episode is played when a policy is judged on logs: leave {name} out.")
        if horizon is not None:
            on_logs["settings"] = {"horizon": horizon, **on_logs.get("settings", {})}
        return compare(policy, env, seed=seed, **on_logs)
    for name in on_logs:
        raise InputError(f"{name} is for judging a policy on logs, not in an environment: leave it out.")
    trained = _trained_horizon(policy)
    policy, episodes = as_policy(policy), read("episodes", episodes, Positive[int])
    seed, envs = read("seed", seed, Count), read("envs", envs, Positive[int])
    horizon = read("horizon", horizon, Positive[int] | None)
    guard = guard_for(policy, guard, unguarded)
    if video is not None:
        if envs > 1:
            raise InputError("A video shows one copy of the environment: leave envs out.")
        prepare_offscreen()
        if isinstance(env, str):
            env_args = {"render_mode": "rgb_array", **(env_args or {})}
    with contextlib.ExitStack() as stack:
        copies, description = stack.enter_context(open_copies(env, env_args, horizon, envs))
        player = Player(policy, description.spaces(), copies=envs)
        if video is not None:
            copies = [_filmed(copies[0], video, stack)]
        stated = horizon or description.horizon
        limit = description.limit(stated or trained)
        result = play(player, copies, limit, range(seed, seed + episodes), guard)
    if not stated and (cut := np.count_nonzero(result.lengths == limit)):
        warnings.warn(
            f"The environment states no time limit, so {counted(int(cut), 'episode')} ended at "
            f"{limit:,} steps: horizon changes that.",
            stacklevel=2,
        )
    return result


def _trained_horizon(policy: AnyPolicy) -> int | None:
    if isinstance(policy, str | PathLike) and (Path(policy) / HEADER).is_file():
        return Run(Path(policy)).header["request"]["horizon"]
    return None


def _is_data(source: Any) -> bool:
    """An environment's name wins over a folder of the same name."""
    if not isinstance(source, str):
        return not (callable(source) or hasattr(source, "reset") or source is None)
    if source in TASKS or source in gymnasium.registry:
        return False
    return Path(source).exists() or bool(re.search(r"\*|^[^:]*\.[a-z]\w{1,6}$(?<!\.py)", source))


def guard_for(policy: Any, guard: Guard | str | None, unguarded: bool) -> Guard | None:
    """The guard to run `policy` behind. One that was trained behind a guard does not run without, unasked."""
    if guard is None and isinstance(policy, Policy) and policy.guarded and not unguarded:
        raise InputError(
            "The policy was trained behind a guard, and may propose what that forbade: "
            "pass the guard too, or unguarded to run without it."
        )
    return None if guard is None else as_callable(guard, "guard")


def _filmed(copy: Copy, path: str | Path, stack: contextlib.ExitStack) -> Local:
    assert isinstance(copy, Local)
    return Local(stack.enter_context(Recorder(_KeptOpen(copy.env), path)), None)


class _KeptOpen(gymnasium.Wrapper):
    """Closing the recorder must finish the file and leave the environment to its owner."""

    def close(self) -> None:
        pass
