from dataclasses import replace

import numpy as np
import pytest
from discrete_toys import CONTINUOUS, DISCRETE, TINY_LEAST_SEEN, logged

from offbeat import Dataset, InputError
from offbeat.data.steps import Steps
from offbeat.envs.meter import Explored
from offbeat.explorers.schedule import Exploration
from offbeat.explorers.thompson import Thompson
from offbeat.explorers.uniform import Random

HERE = np.zeros(2, np.float32)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def shares(probe, rng):
    return np.bincount([probe(HERE, 0, rng) + 1 for _ in range(1500)], minlength=3) / 1500


def test_the_gate_picks_episodes_and_then_steps(rng):
    explorer = Random(episodes=0.3, epsilon=0.6)
    episodes = [explorer.episode(lambda _: 0, lambda *_: 1, DISCRETE, rng) for _ in range(600)]
    actions = [[act(HERE) for _ in range(20)] for act in episodes]
    explored = np.array([[action == Explored(1) for action in episode] for episode in actions])
    assert sum(episode.count(0) for episode in actions) == (~explored).sum()
    assert explored.any(axis=1).mean() == pytest.approx(0.3, abs=0.05)
    assert explored[explored.any(axis=1)].mean() == pytest.approx(0.6, abs=0.03)


def test_an_illegal_exploratory_action_is_refused(rng):
    act = Random(episodes=1, epsilon=1).episode(lambda _: 0, lambda *_: 7, DISCRETE, rng)
    with pytest.raises(InputError, match="Random does not fit the environment: the action is 7"):
        act(HERE)


@pytest.mark.parametrize("explorer", [Random(), Thompson(), TINY_LEAST_SEEN])
def test_without_data_every_action_is_as_likely(explorer, rng):
    assert shares(explorer.fit(Dataset(Steps(DISCRETE)), [0]), rng) == pytest.approx([1 / 3] * 3, abs=0.04)


def test_least_seen_takes_the_action_that_is_rarest_in_each_state(rng):
    data = logged([[0] * 100], [0, 1] * 25 + [-1, 0] * 25, [-1] * 50 + [1] * 50)
    probe = TINY_LEAST_SEEN.fit(data, [0])
    assert [probe(np.float32([position, 0]), 0, rng) for position in (-1, 1)] == [-1, 1]


def test_least_seen_goes_on_from_its_last_fit(rng):
    first = TINY_LEAST_SEEN.fit(logged([[0] * 4], [0, 1, 0, 1]), [0])
    newer = logged([[0] * 4], [-1, 1, -1, 1])
    assert first(HERE, 0, rng) == -1
    assert replace(TINY_LEAST_SEEN, refit_updates=1).fit(newer, [1], first)(HERE, 0, rng) == -1
    assert replace(TINY_LEAST_SEEN, refit_updates=500).fit(newer, [1], first)(HERE, 0, rng) == 0


@pytest.mark.parametrize(("own", "low", "high"), [(50, 40, 60), (97, 87, 100)])
def test_continuous_exploration_stays_within_its_radius_and_the_bounds(own, low, high, rng):
    data = logged([[0] * 50], rng.normal(70, 3, 50), spaces=CONTINUOUS)

    def actions(explorer):
        probe = explorer.fit(data, [0])
        return np.concatenate([probe(HERE, np.float32([own]), rng) for _ in range(300)])

    uniform, unseen = actions(Random(radius=0.2)), actions(replace(TINY_LEAST_SEEN, radius=0.2))
    assert low <= min(*uniform, *unseen) < max(*uniform, *unseen) <= high
    assert np.ptp(uniform) > 0.95 * (high - low)
    assert uniform.mean() == pytest.approx((low + high) / 2, abs=1)
    assert abs(unseen.mean() - 70) > abs(uniform.mean() - 70) + (high - low) / 4


def test_thompson_draws_from_each_actions_record_in_whole_episodes(rng):
    data = logged([[1, 1, 1], [0], [9]], [1, 1, 1, -1, -1], cut=[2])
    # The chances that each of Beta(1, 2), Beta(1, 1) and Beta(2, 1) is the highest.
    assert shares(Thompson().fit(data, [0]), rng) == pytest.approx([0.1, 0.3, 0.6], abs=0.04)


@pytest.mark.parametrize(
    ("refit", "data", "expected"),
    [(None, logged([[0]]), [0]), (30, logged([[0]]), [0, 30, 60]), (None, Dataset(Steps(DISCRETE)), [0, 40])],
)
def test_fits_fall_at_fixed_steps_wherever_episodes_start(refit, data, expected, rng):
    for starts in ([0, 10, 35, 70], [70]):
        asked = []
        exploration = Exploration(Random(refit=refit), lambda n, log=asked: log.append(n) or data, [0], 400)
        asked.clear()
        for taken in starts:
            exploration.episode(lambda _: 0, DISCRETE, rng, taken)
        assert asked == expected
