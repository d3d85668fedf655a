"""Numbers that describe a dataset or a set of returns."""

from typing import Any, NamedTuple

import numpy as np

from offbeat.data.dataset import Dataset

_SAMPLE = 100_000
_PICTURES = 256
_LEAST_CONTRAST = 0.02


def rpsv(returns: Any) -> float:
    """Return-positive-sided variance: the mean, over all episodes, of the squared excess over the mean."""
    values = np.asarray(returns, np.float64)
    return float(np.mean(np.maximum(values - values.mean(), 0) ** 2))


def normalised_score(returns: Any, random: float, reference: float) -> np.ndarray:
    """0 at the random policy's return and 100 at the reference's. NaN where the reference is no better."""
    span = reference - random
    meaningful = span > 1e-9 * max(abs(random), abs(reference))
    return 100 * (np.asarray(returns, np.float64) - random) / (span if meaningful else np.nan)


def mean_interval(values: Any) -> tuple[float, float] | None:
    """The 95% Student interval of the mean, or None for fewer than two values."""
    from scipy.special import stdtrit

    sample = np.asarray(values, np.float64)
    if len(sample) < 2:
        return None
    half = stdtrit(len(sample) - 1, 0.975) * sample.std(ddof=1) / np.sqrt(len(sample))
    return float(sample.mean() - half), float(sample.mean() + half)


class Statistics(NamedTuple):
    """What a learner may scale itself by, as float32 arrays. Without data, the values change nothing."""

    observation_mean: Any
    """For each feature that is not a pixel."""
    observation_std: Any
    """1 for a feature that is constant."""
    reward_mean: Any
    reward_std: Any
    reward_min: Any
    reward_max: Any
    return_min: Any
    return_max: Any
    episode_length: Any
    """The mean."""


def statistics(data: Dataset) -> Statistics:
    leaves = data.spaces.observation.leaves
    features = sum(leaf.features for leaf in leaves if not leaf.is_image)
    mean, std = np.zeros(features), np.ones(features)
    numbers: tuple[Any, ...] = (0, 1, 0, 0, 0, 0, 1)
    if data.num_steps:
        rewards, returns = data.steps.reward[data.rows], data.whole_returns
        extremes = (rewards.min(), rewards.max(), returns.min(), returns.max())
        numbers = (rewards.mean(), rewards.std(), *extremes, data.lengths.mean())
    if data.num_steps and features:
        count = min(data.num_steps, _SAMPLE, max(1000, 10**7 // data.spaces.observation.features))
        rows = data.rows[np.random.default_rng(0).choice(data.num_steps, count, replace=False)]
        encoded = data.spaces.observation.encode(data.steps.observations(rows))[:, -features:]
        mean, std = encoded.mean(0, np.float64), encoded.std(0, np.float64)
        std = np.where(std > 1e-6 * np.abs(mean), std, np.maximum(np.abs(mean), 1))
    return Statistics(*(np.asarray(value, np.float32) for value in (mean, std, *numbers)))


def background(data: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """For each pixel, its mean, and its whole image's spread about those means as a share of its range."""
    observation, rng = data.spaces.observation, np.random.default_rng(0)
    sizes = [leaf.features for leaf in observation.images]
    if not data.num_steps:
        return np.zeros(sum(sizes), np.float32), np.ones(sum(sizes), np.float32)
    rows = rng.choice(data.rows, min(data.num_steps, _PICTURES), replace=False)
    pixels = observation.encode(data.steps.observations(rows))[:, : sum(sizes)]
    variances = np.split(pixels.var(0, np.float32), np.cumsum(sizes)[:-1])
    contrasts = [
        max(np.sqrt(variance.mean()) / max(int(leaf.space.high.max()), 1), _LEAST_CONTRAST)
        for variance, leaf in zip(variances, observation.images, strict=True)
    ]
    return pixels.mean(0, np.float32), np.repeat(contrasts, sizes).astype(np.float32)
