"""The cases of `width.py`. Each group is a function that yields a `Timing` for each of its cases."""

import contextlib
import itertools
import resource
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import duckdb
import gymnasium
import h5py
import numpy as np
import pandas as pd
import plants
from harness import Stopwatch, Timing, answer
from with_offbeat import rate

import offbeat
from offbeat.learners import LEARNERS

SIZES = ("small", "large")
ONLINE = ("sac", "normsac", "pex", "rainbow", "normdqn")
SIMULATORS = {"small": "MountainCarContinuous-v0", "large": "Humanoid-v5"}
LOGS = {"small": (20, 5), "large": (400, 40)}
"""Episodes and sensors."""


def processor_seconds():
    """Of this process, and of those that it has started and waited for."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def timed(case, size, work, count=1, unit="calls", beside=None, via="API"):
    """`beside` names a yardstick, and gives a function that does the same work with it."""
    began, spent = time.perf_counter(), processor_seconds()
    work()
    timing = Timing(case, size, via, count, unit, processor_seconds() - spent, time.perf_counter() - began)
    if beside is None:
        return timing
    return timing._replace(yardstick=beside[0], yardstick_seconds=timed(case, size, beside[1]).seconds)


def command(case, size, line, count=1, unit="calls"):
    arguments = [sys.executable, "-m", "offbeat", *line.split()]
    run = partial(subprocess.run, arguments, check=True, stdout=subprocess.DEVNULL)
    return timed(case, size, run, count, unit, via="CLI")


def repeated(count, function, *arguments):
    return lambda: [function(*arguments) for _ in range(count)]


def new_folder():
    return contextlib.chdir(tempfile.mkdtemp(dir="."))


def training(case, size, seconds, stage, count, recipe, env, **options):
    """The time up to a stage's first block of updates, and the rate of the events' `count` from there."""
    watch, began = Stopwatch(seconds, clock=processor_seconds), processor_seconds()
    rate(watch, stage, "updates", count, recipe, env, **options)
    (start, first), (end, last) = watch.ticks[0], watch.ticks[-1]
    unit = "steps" if count == "spent" else count
    return Timing(case, size, "API", last - first, unit, end - start, start_up_seconds=start - began)


def step_bare(env, steps):
    env.reset(seed=0)
    for action in itertools.islice(itertools.cycle([env.action_space.sample() for _ in range(50)]), steps):
        if any(env.step(action)[2:4]):
            env.reset()


def learners(seconds):
    """Each with its default settings, in the kind of stage that it is made for."""
    for size, (kind, space) in itertools.product(
        SIZES, [("continuous", "Box"), ("discrete", "Discrete actions")]
    ):
        env = plants.plant(size, space)
        data = offbeat.collect(lambda _, env=env: env.action_space.sample(), env, 2_600, f"{size}-{kind}")
        for name, learner in LEARNERS.items():
            # CQL is Cal-QL less one maximum, and too slow to time twice.
            if kind not in learner.actions or (name, size) == ("cql", "large"):
                continue
            if name in ONLINE:
                before = (
                    [offbeat.Offline(LEARNERS[learner.builds_on.lower()](), updates=1)]
                    if learner.builds_on
                    else []
                )
                stage, recipe = "online", [*before, offbeat.Online(learner(), warmup=0)]
            else:
                slow = issubclass(learner, offbeat.CalQL)  # stopping it would wait for one more block
                stage, recipe = "offline", [offbeat.Offline(learner(), updates=60 if slow else 500_000)]
            with new_folder():
                yield training(
                    f"{learner.__name__}, {kind}", size, seconds, stage, "updates", recipe, env, data=data
                )


def spaces(seconds):
    """The default recipe on each kind of space, and then its policy at work."""
    for size in SIZES:
        for kind in plants.spaces(size):
            env, steps = plants.plant(size, kind), 3 * plants.HORIZON
            with new_folder():
                settings = {"online.warmup": 40}
                yield training(
                    f"{kind}: train", size, seconds, "online", "spent", "auto", env, settings=settings
                )
                policy, (observation, _) = offbeat.load_policy("run"), env.reset()
                features = policy.spaces.observation.encode(policy.spaces.observation.split(observation))
                network = "the network alone", repeated(steps, policy.actor.act, features)
                for case, work in {
                    "policy": repeated(steps, policy, observation),
                    "collect": partial(offbeat.collect, policy, env, steps, "data"),
                    "deploy": partial(serve, env, steps),
                }.items():
                    yield timed(f"{kind}: {case}", size, work, steps, "steps", network)


def serve(env, steps):
    with offbeat.deploy("run", "log", explore=0.1, seed=0) as agent:
        action = None
        for _ in range(steps):
            action = agent.reset(env.reset()[0]) if action is None else action
            action = agent.step(*env.step(action)[:4])


def data(seconds):
    """Every format, beside the library that only reads or writes its cells."""
    offbeat.load_dataset(plants.log(1, 1)).inspect()  # so that no case pays for imports
    for size, (episodes, sensors) in LOGS.items():
        with new_folder():
            yield from _formats(size, plants.log(episodes, sensors))


def _formats(size, columns):
    frame = pd.DataFrame(columns)
    rows = partial(timed, size=size, count=len(frame), unit="rows")
    database = duckdb.connect(config={"threads": 1})
    database.register("frame", frame)

    def copy(name):
        database.execute(f"COPY frame TO '{name}'")

    def read(name):
        database.sql(f"FROM '{name}'").fetchnumpy()

    for name in ("log.csv", "log.parquet", "log.jsonl"):
        copy(name)
        yield rows(
            f"load_dataset, {name}",
            work=partial(offbeat.load_dataset, name),
            beside=("DuckDB", partial(read, name)),
        )
    np.savez("log.npz", **columns)
    with h5py.File("log.hdf5", "w") as file:
        file.update(columns)
    for name, source in {
        "log.npz": "log.npz",
        "log.hdf5": "log.hdf5",
        "data frame": frame,
        "arrays": columns,
    }.items():
        yield rows(f"load_dataset, {name}", work=partial(offbeat.load_dataset, source))
    sheet = frame.head(20 * plants.HORIZON)  # writing a workbook is slow
    sheet.to_excel("log.xlsx", index=False)
    calamine = "pandas with calamine", partial(pd.read_excel, "log.xlsx", engine="calamine")
    yield rows(
        "load_dataset, log.xlsx",
        work=partial(offbeat.load_dataset, "log.xlsx"),
        count=len(sheet),
        beside=calamine,
    )

    loaded = offbeat.load_dataset(columns)
    yield rows("Dataset.inspect", work=loaded.inspect)
    yield rows("Dataset.episodes", work=lambda: list(loaded.episodes))
    yield rows("rpsv", work=partial(offbeat.rpsv, columns["reward"]))
    yield rows("normalised_score", work=partial(offbeat.normalised_score, columns["reward"], -9, 0))
    for to in ("csv", "parquet"):
        # An export holds each observation twice: before its step, and after the one before.
        twice = "DuckDB", repeated(2, copy, f"copy.{to}")
        yield rows(f"Dataset.export, {to}", work=partial(loaded.export, to, f"out.{to}"), beside=twice)
    yield rows("Dataset.export, minari", work=partial(loaded.export, "minari", "plant-v0"))
    yield rows("load_dataset, minari", work=partial(offbeat.load_dataset, "plant-v0"))
    yield command("data", size, "data log.parquet", len(frame), "rows")


def simulators(seconds):
    """Whole calls on Gymnasium's own environments. A command follows its function, which fills the cache."""
    for line in ("--help", "improve --help", "recipes", "tasks", "study"):
        yield command(line, "", line)
    for size, name in SIMULATORS.items():
        with new_folder():
            yield from _simulator(size, name)
    run = partial(offbeat.train, SIMULATORS["small"], 2_000, "iorl", out="iorl")
    settings = {
        "horizon": 40,
        "offline.updates": 50,
        "online.updates_per_step": 0.2,
        "collect.explorer.updates": 100,
    }
    yield timed("train, iorl", "small", partial(run, settings=settings), 2_000, "steps")


def _simulator(size, name):
    budget, steps, env = 200, {"small": 5_000, "large": 1_000}[size], gymnasium.make(name)
    yield timed(
        "make_env",
        size,
        partial(offbeat.make_env, name),
        beside=("gymnasium.make", partial(gymnasium.make, name)),
    )
    yield timed("plan", size, partial(offbeat.plan, name, "1M"))
    yield timed("train", size, partial(offbeat.train, name, budget, out="run"), budget, "steps")
    yield command("train", size, f"train {name} --budget {budget} --out again", budget, "steps")
    yield timed("train, finished before", size, partial(offbeat.train, name, budget, out="run"))
    yield timed("Run.summary", size, lambda: offbeat.Run("run").summary())
    yield timed("load_policy", size, repeated(20, offbeat.load_policy, "run"), 20)

    policy, batch = offbeat.load_policy("run"), np.tile(env.reset(seed=0)[0], (10_000, 1))
    network = "the network alone", partial(policy.actor.act, batch.astype(np.float32))
    yield timed("policy, a batch", size, partial(policy, batch), len(batch), "rows", network)
    yield timed("Policy.export", size, partial(policy.export, "policy.onnx"))
    yield command("export", size, "export run again.onnx")

    played = int(offbeat.evaluate(policy, name).lengths.sum())
    bare = "the simulator alone", partial(step_bare, env, played)
    yield timed("evaluate", size, partial(offbeat.evaluate, policy, name), played, "steps", bare)
    yield command("evaluate", size, f"evaluate run {name}", played, "steps")
    bare = "the simulator alone", partial(step_bare, env, steps)
    for case, envs in {"collect": 1, "collect, 2 copies": 2}.items():
        record = partial(offbeat.collect, policy, name, steps, f"data{envs}", noise=0.1, envs=envs)
        yield timed(case, size, record, steps, "steps", bare)
    yield command(
        "collect", size, f"collect run {name} --steps {steps} --noise 0.1 --out data", steps, "steps"
    )
    if size == "small":
        yield command("train --dry-run", size, f"train {name} --budget 1M --dry-run")
        yield command(
            "evaluate --video",
            size,
            f"evaluate run {name} --episodes 1 --horizon 50 --video a.mp4",
            50,
            "steps",
        )
        yield timed("write_report, a run", size, partial(offbeat.write_report, "run"))


def logs(seconds):
    """With few updates, whose rates are under `learners`, so that the rest of a round shows."""
    judging = {"verdict.updates": 100, "verdict.refits": 3}
    settings = {"offline.updates": 200, **judging}
    for size, (episodes, sensors) in LOGS.items():
        with new_folder():
            columns = plants.log(episodes, sensors)
            rows = len(columns["step"]), "rows"
            np.savez("log.npz", **columns)
            yield timed(
                "improve", size, partial(offbeat.improve, "log.npz", "plant", settings=settings), *rows
            )
            judge = partial(offbeat.evaluate, "plant/rounds/1", "log.npz", settings=judging)
            yield timed("evaluate, on logs", size, judge, *rows)
            if size == "small":
                options = " ".join(f"{key}={value}" for key, value in settings.items())
                yield command("improve", size, f"improve log.npz --out again --set {options}", *rows)


def studies(seconds):
    """Runs so short that the engine's own work shows. `report_speed.py` has a report on 1,000 runs."""
    for size, seeds in {"small": 1, "large": 12}.items():
        Path(f"{size}.toml").write_text(f"""
            tasks = ["{SIMULATORS["small"]}"]
            seeds = {seeds}
            budget = 400
            episodes = 2
            monitor = 100
            monitor_episodes = 1
            env_args = {{ max_episode_steps = 20 }}
            settings = {{ online.learner.hidden = [[24]] }}
            method = [{{ recipe = "sac" }}, {{ recipe = "sac-val" }}]
        """)
    yield timed("run_study", "small", partial(offbeat.run_study, "small.toml", "small"), 2, "runs")
    yield command("study --dry-run", "large", "study large.toml --out large --dry-run", 24, "runs")
    yield command("study", "large", "study large.toml --out large", 24, "runs")
    yield timed(
        "run_study, finished before", "large", partial(offbeat.run_study, "large.toml", "large"), 24, "runs"
    )
    yield timed("write_report", "small", partial(offbeat.write_report, "small"), 2, "runs")
    yield command("report", "large", "report large", 24, "runs")


if __name__ == "__main__":
    groups = (learners, spaces, data, simulators, logs, studies)
    answer({group.__name__: lambda seconds, group=group: list(group(seconds)) for group in groups})
