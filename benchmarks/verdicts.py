"""Checks `improve`'s verdicts against true returns, from simulators that it never sees. It resumes.

python benchmarks/verdicts.py [CHECK...]    run what is missing, then print the tables
python benchmarks/verdicts.py --table       print the tables only

CHECK is the beginning of a name: `verdicts`, `verdicts/cartpole`, `rounds`, `d3rlpy` or `speed`.
Each result is a row of a file results/verdicts*.csv, and those files alone say what is done.
`d3rlpy` needs --peer, a Python that has d3rlpy and gymnasium.
"""

import argparse
import csv
import json
import math
import subprocess
import tempfile
import time
import zlib
from functools import cache, partial
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.spaces import Box

import offbeat
from offbeat.data.dataset import Dataset
from offbeat.spaces import Spaces
from offbeat.summary import number

HERE = Path(__file__).parent
WORK = HERE / ".work" / "verdicts"
EPISODES, FIRST_SEED = 50, 1_000_000
DAY = 96


class Building(gymnasium.Env):
    """A heated room through the seasons, in quarter hours. An episode is a day."""

    observation_space, action_space = Box(-np.inf, np.inf, (2,)), Box(0, 100, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.clock, self.room, self.steps = (
            DAY * self.np_random.integers(365),
            self.np_random.uniform(17, 23),
            0,
        )
        return self.observe(), {}

    def observe(self):
        day = self.clock / DAY
        self.outside = 6 - 8 * math.cos(2 * math.pi * day / 365) - 4 * math.cos(2 * math.pi * day)
        return np.array([self.room, self.outside], np.float32)

    def step(self, action):
        self.room += (
            0.04 * (self.outside - self.room) + 0.014 * float(action[0]) + self.np_random.normal(0, 0.1)
        )
        self.clock, self.steps = self.clock + 1, self.steps + 1
        reward = -abs(self.room - 21) - 0.01 * float(action[0])
        return self.observe(), reward, False, self.steps == DAY, {}


class Settled(gymnasium.Wrapper):
    """A series never resets, so a policy is scored on its third day in the building."""

    def step(self, action):
        observation, reward, *_ = self.env.step(action)
        return observation, reward * (self.env.steps > 2 * DAY), False, self.env.steps == 3 * DAY, {}


def swing_up(o):
    angle, speed = math.atan2(o[1], o[0]), o[2]
    torque = -10 * angle - 2 * speed if o[0] > 0.85 else speed * (15 * (1 - o[0]) - speed**2 / 2) / 2
    return np.clip([torque], -2, 2)


def reach(o):
    first, second = math.atan2(o[2], o[0]), math.atan2(o[2], o[0]) + math.atan2(o[3], o[1])
    outer = 0.11 * np.array([-math.sin(second), math.cos(second)])
    jacobian = np.array([0.1 * np.array([-math.sin(first), math.cos(first)]) + outer, outer])
    return np.clip(-12 * jacobian @ o[8:10] - 0.04 * o[6:8], -1, 1)


def heat(o):
    return np.clip([2.9 * (21 - o[1]) + 50 * (21 - o[0])], 0, 100)


def hop(o):
    return trained_hopper()(o)


@cache
def trained_hopper():
    return offbeat.train("Hopper-v5", 60_000, seed=1, out=WORK / "hopper-expert").policy


TASKS = {
    "pendulum": ("Pendulum-v1", swing_up),
    "reacher": ("Reacher-v5", reach),
    "hopper": ("Hopper-v5", hop),
    "building": (lambda: Settled(Building()), heat),
    "room": (Building, heat),
    "lake": (partial(gymnasium.make, "FrozenLake-v1"), lambda o: int("0333000031000210"[o])),
    "cartpole": ("CartPole-v1", lambda o: int(0.02 * o[0] + 0.1 * o[1] + o[2] + 0.5 * o[3] > 0)),
    "acrobot": ("Acrobot-v1", lambda o: 2 * int(o[5] > 0)),
    "mountaincar": ("MountainCar-v0", lambda o: 2 * int(o[1] > 0)),
}
"""Each task's environment and its expert."""

DATASETS = {
    "cartpole-medium-small": (1.0, 0.6, 15_000),
    "pendulum-poor-small": (0.0, 0.6, 12_000),
    "building-expert-small": (1.0, 0.1, 12_000),
    "acrobot-medium-small": (1.0, 0.6, 15_000),
    "reacher-poor-small": (0.0, 0.3, 10_000),
    "mountaincar-expert-small": (1.0, 0.05, 12_000),
    "building-medium-large": (0.1, 0.3, 70_000),
    "lake-medium-small": (1.0, 0.3, 20_000),
    "pendulum-expert-small": (1.0, 0.15, 12_000),
    "cartpole-poor-small": (1.0, 0.8, 5_000),
    "acrobot-poor-large": (1.0, 0.8, 100_000),
    "reacher-expert-small": (1.0, 0.06, 10_000),
    "mountaincar-medium-small": (1.0, 0.3, 20_000),
    "pendulum-medium-large": (0.4, 0.25, 100_000),
    "cartpole-expert-small": (1.0, 0.1, 12_000),
    "hopper-medium-large": (1.0, 0.4, 100_000),
    "acrobot-expert-small": (1.0, 0.05, 12_000),
    "cartpole-medium-large": (1.0, 0.5, 100_000),
    "reacher-medium-large": (0.5, 0.15, 100_000),
    "hopper-expert-large": (1.0, 0.1, 100_000),
}
"""The share of the expert's action that the logger takes, its noise, and the steps that it logs.

Noise is a standard deviation in half-ranges, or the chance of a uniform discrete action.
The order mixes tasks, kinds of action and quality, so that any first few are a varied sample.
"""

AGAINST_PEER = (
    "cartpole-medium-small",
    "acrobot-medium-small",
    "mountaincar-medium-small",
    "cartpole-poor-small",
    "pendulum-poor-small",
)


def seed_of(name):
    return zlib.crc32(name.encode()) + 1  # the defaults were tuned without the 1


def make(task):
    env = TASKS[task][0]
    return gymnasium.make(env) if isinstance(env, str) else env()


def spaces_of(task):
    env = make(task)
    return Spaces(env.observation_space, env.action_space)


def controller(task, strength, noise, seed=0):
    expert, actions = TASKS[task][1], spaces_of(task).action
    rng = np.random.default_rng([seed, 1])  # the bare seed would repeat an environment's own noise

    def act(observation):
        if actions.kind == "discrete":
            return actions.decode(actions.random(rng)) if rng.random() < noise else expert(observation)
        encoded = strength * actions.encode(np.asarray(expert(observation)))
        return actions.decode(encoded + noise * rng.standard_normal(actions.size))

    return act


def true_returns(task, policy):
    return offbeat.evaluate(policy, partial(make, task), EPISODES, FIRST_SEED).returns


def episodic_log(task, policy, steps, seed=0):
    env, observations, actions, rewards, lengths, ends = make(task), [], [], [], [], []
    while len(rewards) < steps:
        observations.append(env.reset(seed=seed + len(lengths))[0])
        start, terminated, truncated = len(rewards), False, False
        while not (terminated or truncated):
            actions.append(policy(observations[-1]))
            observation, reward, terminated, truncated, _ = env.step(actions[-1])
            observations.append(observation)
            rewards.append(reward)
        lengths.append(len(rewards) - start)
        ends.append(terminated)
    columns = map(np.array, (actions, rewards, lengths, ends))
    return Dataset.from_arrays(spaces_of(task), [np.array(observations)], *columns)


def series_log(policy, steps, path, seed):
    """A CSV file of two buildings that never reset, with outages of up to a day. Returns how to read it."""
    rng = np.random.default_rng([seed, 2])
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["time", "building", "room", "outside", "heat", "reward"])
        for unit in range(2):
            env, outage = Building(), 0
            observation = env.reset(seed=seed + unit)[0]
            for _ in range(steps // 2):
                date, action = (
                    np.datetime64("2026-01-01") + np.timedelta64(15 * env.clock, "m"),
                    policy(observation),
                )
                following, reward, *_ = env.step(action)
                outage = rng.integers(DAY) if rng.random() < 0.001 else max(outage - 1, 0)
                if not outage:
                    writer.writerow([f"{date}:00", f"b{unit}", *observation, action[0], reward])
                observation = following
    columns = {"observation": ["room", "outside"], "action": "heat", "time": "time", "unit": "building"}
    return columns | {"episode_length": DAY, "action_space": "0..100"}


def log_of(name, folder):
    task, (strength, noise, steps), seed = name.partition("-")[0], DATASETS[name], seed_of(name)
    policy, file = controller(task, strength, noise, seed), folder / "log.csv"
    if task != "building":
        return episodic_log(task, policy, steps, seed)
    return offbeat.load_dataset(file, **series_log(policy, steps, file, seed))


@cache
def span(task):
    """From a random policy's return to the expert's."""
    low, high = (true_returns(task, controller(task, *how)).mean() for how in ((0, 1), (1, 0)))
    return high - low


def outcome(task, result, incumbent):
    """A round's verdict beside the truth. Both policies start from the same states."""
    new, old = true_returns(task, result.policy), true_returns(task, incumbent)
    found = result.comparison
    return {
        "verdict": found.verdict,
        "estimated_gain": found.estimated_gain,
        **dict(zip(("low", "high"), found.interval or (None, None), strict=True)),
        "true_gain": (new - old).mean(),
        "true_gain_error": (new - old).std(ddof=1) / math.sqrt(EPISODES),
        "share_of_range": (new - old).mean() / span(task),
        "return": new.mean(),
        "coverage": found.coverage,
        "variety": found.variety,
        "estimator": found.estimator,
        "winner": result.record["candidates"][0]["name"],
    }


def verdict(name, folder, arguments):
    task, (strength, noise, _) = name.partition("-")[0], DATASETS[name]
    result = offbeat.improve(log_of(name, folder), folder / "plant", seed=1)
    return outcome(task, result, controller(task, strength, noise, seed=1))


def rounds(task, strength, folder, arguments):
    """A noise-free controller's logs, then up to three rounds of 100 episodes that explore."""
    baseline, env = controller(task, strength, 0), make(task)
    results = [offbeat.improve(episodic_log(task, baseline, 10_000, seed_of(task)), folder, seed=1)]
    while len(results) < 4 and results[-1].verdict != "better":
        log = folder / "logs" / str(len(results))
        with offbeat.deploy(folder, log, explore=0.3, baseline=baseline, seed=len(results)) as agent:
            for episode in range(100):
                action = agent.reset(env.reset(seed=1000 * len(results) + episode)[0])
                while action is not None:
                    action = agent.step(*env.step(action)[:4])
        results.append(offbeat.improve(log, folder, seed=1))
    return outcome(task, results[-1], baseline) | {"verdict": ", ".join(one.verdict for one in results)}


def against_peer(name, folder, arguments):
    task, data, file = name.partition("-")[0], log_of(name, folder), folder / "log.npz"
    ours = float(done("verdicts")[name]["return"])
    last, steps = np.isin(np.arange(data.num_steps), data.starts + data.lengths - 1), data.steps
    terminals = last & np.repeat(data.terminated, data.lengths)
    np.savez(
        file,
        observations=steps.observation[0][steps.previous[data.rows]],
        actions=steps.action[data.rows],
        rewards=steps.reward[data.rows],
        terminals=terminals,
        timeouts=last & ~terminals,
    )
    script = HERE / "verdicts_d3rlpy.py"
    command = [arguments.peer, script, file, TASKS[task][0], arguments.peer_updates, EPISODES, FIRST_SEED]
    printed = subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True).stdout
    return {"return": ours, "d3rlpy": json.loads(printed.splitlines()[-1]), "updates": arguments.peer_updates}


def speed(folder, arguments):
    file = folder / "log.csv"
    reading = series_log(controller("building", 0.1, 0.3), 105_000, file, 1)
    start, processor = time.perf_counter(), time.process_time()
    result = offbeat.improve(file, folder, **reading)
    seconds, processor = time.perf_counter() - start, time.process_time() - processor
    env, times = Building(), []
    with offbeat.deploy(result.folder, folder / "log", explore=0.1) as agent:
        action = agent.reset(env.reset(seed=0)[0])
        for _ in range(20_000):
            observation, reward, *_ = env.step(action)
            start = time.thread_time()
            action = agent.step(observation, reward)
            times.append(1e6 * (time.thread_time() - start))
    return {
        "rows": result.record["data"]["steps"],
        "seconds": seconds,
        "improve_processor_seconds": processor,
        "step_median_us": np.median(times),
        "step_99th_percentile_us": np.quantile(times, 0.99),
    }


CHECKS = {
    **{f"verdicts/{name}": partial(verdict, name) for name in DATASETS},
    "rounds/pendulum": partial(rounds, "pendulum", 0.4),
    "rounds/room": partial(rounds, "room", 0.1),
    "rounds/reacher": partial(rounds, "reacher", 0.2),
    **{f"d3rlpy/{name}": partial(against_peer, name) for name in AGAINST_PEER},
    "speed/100k": speed,
}


def path_of(group):
    return HERE / "results" / ("verdicts.csv" if group == "verdicts" else f"verdicts-{group}.csv")


def done(group):
    lines = path_of(group).read_text().splitlines() if path_of(group).exists() else []
    return {row["name"]: row for row in csv.DictReader(lines)}


def run(check, arguments):
    group, _, name = check.partition("/")
    if name in done(group):
        return
    if group == "d3rlpy":
        run(f"verdicts/{name}", arguments)
    start = time.process_time()
    with tempfile.TemporaryDirectory() as folder:
        row = {"name": name, **CHECKS[check](Path(folder), arguments)}
    row["processor_seconds"] = round(time.process_time() - start)
    with path_of(group).open("a", newline="") as file:
        writer = csv.DictWriter(file, row, lineterminator="\n")
        if not file.tell():
            writer.writeheader()
        writer.writerow(row)
    print(check, *map(cell, list(row.values())[1:]), flush=True)


def cell(value):
    try:
        return number(float(value))
    except TypeError, ValueError:
        return value or ""


def tables():
    for group in ("verdicts", "rounds", "d3rlpy", "speed"):
        if rows := list(done(group).values()):
            lines = [[key.replace("_", " ") for key in rows[0]], ["---"] * len(rows[0])]
            lines += [map(cell, row.values()) for row in rows]
            print("\n".join(f"| {' | '.join(line)} |" for line in lines), end="\n\n")
    rows = done("verdicts").values()
    wrong = sum(row["verdict"] == "better" and float(row["true_gain"]) <= 0 for row in rows)
    found = [row["verdict"] == "better" for row in rows if float(row["share_of_range"]) >= 0.1]
    print(f"Of {len(rows)} datasets, `better` is wrong on {wrong}.")
    print(f"Of {len(found)} that gain a tenth of the random-to-expert range, it is said on {sum(found)}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checks", nargs="*", help="beginnings of the names of the checks to run")
    parser.add_argument("--table", action="store_true")
    parser.add_argument("--peer", help="a Python that has d3rlpy")
    parser.add_argument("--peer-updates", type=int, default=50_000)
    arguments = parser.parse_args()
    for check in () if arguments.table else CHECKS:
        possible = arguments.peer or not check.startswith("d3rlpy")
        if possible and check.startswith(tuple(arguments.checks or [""])):
            run(check, arguments)
    tables()
