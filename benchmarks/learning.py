"""Checks that the learners learn, over several seeds. It resumes, and appends each score as it arrives.

python benchmarks/learning.py [CHECK...]    run what is missing, then print the table
python benchmarks/learning.py --table       print the table only
"""

import argparse
import csv
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import gymnasium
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


def mixed_pendulum(episodes, seed):
    """Half the episodes are a trained policy's with a little noise, and half are random."""
    half = episodes * 100
    recipe = [Collect(steps=half, noise=0.1), Online(SAC(), steps=half, warmup=half, fresh=True)]
    good, out = sac("Pendulum-v1", 20_000, "bfloat16", seed), WORK / f"mixed-{episodes}-{seed}"
    return offbeat.train("Pendulum-v1", 2 * half, recipe, seed, out, start=good).dataset


def online(env, budget, variant, seed):
    run = sac(env, budget, variant, seed)
    return run, env, run.dataset


def auto(env, budget, seed):
    run = offbeat.train(env, budget, seed=seed, out=WORK / f"{env}-{budget}-auto-{seed}")
    return run, env, run.dataset


def rescaled(factor):
    env = gymnasium.make("Pendulum-v1")
    space = gymnasium.spaces.Box(-8 * factor, 8 * factor, (3,))
    env = gymnasium.wrappers.TransformObservation(env, lambda seen: seen * np.float32(factor), space)
    return gymnasium.wrappers.TransformReward(env, lambda reward: reward * factor)


def auto_rescaled(factor, seed):
    """It is scored in the usual units."""
    run = offbeat.train(partial(rescaled, factor), 2_000, seed=seed, out=WORK / f"rescaled-{factor}-{seed}")
    unscaled = SimpleNamespace(policy=lambda seen: run.policy(seen * np.float32(factor)))
    return unscaled, "Pendulum-v1", SimpleNamespace(whole_returns=run.dataset.whole_returns / factor)


def auto_from_data(settings, seed):
    """1,000 steps, given 4,000 of an earlier `auto` run with other seeds."""
    data, out = auto("Pendulum-v1", 4_000, (seed + 1) % 5)[2], WORK / f"given-{len(settings)}-{seed}"
    return offbeat.train("Pendulum-v1", 1_000, "auto", seed, out, settings, data=data), "Pendulum-v1", data


def offline(learner, episodes, seed):
    data, out = mixed_pendulum(episodes, seed), WORK / f"{type(learner).__name__}-{episodes}-{seed}"
    stage = Offline(learner, updates=5_000 if isinstance(learner, CalQL) else 10_000)
    run = offbeat.train("Pendulum-v1", 1, [stage], seed, out, data=data)
    return run, "Pendulum-v1", data


def finetuned(before, stage, seed):
    start, env, data = offline(before, 200, seed)
    out = WORK / f"{type(stage.learner).__name__}-finetuned-{seed}"
    return offbeat.train(env, stage.steps, [stage], seed, out, data=data, start=start), env, data


def checks():
    """Each check's name, its number of seeds, and the function from a seed to (run, environment, data)."""
    found = {
        f"sac-pendulum-20k-{name}": (5, partial(online, "Pendulum-v1", 20_000, name)) for name in VARIANTS
    }
    found["iql-mixed-50"] = (5, partial(offline, IQL(), 50))
    found["iql-mixed-200"] = (5, partial(offline, IQL(), 200))
    found["pex-mixed-200"] = (3, partial(finetuned, IQL(), Online(PEX(), steps=4000, warmup=400)))
    found["calql-mixed-200"] = (3, partial(offline, CalQL(), 200))
    found["calql-finetuned-mixed-200"] = (3, partial(finetuned, CalQL(), Online(CalQL(), steps=1000)))
    found["sac-hopper-100k"] = (5, partial(online, "Hopper-v5", 100_000, "bfloat16"))
    found["sac-walker2d-100k"] = (5, partial(online, "Walker2d-v5", 100_000, "bfloat16"))
    found["auto-pendulum-4k"] = (5, partial(auto, "Pendulum-v1", 4_000))
    found["auto-cartpole-20k"] = (5, partial(auto, "CartPole-v1", 20_000))
    for factor in (1, 1e6, 1e-6):
        found[f"auto-pendulum-2k-times-{factor:g}"] = (5, partial(auto_rescaled, factor))
    found["auto-pendulum-1k-data"] = (5, partial(auto_from_data, {}))
    found["auto-pendulum-1k-data-no-offline"] = (5, partial(auto_from_data, {"offline.updates": 0}))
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
    for name in checks():
        if not (group := [row for row in read() if row["check"] == name]):
            continue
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
