import math

import pytest
from discrete_toys import logged

from offbeat import AboveMean


def test_the_bar_is_the_mean_or_a_quantile_of_whole_returns():
    data = logged([[-1, -1], [-4], [-9], [-100]], cut=[3])
    assert AboveMean().bar(data) == -5
    assert [AboveMean(quantile=quantile).bar(data) for quantile in (0.5, 1)] == [-4, -2]


def test_any_return_beats_data_without_a_whole_episode():
    assert AboveMean().bar(logged([[5]], cut=[0])) == -math.inf


@pytest.mark.parametrize("value", [0.1, 0.7, -0.1])
def test_an_equal_return_never_beats_the_bar(value):
    assert all(AboveMean().bar(logged([[value]] * count)) >= value for count in range(1, 12))
