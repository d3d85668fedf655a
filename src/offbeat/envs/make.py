"""From the name of an environment to the environment."""

import contextlib
import importlib
import re
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium

from offbeat.envs import arcade, robotics
from offbeat.envs.tasks import TASKS, Task
from offbeat.envs.wrappers import AccumulateReward, check_period
from offbeat.errors import InputError, OffbeatError, require, unknown
from offbeat.names import find

CODE_NAME = r"\.py:[^:]*$|:[\w.]+$"
"""Tells `module:name` from a Gymnasium id such as `module:Name-v0`."""

_FAMILIES: dict[str, Callable[..., gymnasium.Env]] = {
    "locomotion": gymnasium.make,
    "adroit": robotics.make_adroit,
    "maze": robotics.make_maze,
    "kitchen": robotics.make_kitchen,
}

# How the ids of each optional package begin, and what registers them.
_PACKAGES = {
    r"ALE/|\w+NoFrameskip-v": arcade.register_atari,
    r"MinAtar/": arcade.register_minatar,
    r"AdroitHand|AntMaze_|PointMaze_|FrankaKitchen|Fetch[A-Z]|Hand(Reach|Manipulate)": robotics.register,
}


def make_env(name: str, **env_args: Any) -> gymnasium.Env:
    """The environment behind a task name, a Gymnasium id, `module:factory` or `file.py:factory`.

    `env_args` go to its constructor, except `accumulate=N`, which pays the rewards of every N steps as one.
    """
    if not isinstance(name, str):
        raise InputError(f"An environment's name is text, such as 'hopper' or 'CartPole-v1', not {name!r}.")
    if name in TASKS:
        task = TASKS[name]
        build = _task_builder(name, task)
        defaults = {"max_episode_steps": task.horizon, "disable_env_checker": True, **task.arguments}
        env_args = defaults | env_args
    elif re.search(CODE_NAME, name):
        build = _factory(name)
    else:
        build = _id_builder(name)

    period = env_args.pop("accumulate", None)
    if period is not None:
        check_period(period)  # before a slow simulator is started
    try:
        env = build(**env_args)
    except OffbeatError:
        raise
    except Exception as error:
        raise _explain(name, env_args, error) from error
    if not isinstance(env, gymnasium.Env):
        raise InputError(f"{name} returned {type(env).__name__}: a factory must return a gymnasium.Env.")
    return env if period is None else AccumulateReward(env, period)


def horizon_of(env: gymnasium.Env) -> int | None:
    """The smallest limit on an episode's steps that the environment or a wrapper of it declares."""
    limits = []
    while isinstance(env, gymnasium.Wrapper):
        if isinstance(env, gymnasium.wrappers.TimeLimit):
            limits.append(env._max_episode_steps)  # its spec is None unless Gymnasium made the environment
        env = env.env
    if env.spec is not None and env.spec.max_episode_steps is not None:
        limits.append(env.spec.max_episode_steps)
    return min(limits, default=None)


def _task_builder(name: str, task: Task) -> Callable[..., gymnasium.Env]:
    if task.extra == "robotics":
        robotics.register(name)
    else:
        require("mujoco", task.extra, name)
    return partial(_FAMILIES[task.family], task.simulator)


def _factory(name: str) -> Callable[..., Any]:
    factory = find(name)
    if not callable(factory):
        raise InputError(f"{name} cannot be called: name a function or class that makes the environment.")
    return factory


def _id_builder(name: str) -> Callable[..., gymnasium.Env]:
    module, _, env_id = name.rpartition(":")
    for beginning, register in _PACKAGES.items():
        if re.match(beginning, env_id):
            register(env_id)
    if module:
        try:
            importlib.import_module(module)
        except Exception as error:
            raise InputError(f"Cannot load {name}: {type(error).__name__}: {error}") from error
    spec = _spec(env_id)
    if str(spec.entry_point).startswith("gymnasium.envs.mujoco"):
        require("mujoco", "mujoco", env_id)
    builders = {"ALE": arcade.make_atari, "MinAtar": arcade.make_minatar}
    return partial(builders.get(spec.namespace or "", gymnasium.make), spec.id)


def _spec(env_id: str) -> gymnasium.envs.registration.EnvSpec:
    if not _versions(env_id):
        # The id, or the one that was meant, may belong to any optional package that is installed.
        for register in _PACKAGES.values():
            with contextlib.suppress(InputError):
                register(env_id)
    if not (versions := _versions(env_id)):
        raise unknown("environment", env_id, [*TASKS, *gymnasium.registry])
    return max(versions, key=lambda spec: spec.version or 0)


def _versions(env_id: str) -> list[gymnasium.envs.registration.EnvSpec]:
    """The registered id itself, or all its versions where it names none."""
    return [spec for key, spec in gymnasium.registry.items() if env_id in (key, key.rpartition("-v")[0])]


def _explain(name: str, env_args: dict[str, Any], error: Exception) -> InputError:
    # Gymnasium re-raises a constructor's TypeError with every argument appended.
    reason = " ".join(str(error).partition(" was raised from the environment creator")[0].split())
    refused = re.search(r"unexpected keyword argument '(\w+)'", reason)
    if refused and refused[1] in env_args:
        return InputError(f"{name} takes no argument {refused[1]!r}: check its spelling, or leave it out.")
    return InputError(f"Cannot make {name}: {type(error).__name__}: {reason}")
