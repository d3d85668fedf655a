"""Writes rliable's statistics of made-up scores to tests/report/rliable.json, for a test to compare with.

rliable needs an environment of its own:

python -m venv benchmarks/.peers/rliable
benchmarks/.peers/rliable/bin/pip install rliable "pandas<3" "arch<8"
benchmarks/.peers/rliable/bin/python benchmarks/rliable_values.py
"""

import json
from importlib.metadata import version
from pathlib import Path

import numpy as np
from rliable import library, metrics

TARGET = Path(__file__).parents[1] / "tests" / "report" / "rliable.json"
AGGREGATES = {
    "IQM": metrics.aggregate_iqm,
    "median": metrics.aggregate_median,
    "mean": metrics.aggregate_mean,
}
THRESHOLDS = [20, 60, 100, 140, 200]
SHAPES = [(10, 6), (5, 3), (7, 1)]
"""Seeds and tasks."""


def estimate(scores, function, resamples):
    """Rows of the value, and the low and the high end of its interval."""
    values, intervals = library.get_interval_estimates({"": scores}, function, reps=resamples)
    return np.vstack([values[""], intervals[""]]).T.tolist()


def case(rng, shape):
    # Skewed, of another size on each task, and rounded so that some tie.
    sizes = rng.uniform(40, 140, shape[1])
    ours, theirs = (np.round(sizes * rng.lognormal(mean, 0.5, shape), -1) for mean in (0.2, 0))
    aggregates = estimate(ours, lambda scores: np.array([one(scores) for one in AGGREGATES.values()]), 5000)
    shares, bands = library.create_performance_profile({"": ours}, THRESHOLDS)
    return {
        "ours": ours.T.tolist(),
        "theirs": theirs.T.tolist(),
        "aggregates": dict(zip(AGGREGATES, aggregates, strict=True)),
        "thresholds": THRESHOLDS,
        "profile": np.vstack([shares[""], bands[""]]).tolist(),
        "improvement": estimate((ours, theirs), metrics.probability_of_improvement, 2000)[0],
    }


if __name__ == "__main__":
    np.random.seed(0)  # rliable resamples from the global stream
    rng = np.random.default_rng(0)
    cases = [case(rng, shape) for shape in SHAPES]
    TARGET.write_text(json.dumps({"rliable": version("rliable"), "cases": cases}) + "\n")
