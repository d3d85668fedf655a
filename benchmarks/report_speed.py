"""The CPU time of `offbeat report` on 1,000 runs, start-up included. The target is 30 s.

python benchmarks/report_speed.py [--tasks N] [--methods N] [--keep DIR]

The records are made up, with the size and shape of those of a full-size preset: 300 monitored points a run.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from offbeat.folder import write_json
from offbeat.study.outline import outline
from offbeat.study.results import MANIFEST
from offbeat.study.spec import load_study

RUNS, BUDGET, MONITOR = 1000, 1_500_000, 5_000
STAGES = {"online": 800_000, "select": 50_000, "collect": 200_000, "offline": 0, "finetune": 450_000}


def made_up_record(rng, level, staged):
    stages, curve, spent = [], [], 0
    for index, (name, steps) in enumerate((STAGES if staged else {"online": BUDGET}).items()):
        learning = name in ("online", "finetune")
        for at in range(spent + MONITOR, spent + steps + 1, MONITOR) if learning else [spent + steps]:
            curve.append([at, level * (1 - np.exp(-3 * at / BUDGET) + rng.normal(0, 0.05)), index])
        stages.append({"name": name, "steps": steps})
        if name == "offline":
            quantiles = sorted(rng.uniform(0, level, 5))
            stages[-1]["data"] = {"steps": 200_000, "episodes": 200, "mean": quantiles[2], "rpsv": level}
            stages[-1]["data"]["quantiles"] = quantiles
        spent += steps
    return {
        "spent": {stage["name"]: stage["steps"] for stage in stages if stage["steps"]},
        "stages": stages,
        "curve": curve,
        "training": curve[::5],
        "score": curve[-1][1],
        "info": {name: {"sum": rng.normal(), "last": rng.normal()} for name in ("success", "height", "cost")},
        "rounds": [],
        "notices": [],
        **({"before_finetuning": level * rng.normal(0.9, 0.1)} if staged else {}),
    }


def make_up_study(folder, tasks, methods):
    rng, names = np.random.default_rng(0), [f"task-{at}" for at in range(tasks)]
    paper = {name: [110, 12] for name in names}
    others = [
        {"recipe": "iql-newdata-ft", "label": f"method-{at}", "paper": paper} for at in range(1, methods)
    ]
    seeds = RUNS // (tasks * methods)
    study = load_study({"tasks": names, "budget": BUDGET, "method": [{"recipe": "sac"}, *others]})
    runs = []
    for task in names:
        scale = rng.uniform(100, 5000)
        for method in study.methods:
            for seed in range(seeds):
                name, level = f"records/{len(runs)}.json", scale * rng.normal(1, 0.15)
                write_json(folder / name, made_up_record(rng, level, method.recipe != "sac"))
                run = {"task": task, "method": method.label, "seed": seed}
                runs.append(run | {"record": name, "folder": "runs", "failure": None})
    write_json(folder / "records/random.json", {"score": 0.0})
    random = dict.fromkeys(names, "records/random.json")
    write_json(folder / f"study{MANIFEST}", {**outline(study), "random": random, "runs": runs})
    return len(runs)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tasks", type=int, default=10)
    parser.add_argument("--methods", type=int, default=10)
    parser.add_argument("--keep", help="a new folder in which to leave the study and its report")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(options.keep or scratch)
        count = make_up_study(folder, options.tasks, options.methods)
        before, began = os.times(), time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "offbeat", "report", folder], check=True, stdout=subprocess.PIPE
        )
        wall, after = time.perf_counter() - began, os.times()
        cpu = after.children_user + after.children_system - before.children_user - before.children_system
        megabytes = (folder / "report" / "report.html").stat().st_size / 1e6
    print(f"{count:,} runs: {cpu:.1f} s of CPU, {wall:.1f} s on the clock, a page of {megabytes:.1f} MB")
