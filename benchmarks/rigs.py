"""What `baseline=` and `start=` save, with the default recipe. It resumes, and appends scores as they arrive.

python benchmarks/rigs.py [--table]

A run is scored every 200 steps on 10 uncharged episodes. It has beaten the controller at the first of three
scores in a row that lie above the controller's mean return on the unchanged plant, and is stopped there.
"""

import csv
import math
import sys
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

import offbeat
from offbeat.data.statistics import mean_interval
from offbeat.examples import reactor

RESULTS = Path(__file__).parent / "results" / "rigs.csv"
BUDGET, EVERY, IN_A_ROW, SEEDS = 6_000, 200, 3, range(5)
LEARNED_BY = 4_400
"""Every case is scored up to here. A run that never beats the controller counts as this many steps."""


def swing_up(observation):
    """Pumps energy into the pendulum, gently, and catches it near the top."""
    angle, speed = math.atan2(observation[1], observation[0]), observation[2]
    if abs(angle) < 0.5:
        return [np.clip(-10 * angle - 2 * speed, -2, 2)]
    missing = 15 * (1 - observation[0]) - speed**2 / 2
    return [np.clip(missing * speed, -1, 1)]


def rock(observation):
    """Pushes the car at full power whichever way it is rolling."""
    return [1.0 if observation[1] > 0 else -1.0]


def car(power=0.0015):
    env = gymnasium.make("MountainCarContinuous-v0")
    env.unwrapped.power = power
    return env


@dataclass(frozen=True)
class Plant:
    make: Any
    changed: Any
    controller: Any
    guard: Any = None


PLANTS = {
    "reactor": Plant(reactor.make, partial(reactor.make, fouling=0.1), reactor.controller, reactor.guard),
    "mountain car": Plant(car, partial(car, power=0.0012), rock),
    "pendulum": Plant(
        partial(gymnasium.make, "Pendulum-v1"), partial(gymnasium.make, "Pendulum-v1", g=12), swing_up
    ),
}


def steps_to_beat(plant, make, seed, **options):
    """None if the budget ends first."""
    bar, above = offbeat.evaluate(plant.controller, plant.make, 300, guard=plant.guard).mean, []

    def on_event(event):
        if event.kind == "monitor":
            above[:] = [*above, event.spent] if event.metrics["return"] > bar else []
        return len(above) < IN_A_ROW and event.spent <= LEARNED_BY

    with tempfile.TemporaryDirectory() as out:
        options |= {"guard": plant.guard, "on_event": on_event, "monitor": EVERY, "monitor_episodes": 10}
        offbeat.train(make, BUDGET, seed=seed, out=out, **options)
    return above[0] if len(above) >= IN_A_ROW else None


def measure(plant, case, seed):
    """The steps; and with `start=`, the old policy's return on the changed plant."""
    if case == "changed, start":
        with tempfile.TemporaryDirectory() as out:
            before = offbeat.train(
                plant.make, BUDGET, seed=seed, out=out, baseline=plant.controller, guard=plant.guard
            )
            untouched = offbeat.evaluate(before.policy, plant.changed, 50, guard=plant.guard).mean
            return steps_to_beat(plant, plant.changed, seed, start=before), round(untouched, 1)
    make = plant.changed if case.startswith("changed") else plant.make
    return steps_to_beat(plant, make, seed, baseline=None if "afresh" in case else plant.controller), None


CASES = ["afresh", "baseline", "changed, afresh", "changed, baseline", "changed, start"]


def read():
    rows = csv.DictReader(RESULTS.read_text().splitlines())
    return {(row["plant"], row["case"], int(row["seed"])): row["steps"] for row in rows}


def table():
    print("| plant | case | steps to beat the controller (95% interval) | each seed |\n|---|---|---|---|")
    for name in PLANTS:
        for case in CASES:
            cells = [steps for (*key, _), steps in read().items() if key == [name, case]]
            if len(cells) > 1:
                steps = [int(cell or LEARNED_BY) for cell in cells]
                mean = "{:,.0f} ({:,.0f} to {:,.0f})".format(np.mean(steps), *mean_interval(steps))
                seeds = "; ".join(f"{int(cell):,}" if cell else "never" for cell in cells)
                print(f"| {name} | {case} | {'' if all(cells) else 'at least '}{mean} | {seeds} |")


if __name__ == "__main__":
    if not RESULTS.exists():
        RESULTS.write_text("plant,case,seed,steps,old_policy\n")
    for seed in [] if "--table" in sys.argv else SEEDS:
        for name, plant in PLANTS.items():
            for case in CASES:
                if (name, case, seed) not in read():
                    row = [name, case, seed, *measure(plant, case, seed)]
                    with RESULTS.open("a", newline="") as file:
                        csv.writer(file, lineterminator="\n").writerow(row)
    table()
