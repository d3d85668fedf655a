"""`train`, and `plan`, which shows what it would do."""

import contextlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from offbeat.data.dataset import Dataset
from offbeat.data.journal import Journal, check_room
from offbeat.data.load import load_dataset
from offbeat.envs.copies import Copy, Description, Environment, Local, open_copies
from offbeat.envs.guard import Guard
from offbeat.envs.meter import Meter
from offbeat.envs.monitor import Monitor
from offbeat.envs.tasks import TASKS
from offbeat.errors import InputError, RunError
from offbeat.events import Events, Listener, stopping_on_interrupt
from offbeat.folder import check_is_ours, locked, read_json, write_json
from offbeat.identity import (
    changed_functions,
    default_folder,
    file_digest,
    function_digest,
    settings_digest,
    stored_plan,
)
from offbeat.policy.frozen import Policy
from offbeat.policy.players import AnyPolicy, Player, as_callable
from offbeat.recipes.fingerprint import code_fingerprint, data_digest, digest
from offbeat.recipes.overrides import RunSettings
from offbeat.recipes.plan import Plan, Recipe, recipe_name, resolve
from offbeat.recipes.situation import Situation
from offbeat.run import CURVE, DATA, HEADER, POLICY, RESULT, SNAPSHOTS, Run
from offbeat.runner import HeadStart, least_rows, rehearse, run_stages
from offbeat.settings import Count, Positive, read
from offbeat.spaces import Spaces
from offbeat.stages.base import Context
from offbeat.stages.snapshots import Snapshots
from offbeat.tensorboard import tensorboard_listener

MOST_BUDGET = 1_000_000_000


def train(
    env: Environment,
    budget: int | str,
    recipe: Recipe = "auto",
    seed: int = 0,
    out: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    *,
    envs: int = 1,
    env_args: Mapping[str, Any] | None = None,
    data: Any = None,
    start: Run | str | Path | None = None,
    baseline: AnyPolicy | None = None,
    guard: Guard | str | None = None,
    on_event: Listener | None = None,
    monitor: int | str | None = None,
    monitor_episodes: int = 10,
    tensorboard: bool = False,
    keep_snapshots: bool = False,
) -> Run:
    """Get the best policy out of at most `budget` calls of `env.step`. The same call resumes a stopped run.

    Args:
        env: A Gymnasium id, a task name, `file.py:factory`, a factory, or one live instance.
        budget: A number of steps, or text such as "100k".
        recipe: A name, a TOML file, or a list of stages.
        seed: The same seed gives the same policy on the same machine.
        out: The run's folder; by default one under `runs/`.
        settings: Changes to the recipe, such as `{"offline.updates": 20_000}`.
        envs: How many copies of the environment to run, each in a process.
        env_args: Arguments for the environment's constructor or factory.
        data: Episodes to learn from free of charge: a dataset, or anything that `load_dataset` opens.
        start: A finished run whose learner to take over. Its policy competes in every `Select`.
        baseline: Today's controller. It acts in the warm-up, and each `Select` tests its winner against it.
        guard: Takes each observation and action, and returns the action that is allowed.
        on_event: Called with each `Event`. Returning False stops the run.
        monitor: Score the policy every this many steps, uncharged, on another copy of the environment.
        monitor_episodes: How many episodes each such score takes.
        tensorboard: Write returns and losses to the run's `tensorboard` folder.
        keep_snapshots: Keep the losing candidates' files when the run ends.
    """
    settings, code = dict(settings or {}), [part for part in (env, baseline, guard) if part is not None]
    names = list(map(str, code)) if all(isinstance(part, str | Path) for part in code) else None
    options, guarding = RunSettings.of(settings), None if guard is None else as_callable(guard, "guard")
    seed, envs = read("seed", seed, Count), read("envs", envs, Positive[int])
    every = read("monitor", monitor, Positive[int] | None)
    episodes = read("monitor_episodes", monitor_episodes, Positive[int])

    with contextlib.ExitStack() as stack:
        copies, description = stack.enter_context(
            open_copies(env, env_args, options.horizon, envs, options.timeout)
        )
        spaces = description.spaces()
        head_start = _head_start(data, start, spaces)
        plan = plan_for(env, description, budget, recipe, settings, head_start, baseline is not None)
        player = None if baseline is None else Player(baseline, spaces, "baseline", envs)
        for role, given in ("The run to start from", head_start.start), ("The baseline", player):
            if guard is None and given and isinstance(given.policy, Policy) and given.policy.guarded:
                raise InputError(f"{role} was trained behind a guard: pass guard= too.")
        spare = stack.enter_context(_spare_copy(env, env_args, options.horizon, copies)) if every else []

        request = {
            "env": env if isinstance(env, str) else None,
            "env_args": json.loads(json.dumps(dict(env_args or {}), default=_plainly)),
            "budget": plan.situation.budget,
            "seed": seed,
            "envs": envs,
            "recipe": recipe_name(recipe),
            "settings": settings_digest(settings, None if recipe_name(recipe) else plan),
            "horizon": plan.situation.horizon,
            "precision": options.precision,
            "data": head_start.data and data_digest(head_start.data),
            "start": head_start.start and _start_digest(head_start.start),
            "baseline": baseline is not None,
            "guard": guard is not None,
        }
        folder = default_folder(request, names) if out is None else Path(out)
        bfloat16 = options.bfloat16
        header: dict[str, Any] = {
            "request": request,
            "functions": {
                "environment": file_digest(env),
                "baseline": function_digest(baseline, player and player.policy),
                "guard": function_digest(guard, guarding),
            },
            "spaces": spaces.to_json(),
            "names": plan.names,
            "plan": plan.to_json(),
            "bfloat16": bfloat16,
        }

        check_is_ours(folder, "a run", HEADER, (DATA, POLICY, SNAPSHOTS, RESULT, CURVE))
        stack.enter_context(locked(folder))
        notices: list[str] = []
        if (folder / HEADER).exists():
            stored = read_json(folder / HEADER)
            plan, bfloat16 = stored_plan(folder, stored, header, plan), stored["bfloat16"]
            notices = changed_functions(folder, stored, header, Run(folder).finished)
            if Run(folder).finished:
                Events([on_event] if on_event else []).notice(
                    f"{folder} was finished before: nothing was run."
                )
                return Run(folder)
            header = stored | {"functions": header["functions"]}
        elif out is None and names is None:
            notices = [f'If this run stops, pass out="{folder}" to resume it.']
        check_room(folder / DATA, spaces, least_rows(plan))
        rehearse(plan, spaces, bfloat16, envs, head_start.learners, live=copies[0].make is None)
        listeners = [on_event] if on_event else []
        if tensorboard:
            listeners.append(stack.enter_context(tensorboard_listener(folder / "tensorboard")))
        write_json(folder / HEADER, header)

        events, journal = (
            Events(listeners, plan.situation.budget, plan.updates),
            Journal(folder / DATA, spaces),
        )
        meter = Meter(copies, journal, plan.situation.horizon, events, guarding, options.restarts)
        meter.assumed_horizon = options.horizon is None and description.horizon is None
        watcher = Monitor(spare, meter, folder / CURVE, every, episodes, seed) if every else None
        snapshots = Snapshots(folder / SNAPSHOTS, journal)
        # A run that builds on another must not meet that one's starts again as if they were fresh.
        stream = seed + sum(int(request[key] or "0", 16) << 64 for key in ("start", "data"))
        context = Context(0, stream, bfloat16, journal, meter, events, snapshots, player, watcher)
        for notice in (*plan.notices, *notices):
            events.notice(notice)
        with stopping_on_interrupt(events, folder):
            try:
                run_stages(plan, context, head_start.carry(journal, snapshots.folder), folder, keep_snapshots)
            except RunError as error:
                raise RunError(
                    f"{str(error).removesuffix('.')}; the {events.spent:,} steps paid for are kept in "
                    f"{folder}, where the same command goes on."
                ) from error.__cause__
    return Run(folder)


def plan(
    env: Environment,
    budget: int | str,
    recipe: Recipe = "auto",
    settings: Mapping[str, Any] | None = None,
    *,
    env_args: Mapping[str, Any] | None = None,
    data: Any = None,
    start: Run | str | Path | None = None,
    baseline: AnyPolicy | None = None,
) -> Plan:
    """The stages that `train` would run with these arguments. Takes no step and writes nothing."""
    with open_copies(env, env_args) as (_, description):
        head_start = _head_start(data, start, description.spaces())
        return plan_for(env, description, budget, recipe, settings or {}, head_start, baseline is not None)


def plan_for(
    env: Environment,
    description: Description,
    budget: int | str,
    recipe: Recipe,
    settings: Mapping[str, Any],
    head_start: HeadStart,
    baseline: bool,
) -> Plan:
    spaces, steps = description.spaces(), read("budget", budget, Positive[int])
    if steps > MOST_BUDGET:
        raise InputError(f"The budget is {steps:,} steps, and the most is {MOST_BUDGET:,}.")
    if head_start.data is not None:
        head_start.data.spaces.check_fits(spaces, "The data", "the environment", narrower=True)
    if head_start.start is not None:
        head_start.start.policy.spaces.check_fits(spaces, "The run to start from", "the environment")
    situation = Situation(
        budget=steps,
        horizon=description.limit(RunSettings.of(settings).horizon),
        actions=spaces.action.kind,
        task=env if isinstance(env, str) and env in TASKS else None,
        images=tuple(leaf.shape for leaf in spaces.observation.images),
        given_steps=head_start.data.num_steps if head_start.data else 0,
        inherited=tuple(head_start.learners),
        baseline=baseline,
        action_size=spaces.action.size,
    )
    resolved, asked = resolve(recipe, situation, settings), RunSettings.of(settings).horizon
    if asked and asked > situation.horizon:
        notice = f"The environment's limit of {situation.horizon:,} steps holds: see max_episode_steps."
        return replace(resolved, notices=(*resolved.notices, notice))
    return resolved


def _head_start(data: Any, start: Run | str | Path | None, spaces: Spaces) -> HeadStart:
    if data is not None and not isinstance(data, Dataset):
        declared: dict[str, Any] = {
            "observation_space": spaces.observation.space,
            "action_space": spaces.action.space,
        }
        data = load_dataset(data, **declared)
    return HeadStart(data, start if start is None or isinstance(start, Run) else Run(start))


def _start_digest(start: Run) -> str:
    """A run that kept the policy it began with is another start all the same: its learner has gone on."""
    policy = (start.folder / POLICY).read_bytes()
    kept = start.result["winner"]["name"] == "start"
    return digest(policy, start.header["request"]) if kept else digest(policy)


@contextlib.contextmanager
def _spare_copy(
    env: Environment, env_args: Mapping[str, Any] | None, horizon: int | None, copies: list[Copy]
) -> Iterator[list[Copy]]:
    refusal = InputError(
        "Monitoring needs a second environment, and a live instance has none: leave monitor out."
    )
    if copies[0].make is None:
        raise refusal
    with open_copies(env, env_args, horizon) as (spare, _):
        ours, theirs = copies[0], spare[0]
        if (
            isinstance(ours, Local)
            and isinstance(theirs, Local)
            and ours.env.unwrapped is theirs.env.unwrapped
        ):
            raise refusal
        yield spare


def _plainly(value: Any) -> Any:
    """An environment argument that JSON cannot hold, in a form that is the same in every process."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if callable(value):
        return code_fingerprint(value)
    return type(value).__name__ if " at 0x" in repr(value) else repr(value)
