"""Runs the studies behind docs/results.md, and copies their scores to benchmarks/results/ as they arrive.

    python benchmarks/studies/run.py --out DIR [--workers N] [STUDY ...]

The same command resumes. All the studies use one folder, so the later ones start from the earlier ones' runs.
"""

import argparse
import time
from functools import partial
from pathlib import Path

from offbeat.study.engine import run_study
from offbeat.study.results import Results

HERE = Path(__file__).parent
STUDIES = ["small-budget", "fine-tuning", "hammer", "offline-updates"]


def copy_scores(out, name, job=None):
    Results(out, name).write_scores(HERE.parent / "results" / f"{name}.csv")
    if job:
        outcome = f" failed: {job.failure}" if job.failure else ""
        print(
            f"{time.strftime('%H:%M:%S')} {name} [{job.ended}/{job.total}] {job.title}{outcome}", flush=True
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("studies", nargs="*", default=STUDIES, metavar="STUDY", help=", ".join(STUDIES))
    parser.add_argument("--out", required=True)
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    for name in options.studies:
        on_job = partial(copy_scores, options.out, name)
        run_study(HERE / f"{name}.toml", options.out, workers=options.workers, on_job=on_job)
        copy_scores(options.out, name)
