import pytest

from offbeat.recipes.plan import resolve
from offbeat.recipes.situation import Situation


def online(horizon=100, **situation):
    return resolve("auto", Situation(10_000, horizon, "continuous", **situation), {}).stages[0]


@pytest.mark.parametrize(("horizon", "size", "steps"), [(100, 7, 1), (1000, 1, 1), (1000, 3, 3)])
def test_only_long_episodes_with_many_actions_get_long_returns(horizon, size, steps):
    assert online(horizon, action_size=size).learner.n_step == steps


@pytest.mark.parametrize(("given", "updates"), [(0, 2), (20_000, 6), (10**7, 16)])
def test_given_steps_earn_updates_up_to_a_limit(given, updates):
    assert online(given_steps=given).updates_per_step == updates
