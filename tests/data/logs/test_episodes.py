"""Where a log's episodes begin and end, and what each step holds."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tables import columns, content, refusal, save, seen, unseen

from offbeat import load_dataset
from offbeat.errors import InputError

NAN = np.nan


def done_after(*lengths):
    return columns(done=np.concatenate([np.arange(length) == length - 1 for length in lengths]))


def test_a_time_limit_is_truncated_and_never_sees_the_next_reset():
    data = load_dataset(columns(terminated=[0, 1, 0, 0, 0], truncated=[0, 0, 0, 1, 1]))
    assert data.terminated.tolist() == [True, False, False] and data.complete.all()
    assert seen(data) == [[0, 1, 1], [2, 3, 3], [4, 4]] and unseen(data) == [True] * 3
    assert data.returns.tolist() == [3, 7, 5]


def test_a_closing_row_holds_the_last_observation():
    for flags in ([0, 1, 0, 1, 0], [0, 0, 1, 0, 1]):
        log = columns(
            episode=[0, 0, 0, 1, 1], action=[1, 2, NAN, 1, NAN], reward=[1, 2, NAN, 4, NAN], terminated=flags
        )
        data = load_dataset(log)
        assert seen(data) == [[0, 1, 2], [3, 4]] and unseen(data) == [False, False]
        assert data.returns.tolist() == [3, 4] and data.terminated.all()


def test_next_observation_columns_win_and_the_tail_is_truncated():
    data = load_dataset(columns(next_obs=[1, 9, 7, 4, 8], truncated=[0, 1, 0, 0, 0]))
    assert seen(data) == [[0, 1, 9], [2, 7], [3, 4, 8]] and unseen(data) == [False] * 3
    assert all(episode.truncated for episode in data.episodes)
    assert data.complete.tolist() == [True, False, False] and "row 2" in data.notices[0]


@pytest.mark.parametrize(
    ("lengths", "options", "terminated", "said"),
    [
        ((9, 3, 9, 9), {}, [0, 1, 0, 0], "3 of 4 episodes end at exactly that length"),
        ((9, 3, 5), {}, [1, 1, 1], "no time limit"),
        ((1, 1, 1), {}, [1, 1, 1], "every episode has one step"),
        ((9, 9, 9), {"done_means": "terminated"}, [1, 1, 1], "done: terminated"),
        ((4, 3), {"done_means": "truncated"}, [0, 0], "done: truncated"),
        ((4, 3), {"time_limit": 4}, [0, 1], "truncated at 4 steps"),
        ((4, 3), {"time_limit": 4, "reward": "next.obs"}, [0, 1], "truncated at 4 steps"),
    ],
)
def test_done_is_settled_and_it_says_how(lengths, options, terminated, said):
    data = load_dataset(done_after(*lengths), **options)
    assert data.terminated.tolist() == terminated and said in data.describe()


def test_done_asks_where_the_data_cannot_tell():
    assert "--done-means terminated" in refusal(done_after(4, 3))


def test_done_beside_a_flag_of_one_kind():
    assert load_dataset(columns(done=[1, 0, 1], timeout=[0, 0, 1])).terminated.tolist() == [True, False]


def test_the_time_limit_is_remembered():
    reading = load_dataset(done_after(9, 3, 9)).reading
    assert load_dataset(done_after(4, 4, 4), reading=reading).terminated.all()


def test_a_series_is_cut_at_gaps_and_then_into_windows():
    data = load_dataset(columns(time=[0, 5, 10, 15, 20, 60, 65, 70]), episode_length=2)
    assert seen(data) == [[0, 1, 2], [2, 3, 4], [4, 4], [5, 6, 7], [7, 7]]
    assert data.complete.tolist() == [True, True, False, True, False] and not data.terminated.any()
    assert "1 gap in time" in data.describe()


@settings(max_examples=60)
@given(st.integers(0, 9999), st.integers(1, 7), st.sampled_from(["reward", "next.obs"]))
def test_every_transition_of_a_series_and_no_other(seed, length, reward):
    rng = np.random.default_rng(seed)
    ids = rng.permutation(
        [100 * unit + tick for unit in range(3) for tick in range(30) if rng.random() > 0.1]
    )
    holes = rng.random(len(ids)) < 0.1
    log = columns(
        unit=ids // 100, time=ids % 100 * 60 + rng.uniform(-5, 5, len(ids)), obs=np.where(holes, NAN, ids)
    )
    data = load_dataset(log, episode_length=length, missing="cut", reward=reward, observation="obs")
    pairs = [pair for episode in seen(data) for pair in pairwise(episode)]
    known = set(ids[~holes].tolist())
    assert [pair for pair in pairs if pair[0] != pair[1]] == [
        (at, at + 1) for at in sorted(known) if at + 1 in known
    ]
    assert data.lengths.max() <= length and (reward != "reward" or data.num_steps == len(known))


def test_an_unsteady_series_asks_for_the_gap():
    seconds = np.array([0, 1, 8, 30, 90, 2000, 2300])
    assert "--gap" in refusal(columns(time=seconds))
    for time in (np.datetime64("2026-01-01T00:00:00") + seconds.astype("m8[s]"), 1_767_225_600 + seconds):
        assert load_dataset(columns(time=time), gap="10min").lengths.tolist() == [5, 2]
    assert load_dataset(columns(time=seconds), gap=600).lengths.tolist() == [5, 2]


def test_a_gap_in_minutes_is_not_applied_to_spreadsheet_days():
    assert "holds plain numbers" in refusal(columns(time=46_000 + np.array([0, 1, 2, 9]) / 24), gap="90min")


def test_a_skipped_step_cuts_the_episode():
    data = load_dataset(columns(episode=[0] * 5, step=[0, 1, 2, 4, 5]))
    assert seen(data) == [[0, 1, 2, 2], [3, 4, 4]] and not data.complete.any()


@pytest.mark.parametrize("column", ["obs", "action", "reward"])
def test_an_empty_cell_is_cut_or_held(column):
    log = columns(obs=np.arange(5.0))
    log[column][2] = NAN
    assert f'row 2, column "{column}": empty' in refusal(log)
    cut, held = (load_dataset(log, missing=missing) for missing in ("cut", "hold"))
    assert seen(cut) == [[0, 1, 1 if column == "obs" else 2], [3, 4, 4]] and "Cut at 1 empty cell" in str(cut)
    episode = held.episodes[0]
    values = {"obs": episode.observations, "action": episode.actions, "reward": episode.rewards}[column]
    assert len(episode) == 5 and values[2] == values[1] and "Held the last value" in str(held)


def test_a_value_is_not_held_across_an_outage_or_into_another_unit():
    log = columns(unit=list("aaaaabb"), time=[0, 1, 2, 9, 10, 0, 1], obs=[1, 2, 3, NAN, 5, NAN, 7])
    assert seen(load_dataset(log, missing="hold")) == [[1, 2, 3, 3], [5, 5], [7, 7]]


def test_interleaved_episodes_are_grouped_and_ordered():
    assert seen(load_dataset(columns(episode=["b10", "b2", "b10", "b2"]))) == [[1, 3, 3], [0, 2, 2]]
    assert seen(load_dataset(columns(episode=[1, 0, 1, 0], step=[1, 1, 0, 0]))) == [[3, 1, 1], [2, 0, 0]]


def test_a_step_that_starts_again_starts_an_episode():
    assert load_dataset(columns(step=[0, 1, 2, 0, 1, 0])).lengths.tolist() == [3, 2, 1]


def test_a_repeated_row_counts_once_and_a_clash_is_refused():
    log = columns(time=[0, 1, 1, 2], obs=[1, 2, 2, 3], action=[0, 1, 1, 0], reward=[1, 1, 1, 1])
    assert load_dataset(log).returns.tolist() == [3]
    assert 'row 2, column "time": the same time as row 1' in refusal(log | {"reward": [1, 1, 2, 1]})


def test_a_temperature_named_t_does_not_sort_the_rows():
    log = columns(t=[20.1, 19.5, 23.7, 21.3, 35.2, 20.2])
    assert '--step ""' in refusal(log)
    assert seen(load_dataset(log, step="")) == [[0, 1, 2, 3, 4, 5, 5]]


@pytest.mark.parametrize("spelling", ["NORTH", "North.", "\N{FULLWIDTH LATIN CAPITAL LETTER N}orth"])
def test_a_unit_spelled_two_ways_is_not_two_units(spelling):
    log = columns(unit=["North", spelling, "North"])
    assert f"row 1, column \"unit\": {spelling!r} is also spelled 'North'" in refusal(log)
    assert len(load_dataset(log, categories="unit").episodes) == 2


def test_files_that_overlap_are_one_series(tmp_path):
    def week(name, ticks):
        return save(
            tmp_path, "time,obs,action,reward\n" + "".join(f"{t},{t},{t / 8},1\n" for t in ticks), name
        )

    parts = [week("b.csv", range(4)), week("a.csv", range(2, 7))]
    assert content(load_dataset(parts)) == content(load_dataset(week("whole.csv", range(7))))


def test_files_that_reuse_episode_numbers_stay_apart():
    runs = [columns(episode=[0, 0], step=[0, 1], obs=[first, first + 1]) for first in (1, 5)]
    assert seen(load_dataset(runs)) == [[1, 2, 2], [5, 6, 6]]


def test_history_gives_the_latest_rows_and_stores_each_once():
    log = columns(episode=[0, 0, 0, 1], mode=["a", "b", "a", "b"])
    data = load_dataset(log, history=2)
    assert data.episodes[0].observations[:3, :, 0].tolist() == [[0, 0], [0, 1], [1, 2]]
    assert seen(data)[1] == [3, 3, 3, 3] and data.steps.observation[0].shape == (6, 1)
    data = load_dataset(log, history=2, observation=["obs", "mode"])
    assert data.episodes[0].observations["mode"][:3].tolist() == [["a", "a"], ["a", "b"], ["b", "a"]]
    encoded = data.spaces.observation.encode(data.steps.observations(data.rows[:1]))
    assert encoded.tolist() == [[1, 0, 0, 1, 0, 1]]


def test_times_of_day_that_cross_midnight_are_not_sorted():
    with pytest.raises(InputError, match="midnight"):
        load_dataset(columns(time=["22:00", "23:00", "00:00", "01:00"]))
    assert seen(load_dataset(columns(time=["09:00", "08:00", "10:00"]))) == [[1, 0, 2, 2]]


def test_a_row_that_stands_alone_is_not_dropped_in_silence():
    data = load_dataset(columns(unit=["a", "a", "a ?", "a"]), reward="next.obs")
    assert data.num_steps == 2 and "Left out 1 row" in data.notices[0]
