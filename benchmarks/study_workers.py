"""Two workers against one, by the clock and with start-up included. The target is 1.8 times.

python benchmarks/study_workers.py [--steps N]

Needs two idle cores, and takes about two minutes. A short study goes first, to fill the compilation cache.
"""

import argparse
import tempfile
import time

import offbeat

SEEDS = 4


def timed(steps, seeds, workers):
    method = {"recipe": "sac", "settings": {"online.warmup": 100}}
    study = {"tasks": ["Pendulum-v1"], "seeds": seeds, "budget": steps, "episodes": 5, "method": [method]}
    with tempfile.TemporaryDirectory() as out:
        began = time.perf_counter()
        results = offbeat.run_study(study, out, workers=workers)
        seconds = time.perf_counter() - began
    assert not results.failures, results.failures
    return seconds, results.scores()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=10_000, help="for each of the four runs")
    steps = parser.parse_args().steps
    timed(200, 1, 1)
    (one, scores), (two, other_scores) = (timed(steps, SEEDS, workers) for workers in (1, 2))
    print(f"{SEEDS} runs of {steps:,} steps: {one:.1f} s with one worker, {two:.1f} s with two")
    print(f"{one / two:.2f} times as fast, with {'the same' if scores == other_scores else 'OTHER'} scores")
