import json
from pathlib import Path

import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from offbeat.report.statistics import (
    aggregates,
    mean_and_error,
    probability_of_improvement,
    profile,
    sum_of_means,
)

# Written by benchmarks/rliable_values.py.
RLIABLE = json.loads(Path(__file__).with_name("rliable.json").read_text())["cases"]
SAMPLES = st.lists(st.integers(-1000, 1000), min_size=2, max_size=9, unique=True).map(np.array)


def assert_agrees(ours, theirs):
    """Values are exact. The ends of intervals are random, on both sides."""
    value, low, high = theirs
    assert ours.value == pytest.approx(value, abs=1e-9)
    assert ours.interval == pytest.approx((low, high), abs=0.06 * (high - low))


@pytest.mark.parametrize("case", RLIABLE, ids=lambda case: f"{len(case['ours'])} tasks")
def test_the_statistics_agree_with_rliable(case):
    ours, theirs = (list(np.array(case[side])) for side in ("ours", "theirs"))
    for name, number in aggregates(ours).items():
        assert_agrees(number, case["aggregates"][name])
    assert_agrees(probability_of_improvement(ours, theirs), case["improvement"])
    shares, band = profile(ours, np.array(case["thresholds"]))
    assert shares == pytest.approx(case["profile"][0])
    assert band == pytest.approx(np.array(case["profile"][1:]), abs=1.001 / np.size(ours))  # one run


def test_a_task_with_more_seeds_counts_no_more():
    found = aggregates([np.zeros(2), np.full(6, 10.0)])
    assert [number.value for number in found.values()] == pytest.approx([5, 5, 5])


def test_one_seed_gives_no_interval():
    lone, many = [np.array([1.0]), np.array([2.0, 4.0])], [np.arange(3.0)] * 2
    assert aggregates(lone)["mean"].interval is None
    assert probability_of_improvement(many, lone).interval is None
    assert profile(lone, np.array([1.5]))[1] is None
    assert sum_of_means(lone).interval is None
    assert mean_and_error([3]).error is None


@given(SAMPLES, SAMPLES)
def test_intervals_are_students_and_welchs(x, y):
    student, welch = scipy.stats.ttest_1samp(x, 0), scipy.stats.ttest_ind(x, y, equal_var=False)
    assert sum_of_means([x]).interval == pytest.approx(tuple(student.confidence_interval()))
    assert sum_of_means([x, -y]).interval == pytest.approx(tuple(welch.confidence_interval()))
    assert sum_of_means([x, -y]).strong == (welch.pvalue < 0.05)
    assert mean_and_error(x).error == pytest.approx(scipy.stats.sem(x))
