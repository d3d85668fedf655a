import numpy as np
import pytest
import scipy.stats
from gymnasium.spaces import Box, Discrete

from offbeat import Dataset, normalised_score, rpsv
from offbeat.data.statistics import background, mean_interval
from offbeat.spaces import Spaces


def test_rpsv_counts_only_the_returns_above_the_mean():
    assert rpsv([0, 0, 0, 8]) == 6**2 / 4
    assert rpsv([-3, -3]) == 0


def test_normalised_score():
    assert normalised_score([18, 2793.3, 1405.65], 18, 2793.3) == pytest.approx([0, 100, 50])


@pytest.mark.parametrize(("random", "reference"), [(0, 0), (5, 5), (5, 4)])
def test_a_reference_no_better_than_random_gives_no_score(random, reference):
    assert np.isnan(normalised_score(1, random, reference))


def test_interval_is_students():
    values = [1, 4, 2, 8]
    assert mean_interval(values) == pytest.approx(scipy.stats.ttest_1samp(values, 0).confidence_interval())
    assert mean_interval([1]) is None


@pytest.mark.parametrize(("flicker", "contrast"), [(0, 0.02), (102, 0.2)])
def test_a_background_is_the_mean_picture_and_the_spread_about_it(flicker, contrast):
    picture = np.arange(64, dtype=np.uint8).reshape(8, 8)
    frames = np.uint8([picture, picture + flicker, picture])
    spaces = Spaces(Box(0, 255, (8, 8), np.uint8), Discrete(2))
    data = Dataset.from_arrays(
        spaces, [frames], np.zeros(2, int), np.zeros(2), np.array([2]), np.array([True])
    )
    mean, spread = background(data)
    np.testing.assert_allclose(mean, picture.ravel() + flicker / 2)
    np.testing.assert_allclose(spread, np.full(64, contrast), rtol=1e-6)
