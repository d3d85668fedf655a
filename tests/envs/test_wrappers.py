import gymnasium
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from offbeat.envs.copies import Description
from offbeat.envs.wrappers import AccumulateReward
from offbeat.errors import InputError


class Scripted(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(1)

    def __init__(self, rewards):
        self.rewards = rewards

    def reset(self, *, seed=None, options=None):
        self.left = list(self.rewards)
        return 0, {}

    def step(self, action):
        return 0, self.left.pop(0), not self.left, False, {}


def payments(env):
    env.reset()
    paid, ended = [], False
    while not ended:
        _, reward, terminated, truncated, _ = env.step(0)
        paid.append(reward)
        ended = terminated or truncated
    return paid


def test_pays_each_period_and_the_remainder_at_termination():
    assert payments(AccumulateReward(Scripted([1, 2, 3, 4, 5, 6, 7, 8]), 3)) == [0, 0, 6, 0, 0, 15, 0, 15]


def test_pays_the_remainder_at_a_time_limit():
    limited = gymnasium.wrappers.TimeLimit(Scripted([1, 2, 3, 4, 5, 6, 7, 8]), 5)
    assert payments(AccumulateReward(limited, 3)) == [0, 0, 6, 0, 9]


def test_an_abandoned_episode_leaves_nothing_to_the_next():
    env = AccumulateReward(Scripted([1, 2, 3]), 2)
    env.reset()
    env.step(0)
    assert payments(env) == [0, 3, 3]


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.integers(-100, 100), min_size=1, max_size=40), st.integers(1, 50))
def test_returns_are_unchanged(rewards, period):
    assert sum(payments(AccumulateReward(Scripted(rewards), period))) == sum(rewards)


@pytest.mark.parametrize("period", [0, -3, 2.5, "10", True])
def test_a_period_is_a_positive_whole_number(period):
    with pytest.raises(InputError, match="whole number of steps"):
        AccumulateReward(Scripted([1]), period)


def test_stacked_frames_are_found_under_the_wrappers_that_make_adds():
    def stacked():
        return gymnasium.wrappers.FrameStackObservation(gymnasium.make("CartPole-v1").unwrapped, 3)

    env = gymnasium.make(gymnasium.envs.registration.EnvSpec("Stacked", stacked, max_episode_steps=9))
    assert Description.of(gymnasium.wrappers.RecordEpisodeStatistics(env)).frames == 3
