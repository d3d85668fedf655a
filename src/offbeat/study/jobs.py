"""Turns a study into jobs, and works out which of them can start from another's work."""

import functools
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from offbeat.envs.copies import Description, open_copies
from offbeat.envs.make import CODE_NAME
from offbeat.envs.tasks import TASKS
from offbeat.errors import InputError
from offbeat.folder import read_json
from offbeat.identity import file_digest
from offbeat.names import find
from offbeat.recipes.fingerprint import digest, fingerprint
from offbeat.recipes.overrides import RunSettings
from offbeat.recipes.parts import describe
from offbeat.recipes.plan import Plan
from offbeat.run import HEADER, SNAPSHOTS, Run
from offbeat.runner import HeadStart
from offbeat.stages.base import Stage
from offbeat.stages.online import Online
from offbeat.study import sharing
from offbeat.study.spec import Method, Study, Task, chosen_tasks
from offbeat.training import plan_for

RUNS, SHARED, RECORDS = "runs", "shared", "records"


@dataclass(eq=False)
class Job:
    """What one worker does at a time: a run, a trunk that runs start from, or a random policy's episodes."""

    title: str
    task: Task
    seed: int
    options: RunSettings
    stages: tuple[Stage, ...] = ()
    folder: Path | None = None
    record: Path | None = None
    """Where its scores go. A trunk has none."""
    family: Path | None = None
    """The folder of the trunks that its first stage can draw on."""
    donor: tuple[Path, int] | None = None
    """Another run, and how many of its stages are this one's too."""
    offer: tuple[Path, list[str]] | None = None
    """Where to leave its trace, by which later runs of any study find it."""
    after: list[Job] = field(default_factory=list)
    code: tuple[str, str | None] | None = None
    """What stood for the environment's code, and for its whole file, when the job was named."""

    @property
    def done(self) -> bool:
        return self.record is not None and self.record.exists()

    def check_code(self) -> None:
        """Workers read an environment's file themselves, so an edit would pass under the old code's name."""
        env = self.task.env
        if self.code and self.code[1] and _identity(env) != self.code[0] and file_digest(env) != self.code[1]:
            raise InputError(f"{env} is not the code that this study began with: run the same command again.")


@dataclass(frozen=True)
class Cell:
    """One method on one task with one seed. Cells that ask for the same thing have one job."""

    task: Task
    method: Method
    seed: int
    job: Job


@dataclass(frozen=True)
class Graph:
    cells: list[Cell]
    random: dict[str, Job]
    """By task."""
    pending: list[Job]
    """In the order in which to start them: seed by seed, so that a study cut short is still balanced."""


@dataclass(frozen=True)
class _Setting:
    """A method on a task, whatever the seed."""

    plan: Plan
    options: RunSettings
    world: str
    """Stands for all that a run depends on besides its plan and seed."""
    key: str
    trace: list[str]
    trunk: Online | None
    code: tuple[str, str | None]


def build_graph(
    study: Study, out: Path, tasks: Sequence[str] | None = None, seeds: Sequence[int] | None = None
) -> Graph:
    """`tasks` and `seeds` limit what is pending."""
    now = _part(study, tasks, seeds)
    cells: list[Cell] = []
    random: dict[str, Job] = {}
    jobs: dict[Path, Job] = {}
    groups: dict[tuple[int, str], dict[Job, _Setting]] = defaultdict(dict)
    for task in study.tasks:
        settle = _settler(task)
        for method in (method for method in study.methods if task.label in method.tasks):
            setting = settle(method)
            for seed in method.seeds:
                key = digest(setting.world, setting.key, seed)
                record = out / RECORDS / f"{key}-{task.episodes}.json"
                title = f"{method.label} on {task.label}, seed {seed}"
                stages, folder = setting.plan.stages, out / RUNS / key
                job = Job(title, task, seed, setting.options, stages, folder, record, code=setting.code)
                job = jobs.setdefault(record, job)
                if (task.label, seed) in now:
                    groups[seed, setting.world][job] = setting
                cells.append(Cell(task, method, seed, job))
            if task.label not in random:
                record = out / RECORDS / f"random-{setting.world}-{task.episodes}.json"
                title = f"a random policy on {task.label}"
                job = Job(title, task, 0, setting.options, record=record, code=setting.code)
                random[task.label] = jobs.setdefault(record, job)

    pending = [job for job in dict.fromkeys(random[task] for task, _ in sorted(now)) if not job.done]
    for (seed, world), group in sorted(groups.items(), key=lambda item: item[0][0]):
        pending += _share(group, out / SHARED / digest(world, seed), out / RUNS)
    return Graph(cells, random, pending)


def _part(study: Study, tasks: Sequence[str] | None, seeds: Sequence[int] | None) -> set[tuple[str, int]]:
    whole = {(task, seed) for method in study.methods for task in method.tasks for seed in method.seeds}
    known, labels = {seed for _, seed in whole}, chosen_tasks(tasks, study.tasks)
    for seed in seeds or ():
        if seed not in known:
            raise InputError(f"The study has no seed {seed!r}: add it to the study's seeds first.")
    return {(task, seed) for task, seed in whole if task in labels and (seeds is None or seed in seeds)}


def _settler(task: Task) -> Callable[[Method], _Setting]:
    """Resolves methods on a task, whose environment is made only for the first."""

    @functools.cache
    def environment() -> tuple[Description, str]:
        with open_copies(task.env, task.env_args) as (_, description):
            return description, _identity(task.env)

    def settle(method: Method) -> _Setting:
        try:
            (description, identity), options = environment(), RunSettings.of(method.settings)
            resolved = plan_for(
                task.env, description, method.budget, method.recipe, method.settings, HeadStart(), False
            )
        except InputError as error:
            raise InputError(f"{method.label} on {task.label}: {error}") from None
        spaces = description.spaces()
        monitoring = task.monitor and (task.monitor, task.monitor_episodes)
        world = digest(
            identity, _plain(task.env_args), resolved.situation.horizon, options.precision, monitoring
        )
        trace, trunk = sharing.trace(resolved.stages, spaces), sharing.trunk_of(resolved.stages[0], spaces)
        code = identity, file_digest(task.env)
        return _Setting(resolved, options, world, digest(resolved.to_json()), trace, trunk, code)

    return settle


def _identity(env: Any) -> str:
    """A user's environment is known by its code, wherever the file lies."""
    if isinstance(env, str) and (env in TASKS or not re.search(CODE_NAME, env)):
        return env
    return fingerprint(find(env) if isinstance(env, str) else env)


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value if value is None or isinstance(value, str | int | float) else fingerprint(value)


def _share(group: Mapping[Job, _Setting], common: Path, runs: Path) -> list[Job]:
    """The jobs still to do for one task and seed, each told where its leading work will be."""
    # Short plans come first, and those with more snapshots before those that need only some of them.
    todo = sorted((job for job in group if not job.done), key=_giving_order)
    offers = {runs / path.stem: path for path in sorted(common.glob("*.json"))}
    givers = {folder: read_json(path)["trace"] for folder, path in offers.items() if _finished(folder)}
    unfinished: dict[Path, Job] = {}
    members: dict[Path, list[Job]] = defaultdict(list)
    for job in todo:
        assert job.folder is not None
        setting = group[job]
        job.offer = common / f"{job.folder.name}.json", setting.trace
        shared = {giver: _common(setting.trace, trace) for giver, trace in givers.items()}
        giver = max(shared, key=shared.__getitem__, default=None)
        job.family = common / digest(describe(setting.trunk)) if setting.trunk else None
        if giver and shared[giver] > bool(job.family):
            job.donor, job.after = (giver, shared[giver]), [unfinished[giver]] if giver in unfinished else []
        elif job.family and not _finished(job.folder):
            members[job.family].append(job)
        if job.folder not in givers:
            givers[job.folder], unfinished[job.folder] = setting.trace, job
    trunks = [_trunk(folder, jobs, group[jobs[0]]) for folder, jobs in members.items()]
    return [*filter(None, trunks), *todo]


def _giving_order(job: Job) -> tuple[int, int]:
    return len(job.stages), -sum(getattr(stage, "snapshots", 0) for stage in job.stages)


def _common(ours: Sequence[str], theirs: Sequence[str]) -> int:
    return sum(one == other for one, other in zip(ours, theirs, strict=False))


def _finished(folder: Path | None) -> bool:
    return folder is not None and (folder / HEADER).exists() and Run(folder).finished


def trunk_saves(family: Path) -> set[int]:
    """Where a family's finished trunks have saved."""
    paths = (
        path for trunk in family.glob("*") if _finished(trunk) for path in (trunk / SNAPSHOTS).glob("0-*")
    )
    return {int(mark) for path in paths if (mark := path.stem.removeprefix("0-")).isdigit()}


def _trunk(family: Path, members: Sequence[Job], setting: _Setting) -> Job | None:
    """The job that saves wherever the members need it and no earlier trunk did."""
    assert setting.trunk is not None
    saved, wanted = trunk_saves(family), {}
    for job in members:
        assert isinstance(job.stages[0], Online)
        wanted[job] = sharing.trunk_marks(job.stages[0]) - saved
    if not (marks := set().union(*wanted.values())):
        return None
    # A longer trunk retakes this one's last episode, so it needs a snapshot from before that.
    before_end = sharing.block_end(setting.trunk, max(marks) - setting.plan.situation.horizon)
    marks |= {before_end} if before_end > (setting.trunk.warmup or 0) else set()
    stage, first = replace(setting.trunk, steps=max(marks), also_at=tuple(sorted(marks))), members[0]
    title = f"the shared {type(stage.learner).__name__} on {first.task.label}, seed {first.seed}"
    folder = family / digest(sorted(marks))
    trunk = Job(
        title, first.task, first.seed, first.options, (stage,), folder, family=family, code=first.code
    )
    for job in members:
        job.after = [trunk] if wanted[job] else []
    return trunk
