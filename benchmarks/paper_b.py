"""The experiments of "Active Learning for Iterative Offline Reinforcement Learning", and a few more.

It appends each score to results/paper_b-SIZE.csv as it arrives, and resumes from that file alone.
It goes seed by seed, so a run that is cut short leaves a balanced table.
The folders under .work only save time.

python benchmarks/paper_b.py [CHECK...]      run what is missing on MinAtar, then print the table
python benchmarks/paper_b.py --seeds 1       only the first seed of each check
python benchmarks/paper_b.py --size atari    the same on Atari, which is far beyond a small machine
python benchmarks/paper_b.py --size smoke    a few steps of each check, to see that it runs
python benchmarks/paper_b.py --table         print the table only
"""

import argparse
import csv
import shutil
import sys
import time
from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from pong_player import play

import offbeat
from offbeat import BCQ, CRR, Dataset, DiscreteCQL, Offline
from offbeat.data.statistics import mean_interval
from offbeat.data.steps import Steps

HERE = Path(__file__).parent
COLUMNS = ("check", "variant", "seed", "round", "return", "steps", "data_return")
LEARNERS = {"cql": DiscreteCQL, "bcq": BCQ, "crr": CRR}
SNAPSHOTS = 5
PONG, PONG_NOISES = "ALE/Pong-v5", (0.0, 0.2, 0.4, 0.8)


@dataclass(frozen=True)
class Size:
    games: tuple[str, ...] = ("MinAtar/Breakout-v0", "MinAtar/SpaceInvaders-v0")
    rainbow_steps: int = 500_000
    steps_a_snapshot: int = 20_000
    early_steps: int = 25_000
    """Of the Rainbow whose 100 episodes start Figure 2."""
    early_data_steps: int = 30_000
    """Enough for those 100."""
    updates: int = 30_000
    rounds: int = 5
    collect_steps: int = 200_000
    select_steps: int = 500_000
    """Five candidates' 20 episodes, if each ran to the time limit. Few do, and the rest is not spent."""
    cartpole_steps: int = 50_000
    pong_steps: int = 25_000
    hopper_steps: int = 50_000
    episodes: int = 50
    most_seeds: int = 5
    settings: dict = field(default_factory=dict)


SIZES = {
    "minatar": Size(),
    "atari": Size(
        games=("ALE/Breakout-v5", PONG),
        rainbow_steps=10_000_000,
        steps_a_snapshot=200_000,
        early_steps=1_500_000,
        early_data_steps=300_000,
        updates=500_000,
        collect_steps=20_000_000,
        select_steps=675_000,
        pong_steps=250_000,
        episodes=20,
    ),
    "smoke": Size(
        games=("MinAtar/Breakout-v0",),
        rainbow_steps=200,
        steps_a_snapshot=40,
        early_steps=200,
        early_data_steps=100,
        updates=2,
        rounds=1,
        collect_steps=40,
        select_steps=40,
        cartpole_steps=100,
        pong_steps=20,
        hopper_steps=100,
        episodes=1,
        most_seeds=1,
        settings={"collect.explorer.updates": 2},
    ),
}


class Experiments:
    """Each experiment takes a seed, and returns a row for each policy that it scores."""

    def __init__(self, size, work):
        self.size, self.work = size, work

    def checks(self):
        """The check, the variant, the number of seeds, and the experiment."""
        size, breakout = self.size, self.size.games[0]
        yield "rainbow", "CartPole-v1", 5, partial(self.online, "CartPole-v1", size.cartpole_steps)
        yield "rainbow", breakout, 3, partial(self.online, breakout, size.rainbow_steps)
        pairs = [*product(LEARNERS, ("all", "uniform", "return")), ("cql", "prioritised"), ("cql", "reward")]
        for game, (learner, sampler) in product(size.games, pairs):
            yield "table1", f"{game} {learner} {sampler}", 3, partial(self.table1, game, learner, sampler)
        for explorer in ("least-seen", "random", "thompson", "none"):
            yield "figure2", f"{breakout} {explorer}", 5, partial(self.figure2, breakout, explorer)
        yield "pong", "scripted data", 1, self.pong
        yield "hopper", "early SAC's data", 3, self.hopper

    def folder(self, *names):
        return self.work / "-".join(map(str, names)).replace("/", "-")

    def score(self, policy, env, seed):
        episodes = min(self.size.episodes, 10) if env == PONG else self.size.episodes
        return offbeat.evaluate(policy, env, episodes, seed=10_000 + 100 * seed).mean

    def rainbow(self, env, steps, seed):
        out, settings = self.folder("rainbow", env, steps, seed), {"online.snapshots": SNAPSHOTS}
        return offbeat.train(env, steps, "rainbow", seed, out, settings, keep_snapshots=True)

    def online(self, env, steps, seed):
        return [{"return": self.score(self.rainbow(env, steps, seed).policy, env, seed), "steps": steps}]

    def table1(self, game, learner, sampler, seed):
        snapshots = self.rainbow(game, self.size.rainbow_steps, seed).folder / "snapshots"
        parts = [
            self.recorded(policy, game, self.size.steps_a_snapshot, policy.stem, SNAPSHOTS * seed + at, 0.01)
            for at, policy in enumerate(sorted(snapshots.glob("0-[0-9]*.policy")))
        ]
        data = self.joined(parts, self.folder("mixed", game, seed))
        images = [leaf.shape for leaf in data.spaces.observation.images]
        recipe = [Offline(LEARNERS[learner].for_images(images), updates=self.size.updates, sampler=sampler)]
        run = offbeat.train(game, 1, recipe, seed, self.folder(game, learner, sampler, seed), data=data)
        return [{"return": self.score(run.policy, game, seed), "data_return": data.whole_returns.mean()}]

    def figure2(self, game, explorer, seed):
        early = self.rainbow(game, self.size.early_steps, seed).policy
        data = self.recorded(early, game, self.size.early_data_steps, "early", seed, 0.01)
        return self.iorl(game, data.select(np.flatnonzero(data.complete)[:100]), explorer, seed)

    def pong(self, seed):
        parts = [
            self.recorded(play, PONG, self.size.pong_steps, "scripted", len(PONG_NOISES) * seed + at, noise)
            for at, noise in enumerate(PONG_NOISES)
        ]
        size = replace(self.size, rounds=1, collect_steps=2 * self.size.pong_steps)
        data = self.joined(parts, self.folder("mixed-scripted", seed))
        return Experiments(size, self.work).iorl(PONG, data, "least-seen", seed)

    def hopper(self, seed):
        env, steps = "Hopper-v5", self.size.hopper_steps
        early = offbeat.train(env, steps, "sac", seed, self.folder("sac", env, seed)).policy
        size = replace(self.size, collect_steps=steps, select_steps=max(steps // 2, 40))
        data = self.recorded(early, env, steps, "early", seed, 0.1)
        return Experiments(size, self.work).iorl(env, data, "least-seen", seed)

    def iorl(self, env, data, explorer, seed):
        """Round 0 is the policy learned from `data` alone. `steps` are those that a round collected."""
        size = self.size
        settings = {
            "repeat.rounds": size.rounds,
            "offline.updates": size.updates,
            "select.steps": size.select_steps,
            "select.episodes": 20,
            "collect.explorer": explorer,
            **(size.settings if explorer == "least-seen" else {}),
        }
        budget = size.rounds * size.collect_steps + (size.rounds + 1) * size.select_steps
        out = self.folder("iorl", env, explorer, seed)
        stages = offbeat.train(env, budget, "iorl", seed, out, settings, data=data).result["stages"]
        return [
            {
                "round": number,
                "return": self.score(out / "snapshots" / f"{select['best']['name']}.policy", env, seed),
                "steps": stages[3 * number - 1]["steps"] if number else 0,
                "data_return": stages[3 * number]["data"].get("mean_return", ""),
            }
            for number, select in enumerate(stages[1::3])
        ]

    def recorded(self, policy, env, steps, name, seed, noise):
        return offbeat.collect(policy, env, steps, self.folder("data", env, name, seed), seed, noise=noise)

    def joined(self, parts, folder):
        if not folder.exists():
            table = Steps(parts[0].spaces)
            for part in parts:
                part.copy_to(table)
            unfinished = folder.with_name(f"{folder.name}-unfinished")
            shutil.rmtree(unfinished, ignore_errors=True)
            Dataset(table).save(unfinished)
            unfinished.rename(folder)
        return offbeat.load_dataset(folder)


def read(results):
    return list(csv.DictReader(results.read_text().splitlines())) if results.exists() else []


def measure(results, check, variant, seed, experiment):
    if not any(
        (row["check"], row["variant"], row["seed"]) == (check, variant, str(seed)) for row in read(results)
    ):
        began = time.process_time()
        rows = experiment(seed)
        print(f"{check} {variant}, seed {seed}: {time.process_time() - began:.0f} s", file=sys.stderr)
        with results.open("a", newline="") as file:
            writer = csv.DictWriter(file, COLUMNS, lineterminator="\n")
            if not file.tell():
                writer.writeheader()
            for row in rows:
                rounded = {
                    key: round(value, 2) if isinstance(value, float) else value for key, value in row.items()
                }
                writer.writerow({"check": check, "variant": variant, "seed": seed, **rounded})


def with_interval(rows, column, digits=1):
    values = [float(row[column]) for row in rows if row[column]]
    if not values:
        return ""
    mean, *ends = (f"{value:,.{digits}f}" for value in (np.mean(values), *(mean_interval(values) or ())))
    return f"{mean} ({' to '.join(ends)})" if ends else mean


def table(results):
    groups = defaultdict(list)
    for row in read(results):
        groups[row["check"], row["variant"], row["round"]].append(row)
    print("| check | variant | round | return (95% interval) | each seed | steps | mean return of its data |")
    print("|---|---|---|---|---|---|---|")
    for names, rows in groups.items():
        scores = with_interval(rows, "return"), "; ".join(row["return"] for row in rows)
        print(
            "|",
            " | ".join(
                [*names, *scores, with_interval(rows, "steps", 0), with_interval(rows, "data_return")]
            ),
            "|",
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checks", nargs="*", help="rainbow, table1, figure2, pong or hopper; by default all")
    parser.add_argument("--size", choices=SIZES, default="minatar")
    parser.add_argument("--seeds", type=int, default=5, help="the most seeds of each check")
    parser.add_argument("--table", action="store_true")
    arguments = parser.parse_args()
    chosen, name = SIZES[arguments.size], f"paper_b-{arguments.size}"
    work = HERE / ".work" / name
    path = (work if arguments.size == "smoke" else HERE / "results") / f"{name}.csv"
    for seed in range(0 if arguments.table else min(arguments.seeds, chosen.most_seeds)):
        for check, variant, seeds, experiment in Experiments(chosen, work).checks():
            if seed < seeds and f"{check} {variant}".startswith(tuple(arguments.checks or [""])):
                measure(path, check, variant, seed, experiment)
    table(path)
