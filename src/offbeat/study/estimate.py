"""What a study would cost, from a short trial of each simulator and learner on this machine."""

import functools
import itertools
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np

from offbeat.data.dataset import Dataset
from offbeat.data.steps import Steps
from offbeat.envs import meter
from offbeat.envs.copies import open_copies
from offbeat.events import Events
from offbeat.learners.trainer import Trainer, make_setup
from offbeat.recipes.plan import steps_of
from offbeat.stages.online import Online
from offbeat.stages.training import Training
from offbeat.study import sharing
from offbeat.study.engine import worker_count
from offbeat.study.jobs import Job, build_graph, trunk_saves
from offbeat.study.scoring import RANDOM_EPISODES_EACH
from offbeat.study.spec import load_study

_TRIAL_STEPS = 200


@dataclass(frozen=True)
class Estimate:
    """Of the work that is left. Every episode is taken to last its whole horizon."""

    runs: int
    runs_left: int
    updates: int
    updates_unshared: int
    """What the runs that are left would need one by one."""
    steps: int
    """Monitoring and scoring included."""
    core_hours: float
    workers: int
    hours: float
    gigabytes: float


@dataclass(frozen=True)
class _Simulator:
    data: Dataset
    horizon: int
    step_seconds: float


def estimate_study(
    study: str | Path | Mapping[str, Any],
    out: str | Path,
    *,
    workers: int | None = None,
    tasks: Sequence[str] | None = None,
    seeds: Sequence[int] | None = None,
) -> Estimate:
    """Takes 200 random steps in each task and a few updates with each learner, and writes nothing."""
    graph, count = build_graph(load_study(study), Path(out).resolve(), tasks, seeds), worker_count(workers)
    simulators: dict[str, _Simulator] = {}
    learners: dict[Any, tuple[float, int]] = {}
    finish: dict[Job, float] = {}
    updates = steps = disk = 0
    seconds = 0.0
    for job in graph.pending:
        if job.task.label not in simulators:
            simulators[job.task.label] = _try_simulator(job)
        simulator, cost = simulators[job.task.label], 0.0
        episodes = job.task.episodes * (bool(job.record) if job.stages else RANDOM_EPISODES_EACH)
        played = episodes * simulator.horizon
        for stage, own_steps, own_updates, snapshots in _own_work(job):
            played += own_steps
            if isinstance(stage, Training):
                if stage.learner not in learners:
                    learners[stage.learner] = _try_learner(stage, simulator, job)
                update_seconds, state_bytes = learners[stage.learner]
                cost, updates = cost + own_updates * update_seconds, updates + own_updates
                disk += snapshots * state_bytes
            if job.task.monitor:
                points = own_steps // job.task.monitor if isinstance(stage, Online) else 1
                played += points * job.task.monitor_episodes * simulator.horizon
        cost += played * simulator.step_seconds
        steps, seconds = steps + played, seconds + cost
        disk += sum(map(steps_of, job.stages)) * simulator.data.steps.row_bytes
        finish[job] = cost + max((finish[earlier] for earlier in job.after), default=0)
    left = [cell.job for cell in graph.cells if cell.job in finish]
    unshared = sum(getattr(stage, "planned_updates", 0) for job in left for stage in job.stages)
    hours = max(seconds / count, *finish.values(), 0) / 3600
    runs = len(graph.cells), len(left)
    return Estimate(*runs, updates, unshared, steps, seconds / 3600, count, hours, disk / 1e9)


def _own_work(job: Job) -> Iterator[tuple[Any, int, int, int]]:
    """The stages that a job runs itself, each with its steps, updates and snapshots."""
    for at, stage in enumerate(job.stages):
        if job.donor and at < job.donor[1]:
            continue
        if at == 0 and job.family and isinstance(stage, Online):
            marks, end = stage.marks(1), steps_of(stage)
            if job.record:
                start = max(sharing.trunk_marks(stage))
            else:
                start = max((mark for mark in trunk_saves(job.family) if mark < marks[0]), default=0)
            snapshots = 0 if job.record else len(marks) + 2
            yield stage, end - start, stage.planned_updates - stage.updates_by(start), snapshots
        elif isinstance(stage, Training):
            yield stage, steps_of(stage), stage.planned_updates, (stage.snapshots or 1) + 2
        else:
            yield stage, steps_of(stage), 0, 0


def _try_simulator(job: Job) -> _Simulator:
    rng = np.random.default_rng(0)
    with open_copies(job.task.env, job.task.env_args, job.options.horizon) as (copies, description):
        spaces, horizon = description.spaces(), description.limit(job.options.horizon)
        table = Steps(spaces)
        stepper = meter.Meter(copies, table, horizon, Events())
        stepper.begin(0, "trial", _TRIAL_STEPS)

        def act(observation: Any) -> Any:
            return spaces.action.decode(spaces.action.random(rng))

        began = time.perf_counter()
        stepper.run(map(functools.partial(meter.Job, act), itertools.count()))
        seconds = time.perf_counter() - began
    return _Simulator(Dataset(table), horizon, seconds / _TRIAL_STEPS)


def _try_learner(stage: Training, simulator: _Simulator, job: Job) -> tuple[float, int]:
    """The seconds of one update, and the bytes of one state."""
    setup = make_setup(
        simulator.data,
        horizon=simulator.horizon,
        bfloat16=job.options.bfloat16,
        online=stage.online,
        updates=stage.planned_updates,
    )
    trainer = Trainer(stage.learner, setup, simulator.data, [0], stage.chunk(1), Events())
    trainer.update(1)  # compiles
    trainer.settle()
    began = time.process_time()
    trainer.update(2 * trainer.chunk)
    trainer.settle()
    seconds = (time.process_time() - began) / (2 * trainer.chunk)
    return seconds, sum(leaf.nbytes for leaf in jax.tree.leaves(trainer.state))
