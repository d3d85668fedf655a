"""`run_study`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import loky

from offbeat.errors import InputError
from offbeat.folder import check_is_ours, locked, write_json
from offbeat.settings import Positive, read
from offbeat.study.cluster import connect, run_jobs
from offbeat.study.jobs import RECORDS, RUNS, SHARED, Graph, Job, build_graph
from offbeat.study.outline import outline
from offbeat.study.results import MANIFEST, Results
from offbeat.study.scores import write_scores
from offbeat.study.spec import Study, load_study


@dataclass(frozen=True)
class JobEnded:
    title: str
    failure: str | None
    ended: int
    """How many jobs have ended in this call, out of `total`."""
    total: int


def run_study(
    study: str | Path | Mapping[str, Any],
    out: str | Path,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    tasks: Sequence[str] | None = None,
    seeds: Sequence[int] | None = None,
    on_job: Callable[[JobEnded], object] | None = None,
) -> Results:
    """Run every method on every task and seed, doing only what `out` does not hold yet.

    A run that fails stops no other: see `Results.failures`. Workers are spawned processes, so a script must
    call this under `if __name__ == "__main__":`.

    Args:
        study: A preset's name, a TOML file, or a mapping with that file's keys.
        out: The study's folder. Studies that use the same one share their work.
        workers: How many processes to start on this machine; by default one for each core.
        scheduler: The address of a running Dask scheduler, whose workers reach `out` by the same path.
        tasks: Run only these of the study's tasks for now.
        seeds: Run only these of its seeds for now.
        on_job: Called with a `JobEnded` as each job ends.
    """
    if workers is not None and scheduler is not None:
        raise InputError("A scheduler has its own workers: give workers or scheduler, not both.")
    count, spec, folder = worker_count(workers), load_study(study), Path(out).resolve()
    check_is_ours(folder, "a study", f"*{MANIFEST}", (RUNS, SHARED, RECORDS, "run.json"))
    graph = build_graph(spec, folder, tasks, seeds)
    with locked(folder):
        path, failures = folder / f"{spec.name}{MANIFEST}", dict[Job, str]()
        write_json(path, manifest(spec, graph, folder, failures))
        if graph.pending:
            with connect(min(count, len(graph.pending)), scheduler) as client:
                for ended, (job, failure) in enumerate(run_jobs(client, graph.pending, path), 1):
                    if failure:
                        failures[job] = failure
                        write_json(path, manifest(spec, graph, folder, failures))
                    if on_job:
                        on_job(JobEnded(job.title, failure, ended, len(graph.pending)))
        results = Results(out, spec.name)
        write_scores(folder / f"{spec.name}.scores.csv", results.scores())
    return results


def worker_count(workers: int | None) -> int:
    return loky.cpu_count() if workers is None else read("workers", workers, Positive[int])


def manifest(study: Study, graph: Graph, folder: Path, failures: Mapping[Job, str]) -> dict[str, Any]:
    def inside(path: Path | None) -> str | None:
        return path.relative_to(folder).as_posix() if path else None

    return {
        **outline(study),
        "random": {task: inside(job.record) for task, job in graph.random.items()},
        "random_failures": {task: failures[job] for task, job in graph.random.items() if job in failures},
        "runs": [
            {
                "task": cell.task.label,
                "method": cell.method.label,
                "seed": cell.seed,
                "record": inside(cell.job.record),
                "folder": inside(cell.job.folder),
                "failure": failures.get(cell.job),
            }
            for cell in graph.cells
        ],
    }
