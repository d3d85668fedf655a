"""`collect`: record any policy's episodes as a dataset."""

import contextlib
from collections.abc import Mapping
from dataclasses import astuple
from pathlib import Path
from typing import Any

import numpy as np

from offbeat.data.dataset import Dataset
from offbeat.data.journal import Journal, check_room
from offbeat.data.load import load_dataset
from offbeat.envs.copies import Environment, open_copies
from offbeat.envs.guard import Guard
from offbeat.envs.meter import Meter
from offbeat.errors import InputError, RunError
from offbeat.evaluation import guard_for
from offbeat.events import Events, Listener, Stopped, stopping_on_interrupt
from offbeat.explorers.base import Explorer
from offbeat.explorers.schedule import Exploration
from offbeat.folder import locked, read_json, write_json
from offbeat.policy.frozen import Policy
from offbeat.policy.players import AnyPolicy, Player, as_policy
from offbeat.recipes.fingerprint import data_digest, fingerprint
from offbeat.settings import Count, Positive, Share, read
from offbeat.stages.collect import Collect, playing

HEADER = "collection.json"
_EPISODES, _EXPLORER = range(2)
_SHOWN = ("env", "steps", "seed", "envs", "horizon", "noise", "guard")


def collect(
    policy: AnyPolicy,
    env: Environment,
    steps: int | str,
    out: str | Path,
    seed: int = 0,
    *,
    noise: float = 0.0,
    explorer: Explorer | str | Mapping[str, Any] | None = None,
    data: Dataset | str | Path | None = None,
    envs: int = 1,
    env_args: Mapping[str, Any] | None = None,
    horizon: int | None = None,
    guard: Guard | str | None = None,
    unguarded: bool = False,
    restarts: int | None = None,
    timeout: float | None = None,
    on_event: Listener | None = None,
) -> Dataset:
    """Record `steps` calls of `env.step`, and never one more. The same call resumes a stopped collection.

    Args:
        policy: One of ours, its path, any function of the observation, or `file.py:function`.
        env: A Gymnasium id, a task name, `file.py:factory`, a factory, or one live instance.
        steps: A number, or text such as "100k". The last episode is cut there.
        out: A new folder, which `load_dataset` opens and `train` takes as `data=`.
        seed: The same seed gives the same episodes.
        noise: Gaussian, in half-ranges of the action; for discrete actions, the chance of a uniform one.
        explorer: An explorer, its name, or a table of its `type` and settings.
        data: Earlier episodes for the explorer to fit on. They are not copied to `out`.
        envs: How many copies of the environment to run, each in a process.
        env_args: Arguments for the environment's constructor or factory.
        horizon: The most steps in an episode. By default the environment's own limit, or else 1,000.
        guard: Takes each observation and action, and returns the action that is allowed.
        unguarded: Run a policy that was trained behind a guard without one.
        restarts: How many times a failed simulator is rebuilt. By default 3, and once more per 100 steps.
        timeout: Seconds after which a reset or a step counts as hung.
        on_event: Called with each `Event`. Returning False stops the collection.
    """
    policy, folder = as_policy(policy), Path(out)
    cap, seed = read("steps", steps, Positive[int]), read("seed", seed, Count)
    noise, envs = read("noise", noise, Share), read("envs", envs, Positive[int])
    horizon, restarts = (
        read("horizon", horizon, Positive[int] | None),
        read("restarts", restarts, Count | None),
    )
    timeout = read("timeout", timeout, Positive[float] | None)
    guard = guard_for(policy, guard, unguarded)
    given = data if data is None or isinstance(data, Dataset) else load_dataset(data)

    with open_copies(env, env_args, horizon, envs, timeout) as (copies, description):
        spaces, limit = description.spaces(), description.limit(horizon)
        player = Player(policy, spaces, copies=envs)
        chosen, described = (None, None) if explorer is None else _built(explorer, spaces.action.kind)
        if given is not None:
            if chosen is None:
                raise InputError("The data is only for an explorer to fit on: name one, or leave data out.")
            given.spaces.check_fits(spaces, "The data", "the environment")
        request = {
            "env": env if isinstance(env, str) else None,
            "env_args": fingerprint(sorted((env_args or {}).items())),
            "spaces": spaces.to_json(),
            "policy": fingerprint(astuple(policy.actor) if isinstance(policy, Policy) else policy),
            "steps": cap,
            "seed": seed,
            "envs": envs,
            "horizon": limit,
            "noise": noise,
            "explorer": described,
            "data": given and data_digest(given),
            "guard": guard is not None,
        }
        _check_is_ours(folder)
        with locked(folder):
            check_room(folder, spaces, cap)
            _claim(folder, request)
            journal, events = Journal(folder, spaces), Events([on_event] if on_event else [], cap)
            meter = Meter(copies, journal, limit, events, guard, restarts)
            meter.assumed_horizon = horizon is None and description.horizon is None
            meter.begin(0, Collect.purpose, cap)

            def known(taken: int) -> Dataset:
                new = Dataset(journal, stop=meter.cursor(taken))
                if given is None:
                    return new
                return load_dataset([given, new]) if new.num_steps else given

            def episode_rng(number: int) -> np.random.Generator:
                return np.random.default_rng([seed, _EPISODES, number])

            exploration = Exploration(chosen, known, (seed, _EXPLORER), cap) if chosen else None
            events.stage, events.spent = "collect", meter.taken
            with stopping_on_interrupt(events, folder), contextlib.suppress(Stopped):
                try:
                    events.emit("stage")
                    meter.run(playing(meter, player, episode_rng, noise, exploration, {}))
                except RunError as error:
                    kept = f"the {events.spent:,} steps paid for are kept in {folder}"
                    raise RunError(f"{str(error).removesuffix('.')}; {kept}.") from error.__cause__
                finally:
                    journal.flush()
    return Dataset(Journal(folder))


def _built(explorer: Any, kind: str) -> tuple[Explorer | None, Any]:
    """The explorer, and its description."""
    from offbeat.recipes.parts import assign, describe  # imports JAX

    chosen = assign(Collect(), "explorer", explorer, "collect", kind).explorer
    return chosen, describe(chosen)


def _check_is_ours(folder: Path) -> None:
    if folder.is_file():
        raise InputError(f"{folder} is a file: choose a folder for the dataset.")
    # A kill can leave the lock, or half a header, in a folder that holds nothing yet.
    others = [path for path in folder.glob("*") if path.name != "lock" and not path.name.startswith(HEADER)]
    if others and not (folder / HEADER).exists():
        raise InputError(f"{folder} is not empty: choose a new folder for the dataset.")


def _claim(folder: Path, request: dict[str, Any]) -> None:
    """Store the request, or refuse if the folder holds another."""
    if not (folder / HEADER).exists():
        write_json(folder / HEADER, {"request": request})
    stored = read_json(folder / HEADER)["request"]
    for key, now in request.items():
        before = stored.get(key)
        # A factory or an instance is known only by its spaces.
        if before != now and not (key == "env" and None in (before, now)):
            what = f"{key} = {before}, not {now}" if key in _SHOWN else f"a different {key} argument"
            what = "other spaces" if key == "spaces" else what
            raise InputError(f"{folder} holds a collection with {what}: choose another folder.")
