import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from logs import CONTINUOUS, DISCRETE, logged, steer, switch

from offbeat.data.dataset import Dataset
from offbeat.data.journal import Journal
from offbeat.errors import InputError
from offbeat.rounds.intake import fitted, split, take_in
from offbeat.spaces import Spaces


@pytest.fixture
def journal(tmp_path):
    return Journal(tmp_path, CONTINUOUS)


def test_a_log_counts_once_in_any_order_and_keeps_its_split(journal):
    week = logged(steer(1, 0.3), episodes=40)
    assert take_in(week.select(slice(20)), journal) == 20
    first = split(journal)[1].ids.tolist()
    assert [take_in(part, journal) for part in (week.select(slice(10, 30)), week, week)] == [10, 10, 0]
    training, held_out = split(Journal(journal.folder))
    assert (len(first), len(held_out.ids), len(training.ids)) == (6, 12, 28)
    assert [at for at in held_out.ids if at < 20] == first


def test_the_latest_stretch_of_a_series_is_held_out(journal):
    starts = np.random.default_rng(0).permutation(20).tolist()
    take_in(logged(steer(1), episodes=20, notes=[{"start": start} for start in starts]), journal)
    assert sorted(note["start"] for note in split(journal)[1].notes) == list(range(14, 20))


def test_an_episode_that_has_grown_replaces_its_beginning(journal):
    whole = logged(steer(1), episodes=2, notes=[{"start": 0}, {"start": 1}])
    take_in(Dataset(whole.steps, stop=16), journal)
    assert split(journal)[1].lengths.tolist() == [4]
    assert [take_in(whole, journal), take_in(Dataset(whole.steps, stop=18), journal)] == [1, 0]
    assert [part.lengths.tolist() for part in split(journal)] == [[10], [10]]


def test_a_clock_that_restarts_with_each_episode_loses_none(journal):
    week = logged(steer(1, 0.3), episodes=6, notes=[{"start": 0}] * 6)
    first = week.rows[week.starts]
    week.steps.observation[0][first - 1] = week.steps.action[first] = 0
    assert [take_in(week, journal) for _ in range(2)] == [6, 0]
    assert sum(len(side.ids) for side in split(journal)) == 6


def test_episodes_that_are_alike_by_chance_all_count(tmp_path):
    spaces = Spaces(Discrete(1), Discrete(2))

    def pulls(arms):
        ones = np.ones(len(arms), int)
        return Dataset.from_arrays(spaces, [np.zeros(2 * len(arms), int)], arms, ones * 1.0, ones, ones > 0)

    journal = Journal(tmp_path, spaces)
    weeks = [0, 1, 1, 0], [0, 1, 1, 0], [1, 1, 0, 0], [0, 1, 1, 0, 1]
    assert [take_in(pulls(np.array(arms)), journal) for arms in weeks] == [4, 0, 4, 1]


def test_another_weeks_bounds_give_way_and_its_new_labels_are_refused(journal):
    narrow = logged(steer(0.1), Spaces(Box(-9, 9, (2,)), Box(-0.3, 0.2, (1,))), episodes=2)
    take_in(fitted(narrow, CONTINUOUS, "plant"), journal)
    np.testing.assert_array_equal(Dataset(journal).episodes[1].actions, narrow.episodes[1].actions)
    with pytest.raises(InputError, match="does not fit plant, as the action is -1"):
        fitted(logged(switch(1), DISCRETE), Spaces(DISCRETE.observation.space, Discrete(2)), "plant")
    with pytest.raises(InputError, match="does not fit plant"):
        fitted(logged(switch(1), DISCRETE), CONTINUOUS, "plant")
