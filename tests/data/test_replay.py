"""Batches against a naive list of episodes, through a journal whose episodes interleave."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from hypothesis import given
from hypothesis import strategies as st

from offbeat.data.dataset import Dataset
from offbeat.data.journal import Journal
from offbeat.data.pools import WeightedPool
from offbeat.data.replay import Needs, Replay
from offbeat.data.steps import TERMINATED, TRUNCATED, Steps
from offbeat.spaces import Spaces

FRAMES = 3
SPACES = Spaces(Box(0, 1e6, (FRAMES, 1)), Discrete(2), FRAMES)
EPISODES = st.lists(
    st.tuples(st.integers(1, 6), st.sampled_from([TERMINATED, TRUNCATED, 0])), min_size=1, max_size=5
)


def stacked(episode, step):
    return np.array([[100 * episode + max(step - back, 0)] for back in reversed(range(FRAMES))], np.float32)


def fill(table, episodes):
    """Plays all the episodes at once. Step t of episode e is rewarded with 100 e + t."""
    rows = [table.start([stacked(episode, 0)], purpose="test") for episode in range(len(episodes))]
    for step in range(1, 7):
        for episode, (length, end) in enumerate(episodes):
            if step <= length:
                rows[episode], reward = table.call(rows[episode], step % 2), 100 * episode + step
                table.finish(rows[episode], [stacked(episode, step)], reward, reward, end * (step == length))
    return table


@given(EPISODES, st.integers(1, 4))
def test_transitions_never_cross_an_episodes_end(tmp_path_factory, episodes, n_step):
    folder = tmp_path_factory.mktemp("journal")
    fill(Journal(folder, SPACES), episodes)
    needs = Needs(n_step, return_to_go=lambda rewards, _: rewards[::-1].cumsum()[::-1])
    batch = Replay(Dataset(Journal(folder)), needs, 0.5, 64).draw(np.random.default_rng(0), 1)
    for index, observation in enumerate(batch.observation[0]):
        episode, step = divmod(int(observation[-1]), 100)
        length, end = episodes[episode]
        rewards = [100 * episode + later for later in range(step + 1, length + 1)]
        span = min(n_step, length - step)
        assert np.array_equal(observation, stacked(episode, step).ravel())
        assert np.array_equal(batch.next_observation[0, index], stacked(episode, step + span).ravel())
        assert batch.action[0, index] == (step + 1) % 2
        assert batch.reward[0, index] == sum(0.5**k * reward for k, reward in enumerate(rewards[:span]))
        assert batch.discount[0, index] == (0 if end == TERMINATED and step + span == length else 0.5**span)
        assert batch.return_to_go[0, index] == sum(rewards)


@given(EPISODES)
def test_a_saved_dataset_is_the_same(tmp_path_factory, episodes):
    data, folder = Dataset(fill(Steps(SPACES), episodes)), tmp_path_factory.mktemp("saved")
    data.save(folder)
    for number, episode in enumerate(Dataset(Journal(folder)).episodes):
        length, end = episodes[number]
        assert np.array_equal(episode.observations, [stacked(number, step) for step in range(length + 1)])
        assert episode.rewards.sum() == data.returns[number]
        assert (episode.terminated, episode.complete) == (end == TERMINATED, end != 0)


def test_rows_past_the_cursor_are_unseen():
    table = fill(Steps(SPACES), [(6, TERMINATED)])
    replay = Replay(Dataset(table, stop=0), Needs(n_step=3), 1.0, 64)
    replay.extend(3)
    batch = replay.draw(np.random.default_rng(0), 1)
    assert set(batch.reward[0]) == {1 + 2, 2}


def test_mixed_batches_take_their_share_of_earlier_data():
    table = fill(Steps(SPACES), [(6, TERMINATED)])
    replay = Replay(Dataset(table, stop=2), Needs(offline_share=0.25), 1.0, 64)
    replay.extend(7)
    assert (replay.draw(np.random.default_rng(0), 5).reward == 1).sum(axis=1).tolist() == [16] * 5


@pytest.mark.parametrize("terminated", [False, True])
def test_a_last_step_without_its_observation_is_learned_from_only_if_terminal(terminated):
    spaces, ends = Spaces(Box(0, 9), Discrete(2)), np.array([terminated])
    observations = [np.array([[0], [1], [1]], np.float32)]
    data = Dataset.from_arrays(spaces, observations, [0, 1], [1, 10], np.array([2]), ends, np.array([True]))
    rewards = Replay(data, Needs(), 1.0, 64).draw(np.random.default_rng(0), 1).reward
    assert set(rewards[0]) == ({1, 10} if terminated else {1})
    assert data.returns == [11]


@given(st.lists(st.integers(0, 9), min_size=1, max_size=40).filter(any))
def test_weighted_rows_are_drawn_in_proportion(weights):
    pool = WeightedPool()
    for row, weight in enumerate(weights):
        pool.add(np.array([row]))
        pool.weigh(np.array([row]), np.array([weight]))
    drawn = pool.draw(np.random.default_rng(0), (1, 10 * sum(weights)))
    assert np.bincount(drawn[0], minlength=len(weights)).tolist() == [10 * weight for weight in weights]


def paid(*episodes):
    """A table of truncated episodes with these rewards."""
    table = Steps(SPACES)
    for number, rewards in enumerate(episodes):
        row = table.start([stacked(number, 0)], purpose="test")
        for step, reward in enumerate(rewards, 1):
            row = table.call(row, 0)
            table.finish(row, [stacked(number, step)], reward, reward, TRUNCATED * (step == len(rewards)))
    return Dataset(table)


def test_a_transition_goes_on_until_a_reward():
    data = paid([0, 0, 0, 0, 8, 4, 0])
    batch = Replay(data, Needs(sparse_steps=3), 0.5, 1).transitions(data.rows)
    assert batch.reward.tolist() == [0, 0, 2, 4, 8, 4, 0]
    assert batch.next_observation[:, -1].tolist() == [3, 4, 5, 5, 5, 6, 7]


@given(st.integers(1, 50))
def test_regular_payments_are_spread_however_the_rows_arrive(block):
    data = paid([0, 0, 3] * 10 + [0, 8], [0, 0, -6, 5])
    replay = Replay(Dataset(data.steps, [], 0), Needs(spread_rewards=True), 0.5, 1)
    for stop in range(block, data.stop + block, block):
        replay.extend(min(stop, data.stop))
    assert replay.transitions(data.rows).reward.tolist() == [1] * 30 + [4, 4, -2, -2, -2, 5]


@pytest.mark.parametrize(
    "episodes",
    [[[0, 0, 3] * 9], [[0, 0, 3] * 12 + [0, 1, 0]], [[0, 0, 1]] * 12, [[0, 1] * 12, [0, 0, 0, 1]]],
    ids=["too few", "uneven", "only at ends", "a longer last wait"],
)
def test_other_rewards_stay_where_they_are(episodes):
    data = paid(*episodes)
    rewards = Replay(data, Needs(spread_rewards=True), 0.5, 1).transitions(data.rows).reward
    assert rewards.tolist() == np.concatenate(episodes).tolist()
