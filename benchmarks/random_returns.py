"""Returns of uniformly random actions on every task, beside the paper's. About three minutes on one core.

python benchmarks/random_returns.py
"""

import csv
from pathlib import Path

import numpy as np
from scipy.stats import sem

from offbeat.envs.make import make_env
from offbeat.envs.tasks import TASKS

RESULTS = Path(__file__).parent / "results" / "random_returns.csv"
SEEDS = range(10)
EPISODES = {"locomotion": 50, "adroit": 30, "maze": 80, "kitchen": 2}

# Mean and standard error in Table 14 of "An Empirical Study on the Effectiveness of Incorporating
# Offline RL As Online RL Subroutines".
PAPER = {
    "hopper": (18.0, 1.2),
    "walker2d": (1.2, 0.7),
    "ant": (-51.1, 11.7),
    "hopper-ras30": (18.4, 1.8),
    "walker2d-ras30": (1.2, 0.3),
    "ant-ras20": (-58.5, 8.0),
    "pen": (56.6, 13.9),
    "hammer": (-274.9, 0.4),
    "door": (-56.7, 0.1),
    "maze-umaze": (27.2, 5.3),
    "maze-medium": (18.5, 5.9),
    "maze-large": (9.4, 4.9),
    "kitchen-complete": (0.0, 0.0),
    "kitchen-mixed": (0.0, 0.0),
    "kitchen-new": (0.0, 0.0),
}


def play(env, seed, episodes):
    """The mean return and length of random episodes."""
    random = np.random.default_rng(seed)
    space, total, steps = env.action_space, 0.0, 0
    for _ in range(episodes):
        env.reset(seed=int(random.integers(2**31)))
        ended = False
        while not ended:
            action = space.low + (space.high - space.low) * random.random(space.shape)
            _, reward, terminated, truncated, _ = env.step(action.astype(space.dtype))
            total, steps, ended = total + reward, steps + 1, terminated or truncated
    return total / episodes, steps / episodes


def main():
    rows = [("task", "seed", "episodes", "mean_return", "mean_length")]
    print("| task | ours | Table 14 | difference, in standard errors |\n|---|---|---|---|")
    for name, task in TASKS.items():
        episodes = EPISODES[task.family]
        with make_env(name) as env:
            results = [play(env, seed, episodes) for seed in SEEDS]
        for seed, (mean, length) in zip(SEEDS, results, strict=True):
            rows.append((name, seed, episodes, f"{mean:.4f}", f"{length:.2f}"))
        returns = [mean for mean, _ in results]
        mean, error = np.mean(returns), sem(returns)
        paper, paper_error = PAPER[name]
        gap = 0.0 if mean == paper else (mean - paper) / np.hypot(error, paper_error)
        print(f"| `{name}` | {mean:.2f} ± {error:.2f} | {paper} ± {paper_error} | {gap:+.1f} |", flush=True)
    with RESULTS.open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)


if __name__ == "__main__":
    main()
