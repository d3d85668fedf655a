"""Checks that the learners learn, over several seeds. It resumes, and appends each score as it arrives.

python benchmarks/learning.py [CHECK...]    run what is missing, then print the table
python benchmarks/learning.py --table       print the table only
"""

import argparse
import csv
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np

import offbeat
from offbeat import IQL, PEX, SAC, CalQL, Collect, Offline, Online
from offbeat.data.statistics import mean_interval

HERE = Path(__file__).parent
RESULTS, WORK = HERE / "results" / "learning.csv", HERE / ".work" / "learning"
VARIANTS = {
    "bfloat16": {"precision": "bfloat16"},
    "float32": {"precision": "float32"},
    "single-steps": {"precision": "bfloat16", "online.block": 1},
}


def sac(env, budget, variant, seed):
    return offbeat.train(
        env, budget, "sac", seed, WORK / f"{env}-{budget}-{variant}-{seed}", VARIANTS[variant]
    )


def mixed_pendulum(seed):
    """25 episodes of a trained policy with a little noise, and 25 random ones."""
    recipe = [Collect(steps=5000, noise=0.1), Online(SAC(), steps=5000, warmup=5000, fresh=True)]
    good = sac("Pendulum-v1", 20_000, "bfloat16", seed)
    return offbeat.train("Pendulum-v1", 10_000, recipe, seed, WORK / f"mixed-{seed}", start=good).dataset


def online(env, budget, variant, seed):
    run = sac(env, budget, variant, seed)
    return run, env, run.dataset


def from_mixed(name, recipe, seed):
    data = mixed_pendulum(seed)
    return (
        offbeat.train("Pendulum-v1", 4000, recipe, seed, WORK / f"{name}-{seed}", data=data),
        "Pendulum-v1",
        data,
    )


def checks():
    """Each check's name, its number of seeds, and the function from a seed to (run, environment, data)."""
    iql = Offline(IQL(), updates=10_000)
    calql = Offline(CalQL(), updates=5_000)
    found = {
        f"sac-pendulum-20k-{name}": (5, partial(online, "Pendulum-v1", 20_000, name)) for name in VARIANTS
    }
    for name, seeds, recipe in (
        ("iql", 5, [iql]),
        ("pex", 3, [iql, Online(PEX(), warmup=400)]),
        ("calql", 3, [calql]),
        ("calql-finetuned", 3, [calql, Online(CalQL(), steps=1000)]),
    ):
        found[f"{name}-mixed-pendulum"] = (seeds, partial(from_mixed, name, recipe))
    found["sac-hopper-100k"] = (5, partial(online, "Hopper-v5", 100_000, "bfloat16"))
    found["sac-walker2d-100k"] = (5, partial(online, "Walker2d-v5", 100_000, "bfloat16"))
    for name in VARIANTS:
        found[f"sac-halfcheetah-25k-{name}"] = (5, partial(online, "HalfCheetah-v5", 25_000, name))
    return found


def read():
    return list(csv.DictReader(RESULTS.read_text().splitlines())) if RESULTS.exists() else []


def measure(name, seeds, function):
    for seed in range(seeds):
        if not any((row["check"], row["seed"]) == (name, str(seed)) for row in read()):
            run, env, data = function(seed)
            episodes = 50 if env == "Pendulum-v1" else 10
            score = offbeat.evaluate(run.policy, env, episodes, seed=10_000 + 100 * seed).mean
            header = "" if RESULTS.exists() else "check,seed,return,data_return\n"
            with RESULTS.open("a") as file:
                file.write(f"{header}{name},{seed},{score:.1f},{data.whole_returns.mean():.1f}\n")


def with_interval(values):
    interval = mean_interval(values)
    return f"{np.mean(values):,.0f}" + (" ({:,.0f} to {:,.0f})".format(*interval) if interval else "")


def table():
    print("| check | return (95% interval) | each seed | mean return of its data |\n|---|---|---|---|")
    for name, group in groupby(read(), key=lambda row: row["check"]):
        scores, data = np.array([(float(row["return"]), float(row["data_return"])) for row in group]).T
        seeds = "; ".join(f"{score:,.0f}" for score in scores)
        print(f"| {name} | {with_interval(scores)} | {seeds} | {with_interval(data)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checks", nargs="*", help="beginnings of the names of the checks to run")
    parser.add_argument("--table", action="store_true")
    arguments = parser.parse_args()
    for check, (count, run_seed) in checks().items():
        if not arguments.table and check.startswith(tuple(arguments.checks or [""])):
            measure(check, count, run_seed)
    table()
