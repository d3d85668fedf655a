"""Dask: starting or joining a cluster, and feeding it jobs."""

import contextlib
import logging
import os
import platform
import uuid
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import cloudpickle

from offbeat.errors import InputError, RunError, require
from offbeat.study.jobs import Job
from offbeat.study.work import work

_LOCAL = "127.0.0.1"
_CONFIG = {
    "distributed.worker.daemon": False,  # an environment may run in a process of its own
    "distributed.worker.profile.enabled": False,
    "distributed.scheduler.worker-ttl": None,  # a simulator may hold the interpreter for minutes
    "distributed.admin.tick.limit": "1 day",
    "distributed.admin.system-monitor.gil.enabled": False,
}
# PJRT_NPROC keeps JAX to one core. Dask's own trim threshold, 64 kB, would give back each batch's memory.
_ENVIRONMENT = {"PJRT_NPROC": 1, "MALLOC_TRIM_THRESHOLD_": 2**28, "MALLOC_MMAP_THRESHOLD_": 2**25}
_SECONDS_BETWEEN_LOOKS = 2


@contextlib.contextmanager
def connect(workers: int, scheduler: str | None) -> Iterator[Any]:
    """A client of the scheduler at this address, or else of new worker processes on this machine."""
    distributed, dask = (require(name, "study", "A study") for name in ("distributed", "dask"))
    with contextlib.ExitStack() as stack:
        if scheduler is None:
            key = "distributed.nanny.pre-spawn-environ"
            stack.enter_context(dask.config.set({**_CONFIG, key: dask.config.get(key) | _ENVIRONMENT}))
            stack.enter_context(_environment_restored())
            # Even with the dashboard off, each process serves HTTP on every interface unless told where.
            cluster = distributed.LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                processes=True,
                host=_LOCAL,
                dashboard_address=None,
                worker_dashboard_address=f"{_LOCAL}:0",
                scheduler_kwargs={"dashboard": False, "dashboard_address": f"{_LOCAL}:0"},
                memory_limit=0,  # journals are mapped files, which Dask would count as memory in use
                silence_logs=logging.CRITICAL,
            )
            scheduler = stack.enter_context(cluster)
        else:
            _check_address(scheduler, distributed)
        try:
            client = distributed.Client(scheduler, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"No Dask scheduler answers at {scheduler}: start one, or check the address."
            ) from error
        stack.enter_context(client)
        if not _threads(client):
            warnings.warn("The scheduler has no workers yet, so the study waits for some.", stacklevel=1)
        yield client


def _check_address(address: str, distributed: Any) -> None:
    """A client that fails on the form of its address holds up the program's exit for a minute."""
    try:
        distributed.comm.get_address_host(address)
    except TypeError, ValueError:
        raise InputError(
            f"{address!r} is not a scheduler's address: write it as in tcp://HOST:8786."
        ) from None


@contextlib.contextmanager
def _environment_restored() -> Iterator[None]:
    """Dask gives workers their variables by setting them in this process."""
    before = dict(os.environ)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


def run_jobs(client: Any, jobs: Sequence[Job], marker: Path) -> Iterator[tuple[Job, str | None]]:
    """Each job as it ends, with what went wrong. A job whose giver failed does the shared work itself.

    `marker` is a file in the study's folder, which every worker must see.

    Only as many are submitted as can run: Dask blames a worker's death on all the tasks queued for it, and
    repeats the finished tasks that a dead worker held.
    """
    distributed = require("distributed", "study", "A study")
    waiting, ended, running = list(jobs), set[Job](), dict[Any, Job]()
    while waiting or running:
        room = max(1, _threads(client)) - len(running)
        for job in [job for job in waiting if ended.issuperset(job.after)][: max(room, 0)]:
            waiting.remove(job)
            # By value, so that workers get the user's classes exactly as they were when the job was named.
            pickled = cloudpickle.dumps(replace(job, after=[]))
            key = f"offbeat-{uuid.uuid4().hex}"
            with _reaching(client):
                running[client.submit(_work_beside, str(marker), pickled, key=key)] = job
        with client.as_current(), contextlib.suppress(TimeoutError, distributed.client.FuturesCancelledError):
            distributed.wait(list(running), _SECONDS_BETWEEN_LOOKS, "FIRST_COMPLETED")
        for future in [future for future in running if future.done()]:
            try:
                failure = future.result()
            except distributed.KilledWorker:
                failure = "Its worker died each time: the simulator crashed, or memory ran out."
            except InputError:
                raise
            except Exception as error:
                _threads(client)  # a lost scheduler cancels every job
                raise RunError(
                    f"The cluster could not run a job ({type(error).__name__}: {error}): check that its "
                    "workers have this version of offbeat, and run the same command to go on."
                ) from error
            future.release()
            ended.add(job := running.pop(future))
            yield job, failure


def _threads(client: Any) -> int:
    with _reaching(client):
        return sum(client.nthreads().values())


@contextlib.contextmanager
def _reaching(client: Any) -> Iterator[None]:
    """Dask's error for a lost scheduler depends on how much of that the client has noticed."""
    gone = RunError("The Dask scheduler is gone: start it again, and run the same command to go on.")
    if client.status != "running":
        raise gone
    try:
        yield
    except Exception as error:
        if isinstance(error, OSError) or client.status != "running":
            raise gone from error
        raise


def _work_beside(marker: str, pickled: bytes) -> str | None:
    """Checked for each job, as a cluster's workers may join at any time."""
    if not Path(marker).exists():
        raise InputError(
            f"A worker on {platform.node()} cannot see {Path(marker).parent}: choose a folder that every "
            "worker reaches by the same path."
        )
    return work(pickled)
