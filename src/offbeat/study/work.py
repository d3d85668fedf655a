"""What a worker does with a job. All that it makes goes to the shared folder."""

import shutil
import time
import traceback
from collections.abc import Callable
from pathlib import Path

import cloudpickle
from filelock import FileLock

from offbeat import fork
from offbeat.errors import OffbeatError
from offbeat.events import Listener
from offbeat.folder import read_json, write_bytes, write_json
from offbeat.recipes.plan import steps_of
from offbeat.run import HEADER, Run
from offbeat.stages.online import Online
from offbeat.study.jobs import Job
from offbeat.study.scoring import random_record, run_record
from offbeat.training import train

_FORKED = "forked"
"""A file that says that the folder's start is laid in whole."""


def work(pickled: bytes) -> str | None:
    """Do a job, and return what went wrong, if anything did."""
    try:
        _do(cloudpickle.loads(pickled))
    except OffbeatError as error:
        return str(error)
    except (Exception, SystemExit) as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        return f"{type(error).__name__}: {error} ({frame.filename}, line {frame.lineno})"
    return None


def _do(job: Job) -> None:
    job.check_code()
    if job.folder is None:
        assert job.record is not None
        write_json(job.record, random_record(job.task, job.options.horizon))
        return
    job.folder.parent.mkdir(parents=True, exist_ok=True)
    # A worker that outlived its client may still be at this job: wait for it, and find the work done.
    with FileLock(job.folder.with_suffix(".lock")):
        if job.done:
            return
        began = time.monotonic()
        run = _run(job, job.folder)
        if job.offer is not None:
            write_json(job.offer[0], {"trace": job.offer[1]})
        if job.record is not None:
            record = run_record(run, job.task, job.options.horizon)
            job.check_code()  # scoring read the file again
            write_json(job.record, {**record, "seconds": time.monotonic() - began})


def _run(job: Job, folder: Path) -> Run:
    def go(on_event: Listener | None = None) -> Run:
        # A rebuilt simulator would cut an episode, and the run could then not be repeated.
        settings = {**vars(job.options), "discount": None, "restarts": job.options.restarts or 0}
        return train(
            job.task.env,
            max(1, sum(map(steps_of, job.stages))),
            job.stages,
            job.seed,
            folder,
            {key: value for key, value in settings.items() if value is not None},
            env_args=job.task.env_args,
            on_event=on_event,
            monitor=job.task.monitor,
            monitor_episodes=job.task.monitor_episodes,
            keep_snapshots=True,
        )

    if not (folder / _FORKED).exists():
        _fork(job, folder, go)
    elif Run(folder).finished:
        return Run(folder)  # `train` would refuse it after any edit to the environment's file
    else:
        fork.retake_cut_episode(folder, [steps_of(stage) for stage in job.stages])
    return go()


def _fork(job: Job, folder: Path, go: Callable[[Listener], Run]) -> None:
    if folder.exists():
        shutil.rmtree(folder)  # it holds part of a copy at most
    ours = go(lambda event: False).header

    def fits(donor: Path) -> bool:
        """Whether it was computed as this worker would have."""
        if donor == folder or not fork.has_journal(donor):
            return False
        theirs = read_json(donor / HEADER)
        return theirs["bfloat16"] == ours["bfloat16"] and (donor / _FORKED).exists()

    first = job.stages[0]
    if job.donor and fits(job.donor[0]) and Run(job.donor[0]).finished:
        fork.take_stages(folder, *job.donor)
    elif job.family and (trunks := list(filter(fits, sorted(job.family.glob("*"))))):
        assert isinstance(first, Online)
        fork.take_steps(folder, trunks, first.marks(1))
    write_bytes(folder / _FORKED, b"")
