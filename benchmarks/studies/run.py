"""Runs the studies behind docs/results.md, and merges their scores into benchmarks/results/STUDY.csv.

python benchmarks/studies/run.py [STUDY ...] --out DIR [--workers N] [--tasks TASK ...] [--seeds SEED ...]
python benchmarks/studies/run.py [STUDY ...] --tables

It goes seed by seed, and finishes a task in every study named before it begins the next. A task and seed
whose rows are all in the CSV file is skipped, so the work can move to another machine with only those files.
The studies share DIR, so later ones start from the earlier ones' runs. --tables reads the CSV files alone.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from filelock import FileLock

from offbeat.report import findings
from offbeat.report.aggregate import aggregate_scores
from offbeat.report.board import Board
from offbeat.study.engine import run_study
from offbeat.study.outline import outline
from offbeat.study.results import Results
from offbeat.study.scores import RANDOM, read_scores, write_scores
from offbeat.study.spec import load_study

HERE = Path(__file__).resolve().parent
STUDIES = sorted(path.stem for path in HERE.glob("*.toml"))


class Evidence:
    """A study file and the CSV file of its scores."""

    def __init__(self, path, results):
        self.path, self.study, self.csv = path, load_study(path), results / f"{path.stem}.csv"
        methods = self.study.methods
        self.wanted = [(task, one.label, seed) for one in methods for task in one.tasks for seed in one.seeds]

    def scores(self):
        return {score.key: score for score in read_scores(self.csv)} if self.csv.exists() else {}

    def lacks(self, task, seed):
        keys = {key for key in self.wanted if (key[0], key[2]) == (task, seed)}
        return bool(keys) and not {*keys, (task, RANDOM, 0)} <= self.scores().keys()

    def merge(self, scores):
        # Another process may be at other tasks of this study.
        with FileLock(Path(tempfile.gettempdir(), f"offbeat-{self.csv.name}.lock")):
            merged = self.scores() | {score.key: score for score in scores}
            write_scores(self.csv, sorted(merged.values(), key=lambda row: (row.task, row.seed, row.method)))

    def run(self, task, seed, out, workers):
        """Whether nothing failed."""

        def on_job(job):
            self.merge(Results(out, self.study.name).scores())
            outcome = f" failed: {job.failure}" if job.failure else ""
            print(f"{time.strftime('%H:%M:%S')} {self.study.name}: {job.title}{outcome}", flush=True)

        results = run_study(self.path, out, workers=workers, tasks=[task], seeds=[seed], on_job=on_job)
        self.merge(results.scores())
        return not results.failures

    def markdown(self):
        scores = self.scores()
        board = Board(outline(self.study), scores.values())
        tables = [findings.seeds(board), findings.raw_scores(board), findings.normalised_scores(board)]
        tables += [findings.verdicts(board), *findings.changes(board), findings.finetuning(board)]
        tables += [aggregate_scores(board), findings.beside_the_paper(board)]
        done = f"{sum(key in scores for key in self.wanted)} of {len(self.wanted)} runs are finished.\n"
        return "\n".join([f"## {self.study.title}\n", done, *(one.markdown() for one in tables if one.rows)])


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("studies", nargs="*", default=STUDIES, metavar="STUDY", help=", ".join(STUDIES))
    action = parser.add_mutually_exclusive_group(required=True)
    action.add_argument("--out", help="the folder for the runs")
    action.add_argument("--tables", action="store_true", help="print the findings, and run nothing")
    parser.add_argument("--workers", type=int)
    parser.add_argument("--tasks", nargs="+", help="only these, in this order")
    parser.add_argument("--seeds", nargs="+", type=int, help="only these, in this order")
    parser.add_argument("--results", type=Path, default=HERE.parent / "results", help="the CSV files' folder")
    options = parser.parse_args(arguments)
    paths = [HERE / f"{name}.toml" if name in STUDIES else Path(name) for name in options.studies]
    studies = [Evidence(path, options.results) for path in paths]
    if options.tables:
        print("\n".join(evidence.markdown() for evidence in studies))
        return 0

    tasks = list(dict.fromkeys(task.label for evidence in studies for task in evidence.study.tasks))
    seeds = sorted({seed for evidence in studies for _, _, seed in evidence.wanted})
    for given, known in ((options.tasks, tasks), (options.seeds, seeds)):
        if not set(given or ()) <= set(known):
            parser.error(f"{given} are not all among these studies' {known}")
    succeeded = [
        evidence.run(task, seed, options.out, options.workers)
        for seed in options.seeds or seeds
        for task in options.tasks or tasks
        for evidence in studies
        if evidence.lacks(task, seed)
    ]
    return 0 if all(succeeded) else 1


if __name__ == "__main__":
    sys.exit(main())
