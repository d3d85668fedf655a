import numpy as np
import pytest
import scipy.stats

from offbeat import normalised_score, rpsv
from offbeat.data.statistics import mean_interval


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
