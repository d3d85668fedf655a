import sys
from dataclasses import asdict
from typing import Annotated, Any

from cyclopts import Parameter

from offbeat.cli import text
from offbeat.errors import InputError


def study(
    study: str | None = None,
    /,
    *,
    out: str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    tasks: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    seeds: Annotated[list[int] | None, Parameter(consume_multiple=True)] = None,
    dry_run: bool = False,
    as_json: text.Json = False,
) -> None:
    """Run many methods on many tasks and seeds. The same command resumes, and computes only what is new.

    Args:
        study: A TOML file or a preset. Leave it out to list the presets.
        out: The study's folder. Studies that use the same one share their work.
        workers: How many processes to start on this machine; by default one for each core.
        scheduler: The address of a running Dask scheduler, whose workers reach the folder by the same path.
        tasks: Run only these of the study's tasks for now.
        seeds: Run only these of its seeds for now.
        dry_run: Estimate the time and the disk space, and write nothing.
    """
    if study is None:
        from offbeat.study.spec import presets

        rows = [{"preset": name, "title": title} for name, title in presets().items()]
        (text.show_json if as_json else text.show_table)(rows)
    elif dry_run:
        _estimate(study, out or "study", as_json, workers=workers, tasks=tasks, seeds=seeds)
    elif out is None:
        raise InputError("A study needs a folder: add --out DIR.")
    else:
        _run(study, out, as_json, workers=workers, scheduler=scheduler, tasks=tasks, seeds=seeds)


def _estimate(study: str, out: str, as_json: bool, **options: Any) -> None:
    from offbeat.study.estimate import estimate_study

    with text.only_results_on_stdout():
        cost = estimate_study(study, out, **options)
    if as_json:
        text.show_json(asdict(cost))
        return
    print(f"Runs:    {cost.runs_left:,} to do, of {cost.runs:,}")
    print(f"Updates: {cost.updates:,} ({cost.updates_unshared:,} without sharing)")
    print(f"Steps:   up to {cost.steps:,}, with monitoring and scoring")
    print(
        f"Time:    about {cost.core_hours:,.2f} core-hours, {cost.hours:,.2f} with --workers {cost.workers}"
    )
    print(f"Disk:    about {cost.gigabytes:,.2f} GB")


def _run(study: str, out: str, as_json: bool, **options: Any) -> None:
    from offbeat.study.engine import run_study

    def show(job: Any) -> None:
        outcome = f" failed: {job.failure}" if job.failure else ""
        print(f"[{job.ended}/{job.total}] {job.title}{outcome}", file=sys.stderr, flush=True)

    with text.only_results_on_stdout():
        results = run_study(study, out, on_job=show, **options)
    failures = [
        {"task": run.task, "method": run.method, "seed": run.seed, "failure": run.failure}
        for run in results.failures
    ]
    if as_json:
        scores = [score._asdict() for score in results.scores()]
        text.show_json({"folder": out, "scores": scores, "failures": failures})
    else:
        finished = sum(run.record is not None for run in results.outcomes)
        print(f"{finished:,} of {len(results.outcomes):,} runs are finished. Next: offbeat report {out}")
        for run in results.failures:
            print(f"{run.method} on {run.task}, seed {run.seed}, failed: {run.failure}")
    if failures:
        sys.exit(1)
