"""Whether time, memory and disk grow faster than the data, at the usual size and at ten times that.

    python benchmarks/scale.py [run] [frames] [rounds]

Times are the processor's, with the files in the system's cache. Networks are tiny and updates few, so that
the stores are what is measured. `frames` writes 8 GB. Linux only.
"""

import contextlib
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

import offbeat
from offbeat.data.dataset import Dataset
from offbeat.data.journal import Journal
from offbeat.rounds.candidates import Candidate
from offbeat.rounds.folder import Rounds
from offbeat.spaces import Spaces


def timed(function, *arguments, **options):
    began = time.process_time()
    function(*arguments, **options)
    return round(time.process_time() - began, 3)


def show(folder, **figures):
    disk = sum(path.stat().st_size for path in folder.rglob("*")) / 1e6
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    print(json.dumps({**figures, "disk_mb": round(disk, 1), "peak_mb": round(peak)}), flush=True)


class Still(gymnasium.Env):
    """Hopper's spaces, at no cost."""

    observation_space, action_space = Box(-np.inf, np.inf, (11,), np.float64), Box(-1, 1, (3,))

    def reset(self, *, seed=None, options=None):
        return np.ones(11), {}

    def step(self, action):
        return np.ones(11), 0.0, False, False, {}


def run(folder):
    recipe = [offbeat.Online(offbeat.SAC(hidden=(8,)), warmup=1000, block=1000, updates_per_step=0.002)]

    def train(until):
        offbeat.train(
            Still, 2_000_000, recipe, 0, folder, {"horizon": 200}, on_event=lambda e: e.spent < until
        )

    train(done := 2000)
    for steps in (150_000, 1_500_000):
        rate = round((steps - done) / timed(train, steps))
        opening, resuming = timed(lambda: offbeat.Run(folder).dataset), timed(train, done := steps + 1000)
        show(folder, steps=steps, steps_a_second=rate, open_s=opening, resume_s=resuming)


def frames(folder):
    journal = Journal(folder, Spaces(Box(0, 255, (4, 84, 84), np.uint8), Discrete(4), frames=4))
    picture = [np.ones((4, 84, 84), np.uint8)]

    def write(episodes):
        for _ in range(episodes):
            row = journal.start(picture, purpose="online")
            for _ in range(1000):
                journal.finish(row := journal.call(row, 0), picture, 0, 0)
        journal.flush()

    for episodes in (100, 900):
        rate = round(1000 * episodes / timed(write, episodes))
        opening = timed(lambda: Dataset(Journal(folder)))
        show(folder, frames=1000 * len(journal.notes), frames_a_second=rate, open_s=opening)


def rounds(folder):
    spaces, rng = Spaces(Still.observation_space, Still.action_space), np.random.default_rng(0)
    settings = {"offline.updates": 50, "offline.learner.hidden": (8,)}
    settings |= {"verdict.refits": 3, "verdict.updates": 50, "verdict.hidden": (8,)}
    for number in range(1, 51):
        observations, actions = rng.normal(size=(40 * 101, 11)), rng.uniform(-1, 1, (40 * 100, 3))
        week = Dataset.from_arrays(
            spaces, [observations], actions, actions[:, 0], np.full(40, 100), np.zeros(40, bool)
        )
        with contextlib.ExitStack() as stack:
            if not (whole := number in (1, 5, 50)):  # the others only fill the folder, and fit no model
                last = Rounds(folder).all[-1]
                ranked = [(Candidate("", last.policy), last.record["candidates"][0])]
                stack.enter_context(mock.patch("offbeat.rounds.candidates.rank", return_value=ranked))
                stack.enter_context(mock.patch("offbeat.improvement.judge", return_value=last.comparison))
            seconds = timed(offbeat.improve, week, folder, "bc", settings=settings)
        if number in (5, 6, 49, 50):
            show(folder, round=number, steps=number * week.num_steps, verdict=whole, round_s=seconds)


if __name__ == "__main__":
    if len(names := sys.argv[1:] or ["run", "frames", "rounds"]) == 1:
        with tempfile.TemporaryDirectory() as scratch:
            globals()[names[0]](Path(scratch))
    else:
        for name in names:  # a process each, for the peak of memory
            subprocess.run([sys.executable, __file__, name], check=True)
