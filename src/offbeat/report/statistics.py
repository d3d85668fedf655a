"""Intervals over seeds, and the aggregates of "Deep Reinforcement Learning at the Edge of the Statistical
Precipice" (Agarwal et al., 2021).

`Runs` holds an array of scores for each task. Tasks count equally, however many seeds each has. A resample of
the stratified bootstrap is a row of weights on the runs, so each statistic is written once, for weights.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import stdtrit

from offbeat.report.table import Number

Runs = Sequence[np.ndarray]
RESAMPLES = 10_000


def mean_and_error(values: Any) -> Number | None:
    sample = np.asarray(values, np.float64)
    if not len(sample) or not np.isfinite(sample).all():
        return None
    error = float(sample.std(ddof=1) / np.sqrt(len(sample))) if len(sample) > 1 else None
    return Number(float(sample.mean()), error)


def sum_of_means(samples: Runs) -> Number | None:
    """With its 95% interval, for independent samples: Student's for one, and Welch's for more."""
    if not samples or not all(np.isfinite(sample).all() for sample in samples):
        return None
    total, sizes = float(sum(sample.mean() for sample in samples)), np.array(list(map(len, samples)))
    if sizes.min() < 2:
        return Number(total)
    variances = np.array([sample.var(ddof=1) for sample in samples]) / sizes
    half = 0.0
    if variance := variances.sum():
        freedom = 1 / np.sum((variances / variance) ** 2 / (sizes - 1))
        half = float(stdtrit(freedom, 0.975) * np.sqrt(variance))
    return Number(total, interval=(total - half, total + half), strong=abs(total) > half)


def aggregates(runs: Runs) -> dict[str, Number]:
    """The interquartile mean of all runs, and the median and the mean of the tasks' means."""
    weights = _weights(runs, 0)
    means = np.stack([rows @ scores for rows, scores in zip(weights, runs, strict=True)])
    values = {"IQM": _iqm(runs, weights), "median": np.median(means, axis=0), "mean": means.mean(axis=0)}
    return {name: _estimate(rows) for name, rows in values.items()}


def profile(runs: Runs, thresholds: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """The share of runs that score above each threshold, and the two edges of its pointwise 95% band."""
    shares = (
        np.hstack(_weights(runs, 0, RESAMPLES // 5)) @ (np.hstack(runs)[:, None] > thresholds) / len(runs)
    )
    return shares[0], _interval(shares)


def probability_of_improvement(ours: Runs, theirs: Runs) -> Number:
    """That a run of ours beats one of theirs on a task picked at random. A tie counts half."""
    left, right = _weights(ours, 0), _weights(theirs, 1)
    rows = min(len(left[0]), len(right[0]))
    chances = [
        np.sum((x_weights[:rows] @ (np.sign(x[:, None] - y) + 1) / 2) * y_weights[:rows], axis=1)
        for x, y, x_weights, y_weights in zip(ours, theirs, left, right, strict=True)
    ]
    return _estimate(np.mean(chances, axis=0))


def _weights(runs: Runs, stream: int, resamples: int = RESAMPLES) -> list[np.ndarray]:
    """For each task, a row for the runs as they are and one for each resample. A lone seed allows none."""
    rng, weights = np.random.default_rng(stream), []
    resamples *= min(map(len, runs)) > 1
    for size in map(len, runs):
        even = np.full(size, 1 / size)
        weights.append(np.vstack([even, rng.multinomial(size, even, resamples) / size]))
    return weights


def _iqm(runs: Runs, weights: Sequence[np.ndarray]) -> np.ndarray:
    scores = np.hstack(runs)
    order, cut = np.argsort(scores), len(scores) // 4 / len(scores)
    reached = np.clip(np.cumsum(np.hstack(weights)[:, order], axis=1) / len(runs), cut, 1 - cut)
    return np.diff(reached, prepend=cut) @ scores[order] / (1 - 2 * cut)


def _interval(rows: np.ndarray) -> np.ndarray | None:
    return np.percentile(rows[1:], [2.5, 97.5], axis=0) if len(rows) > 1 else None


def _estimate(rows: np.ndarray) -> Number:
    edges = _interval(rows)
    return Number(float(rows[0]), interval=None if edges is None else (float(edges[0]), float(edges[1])))
