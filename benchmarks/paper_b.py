"""The experiments of "Active Learning for Iterative Offline Reinforcement Learning", and a few more.

It appends each score to results/paper_b-SIZE.csv as it arrives, and resumes from that file alone.
It goes seed by seed, so a run that is cut short leaves a balanced table.
The folders under .work only save time. Many of these commands may run at once: one that needs
a run or a dataset that another is making waits for it.

python benchmarks/paper_b.py [CHECK...]      run what is missing on MinAtar, then print the table
python benchmarks/paper_b.py --seeds 1       only the first seed of each check
python benchmarks/paper_b.py --seed 3        only that seed
python benchmarks/paper_b.py --list          print the arguments that run each missing score alone
python benchmarks/paper_b.py --size atari    the same on Atari, which is far beyond a small machine
python benchmarks/paper_b.py --size smoke    a few steps of each check, to see that it runs
python benchmarks/paper_b.py --table         print the table only
"""

import argparse
import csv
import shlex
import shutil
import sys
import time
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from filelock import FileLock
from pong_player import play

import offbeat
from offbeat import BCQ, CRR, Dataset, DiscreteCQL, Offline
from offbeat.data.statistics import mean_interval
from offbeat.data.steps import Steps

HERE = Path(__file__).parent
COLUMNS = ("check", "variant", "seed", "round", "return", "steps", "data_return")
LEARNERS = {"cql": DiscreteCQL, "bcq": BCQ, "crr": CRR}
SNAPSHOTS = 5
HIGH_BAR = {"collect.keep.quantile": 0.9, "collect.explorer.episodes": 1, "collect.explorer.epsilon": 0.1}
"""Figure 2 where a kept episode must beat nine tenths of the data, and not just its mean."""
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
    updates: int = 10_000
    round_updates: int = 4_000
    """For each round of Figure 2, whose data is a twentieth of Table 1's."""
    rounds: int = 5
    epsilon: float = 0.2
    """Of Figure 2's explorers. An early game of MinAtar's Breakout lasts only some 50 steps."""
    collect_steps: int = 200_000
    select_episodes: int = 20
    select_steps: int = 500_000
    """Five candidates' episodes, if each ran to the time limit. Few do, and the rest is not spent."""
    cartpole_steps: int = 50_000
    pong_steps: int = 25_000
    hopper_steps: int = 30_000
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
        round_updates=500_000,
        epsilon=0.05,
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
        round_updates=2,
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
        """The check, the variant, the seeds, and the experiment.

        The defaults were tuned on seeds 0 and 1 of Table 1 and Figure 2, so those are left out.
        """
        size, breakout = self.size, self.size.games[0]
        yield "rainbow", "CartPole-v1", range(5), partial(self.online, "CartPole-v1", size.cartpole_steps)
        yield "rainbow", breakout, [0], partial(self.online, breakout, size.rainbow_steps)
        pairs = [*product(LEARNERS, ("all", "uniform", "return")), ("cql", "prioritised"), ("cql", "reward")]
        for game, (learner, sampler) in product(size.games, pairs):
            yield (
                "table1",
                f"{game} {learner} {sampler}",
                range(2, 5),
                partial(self.table1, game, learner, sampler),
            )
        for explorer in ("least-seen", "random", "thompson", "none"):
            yield "figure2", f"{breakout} {explorer}", range(2, 7), partial(self.figure2, breakout, explorer)
        yield (
            "high-bar",
            f"{breakout} random",
            range(2, 7),
            partial(self.figure2, breakout, "random", more=HIGH_BAR),
        )
        yield "pong", "iorl from scripted data", [0], self.pong_round
        yield "hopper", "early SAC's data", range(3), self.hopper

    def folder(self, *names):
        return self.work / "-".join(map(str, names)).replace("/", "-")

    def score(self, policy, env, seed):
        episodes = min(self.size.episodes, 10) if env == PONG else self.size.episodes
        return offbeat.evaluate(policy, env, episodes, seed=10_000 + 100 * seed).mean

    def rainbow(self, env, steps, seed):
        settings = {"online.snapshots": SNAPSHOTS}
        with alone(self.folder("rainbow", env, steps, seed)) as out:
            return offbeat.train(env, steps, "rainbow", seed, out, settings, keep_snapshots=True)

    def online(self, env, steps, seed):
        return [{"return": self.score(self.rainbow(env, steps, seed).policy, env, seed), "steps": steps}]

    def table1(self, game, learner, sampler, seed):
        """One Rainbow makes all of a game's data. Each seed records its own from it."""
        snapshots = self.rainbow(game, self.size.rainbow_steps, 0).folder / "snapshots"
        parts = [
            self.recorded(policy, game, self.size.steps_a_snapshot, policy.stem, SNAPSHOTS * seed + at, 0.01)
            for at, policy in enumerate(sorted(snapshots.glob("0-[0-9]*.policy")))
        ]
        data = self.joined(parts, self.folder("mixed", game, seed))
        images = [leaf.shape for leaf in data.spaces.observation.images]
        recipe = [Offline(LEARNERS[learner].for_images(images), updates=self.size.updates, sampler=sampler)]
        run = offbeat.train(game, 1, recipe, seed, self.folder(game, learner, sampler, seed), data=data)
        return [{"return": self.score(run.policy, game, seed), "data_return": data.whole_returns.mean()}]

    def figure2(self, game, explorer, seed, more=()):
        early = self.rainbow(game, self.size.early_steps, seed).policy
        data = self.recorded(early, game, self.size.early_data_steps, "early", seed, 0.01)
        changes = {} if explorer == "none" else {"collect.explorer.epsilon": self.size.epsilon}
        changes["offline.updates"] = self.size.round_updates
        changes.update(more)
        return self.iorl(game, data.select(np.flatnonzero(data.complete)[:100]), explorer, seed, changes)

    def pong_round(self, seed):
        size = self.size
        # Games are long, and each takes seconds.
        size = replace(size, rounds=1, collect_steps=size.pong_steps, select_episodes=1)
        # The usual settings suit millions of updates. In thousands, only a heavy penalty shapes a policy.
        hasty = {"learning_rate": 3e-4, "target_period": 500, "quantiles": 32, "conservative_weight": 8}
        faster = {f"offline.learner.{key}": value for key, value in hasty.items()}
        return Experiments(size, self.work).iorl(PONG, self.scripted(seed), "least-seen", seed, faster)

    def scripted(self, seed):
        parts = [
            self.recorded(play, PONG, self.size.pong_steps, "scripted", len(PONG_NOISES) * seed + at, noise)
            for at, noise in enumerate(PONG_NOISES)
        ]
        return self.joined(parts, self.folder("mixed-scripted", seed))

    def hopper(self, seed):
        env, steps = "Hopper-v5", self.size.hopper_steps
        early = offbeat.train(env, steps, "sac", seed, self.folder("sac", env, seed)).policy
        size = replace(
            self.size, rounds=min(self.size.rounds, 3), collect_steps=steps, select_steps=max(steps // 2, 40)
        )
        data = self.recorded(early, env, steps, "early", seed, 0.1)
        return Experiments(size, self.work).iorl(env, data, "least-seen", seed)

    def iorl(self, env, data, explorer, seed, changes=()):
        """Round 0 is the policy learned from `data` alone. `steps` are those that a round collected."""
        size = self.size
        settings = {
            "repeat.rounds": size.rounds,
            "offline.updates": size.updates,
            "offline.snapshots": 4,
            "select.halving": False,  # as in the presets: every candidate plays all its episodes
            "select.steps": size.select_steps,
            "select.episodes": size.select_episodes,
            "collect.explorer": explorer,
            **(size.settings if explorer == "least-seen" else {}),
            **dict(changes),
        }
        budget = size.rounds * size.collect_steps + (size.rounds + 1) * size.select_steps
        out = self.folder("iorl", env, explorer, settings.get("collect.keep.quantile", "mean"), seed)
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
        with alone(self.folder("data", env, name, seed)) as out:
            return offbeat.collect(policy, env, steps, out, seed, noise=noise)

    def joined(self, parts, folder):
        with alone(folder):
            if not folder.exists():
                table = Steps(parts[0].spaces)
                for part in parts:
                    part.copy_to(table)
                unfinished = folder.with_name(f"{folder.name}-unfinished")
                shutil.rmtree(unfinished, ignore_errors=True)
                Dataset(table).save(unfinished)
                unfinished.rename(folder)
        return offbeat.load_dataset(folder)


@contextmanager
def alone(path):
    """Wait until no other process is working on `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{path}.lock"):
        yield path


class Results:
    """The file of scores. Its lock is in `work`."""

    def __init__(self, path, work):
        self.path, self.lock = path, work / path.name

    def read(self):
        with alone(self.lock):
            return list(csv.DictReader(self.path.read_text().splitlines())) if self.path.exists() else []

    def has(self, check, variant, seed):
        return (check, variant, str(seed)) in {(r["check"], r["variant"], r["seed"]) for r in self.read()}

    def append(self, check, variant, seed, rows):
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with alone(self.lock), self.path.open("a", newline="") as file:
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


def table(results, checks):
    order = [(check, variant) for check, variant, *_ in checks]
    groups = defaultdict(list)
    for row in sorted(
        results.read(), key=lambda r: (order.index((r["check"], r["variant"])), int(r["seed"]))
    ):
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


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checks", nargs="*", help='such as figure2 or "rainbow CartPole"; by default all')
    parser.add_argument("--size", choices=SIZES, default="minatar")
    parser.add_argument("--seeds", type=int, default=5, help="the most seeds of each check")
    parser.add_argument("--seed", type=int, help="run this seed alone, and print no table")
    parser.add_argument("--results", type=Path, help="another file for the scores")
    parser.add_argument("--work", type=Path, default=HERE / ".work", help="another folder for the runs")
    parser.add_argument("--list", action="store_true")
    parser.add_argument("--table", action="store_true")
    arguments = parser.parse_args()
    size, name = SIZES[arguments.size], f"paper_b-{arguments.size}"
    work = arguments.work / name
    path = (work if arguments.size == "smoke" else HERE / "results") / f"{name}.csv"
    results, checks = Results(arguments.results or path, work), list(Experiments(size, work).checks())
    chosen = [row for row in checks if f"{row[0]} {row[1]}".startswith(tuple(arguments.checks or [""]))]
    if not chosen:
        parser.error("no check begins like that: see --list")
    if arguments.seed is None:
        turns = range(min(arguments.seeds, size.most_seeds))
        jobs = [(row[2][turn], row) for turn, row in product(turns, chosen) if turn < len(row[2])]
    else:
        jobs = [(arguments.seed, row) for row in chosen]
    for seed, (check, variant, _, experiment) in [] if arguments.table else jobs:
        if results.has(check, variant, seed):
            continue
        if arguments.list:
            print(shlex.quote(f"{check} {variant}"), "--seed", seed)
            continue
        began = time.monotonic()
        results.append(check, variant, seed, experiment(seed))
        print(f"{check} {variant}, seed {seed}: {time.monotonic() - began:.0f} s", file=sys.stderr)
    if arguments.table or (arguments.seed is None and not arguments.list):
        table(results, checks)


if __name__ == "__main__":
    main()
