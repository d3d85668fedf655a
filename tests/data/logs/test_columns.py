"""Which column is what, the spaces that they make, and what is remembered for the next log."""

import json

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Tuple
from tables import columns, content, refusal, seen

from offbeat import load_dataset
from offbeat.spaces import Labels


def test_usual_names_in_any_case_and_order():
    log = {
        "OBS_10": [10],
        "Obs_2": [2],
        "Episode ID": [7],
        "Actions": [1],
        "action_prob": [0.5],
        "REWARD": [3],
    }
    data = load_dataset(log | {"Terminal": [True], "remark": ["fine"]})
    assert data.episodes[0].observations[0].tolist() == [2, 10] and data.terminated.all()
    assert data.notes[0]["name"] == "7" and "Not used     action_prob, remark" in data.describe()


def test_named_columns_keep_the_order_given():
    log = {"flow": [1], "T 2": [2], "T 1": [3], "Valve": [0.5], "profit": [4]}
    data = load_dataset(log, observation=["t *", "FLOW"], action="valve", reward="Profit")
    assert data.episodes[0].observations[0].tolist() == [3, 2, 1]
    assert "all the other columns" in load_dataset(log, action="valve", reward="profit").describe()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"observation": "obz"}, "did you mean 'obs'"),
        ({"observations": "obs"}, "did you mean 'observation'"),
        ({"observation": ["obs", "action"], "action": "action"}, "both an observation and an action"),
        ({"episode_length": 0}, "1 or more"),
        ({"missing": "holt"}, "did you mean 'hold'"),
        ({"gap": "5min"}, "--gap needs --time"),
        ({"action_space": Box(-np.inf, np.inf, (1,))}, "finite bounds"),
        ({"action_space": "0..0.1"}, 'row 1, column "action": 0.125 is outside'),
        ({"action_space": "0..1,0..1"}, "does not fit"),
        ({"action_space": Discrete(2)}, "0.125 is not in Discrete(2)"),
        ({"observation_space": Box(0, 1, (2,))}, "takes 2 values"),
    ],
)
def test_a_bad_option_names_the_cause(options, cause):
    assert cause in refusal(columns(obs=[1, 2]), **options)


def test_a_missing_role_lists_the_columns():
    assert "choose with --reward from temp, valve" in refusal({"temp": [1], "valve": [1]})


@pytest.mark.parametrize(
    ("actions", "declared", "space"),
    [
        ([0.0, 1.0, 2.0], None, Discrete(3)),
        ([-1, 0, 1], None, Discrete(3, start=-1)),
        ([0, 2, 3], None, Labels([0, 2, 3])),
        (["off", "heat", " heat"], None, Labels(["heat", "off"])),
        ([[0, 5], [1, 6], [1, 7]], None, MultiDiscrete([2, 3], start=[0, 5])),
        ([0.5, 99.5, 20], None, Box(0.5, 99.5, (1,), np.float64)),
        ([0.5, 0.5, 0.5], None, Box(0.5, 0.5, (1,), np.float64)),
        (np.arange(12).reshape(3, 2, 2) / 2, Box(0, 9, (2, 2)), Box(0, 9, (2, 2))),
        ([0, 2, 3], Discrete(5), Discrete(5)),
        ([0, 2, 3], "0..100", Box(0, 100, (1,), np.float64)),
        ([0, 2, 3], "continuous", Box(0, 3, (1,), np.float64)),
        ([0.5, 1, 1], "discrete", Labels([0.5, 1])),
        (["off", "heat", "off"], "off,heat,cool", Labels(["cool", "heat", "off"])),
    ],
)
def test_action_spaces(actions, declared, space):
    data = load_dataset(columns(action=actions), action_space=declared)
    assert data.spaces.action.space == space
    assert all(space.contains(action) for action in data.episodes[0].actions)
    assert ("declared" if declared else "inferred") in dict(enumerate(data.describe().splitlines()))[3]


def test_text_beside_a_number_is_one_discrete_action():
    data = load_dataset(columns(mode=["heat", "cool"], fan=[2, 1]), action=["mode", "fan"])
    assert data.episodes[0].actions.tolist() == ["heat|2", "cool|1"]


def test_text_categories_as_observations():
    data = load_dataset({"temp": [1.5, 2], "shift": ["day", "None"], "action": [0, 1], "reward": [1, 1]})
    assert data.spaces.observation.space["shift"] == Labels(["None", "day"])
    assert data.episodes[0].observations["shift"].tolist() == ["day", "None", "None"]


def test_free_text_and_second_spellings_are_not_categories():
    assert "30 different texts" in refusal(columns(obs=[f"note {at}" for at in range(30)]))
    assert "'heat' is also spelled 'Heat'" in refusal(columns(action=["Heat", "heat"]))


def test_dates_are_not_categories():
    assert "name the column in --time" in refusal(columns(obs=["27.03.2026", "28.03.2026"]))


def test_a_column_of_objects_is_a_dict_observation():
    data = load_dataset(columns(obs=[{"a": 1, "b": [2, 3]}, {"b": [5, 6], "a": 4}]))
    assert data.episodes[0].observations["b"][:2].tolist() == [[2, 3], [5, 6]]


def test_a_declared_space_matches_columns_by_name():
    space = Dict(speed=Box(0, 9, (2,)), gear=Discrete(3, start=1), pair=Tuple([Discrete(2), Box(0, 1, ())]))
    log = {
        "speed_0": [4],
        "pair.1": [0.5],
        "gear": [3],
        "pair.0": [1],
        "speed_1": [5],
        "action": [0],
        "reward": [1],
    }
    observations = load_dataset(log, observation_space=space).episodes[0].observations
    assert observations["speed"][0].tolist() == [4, 5] and observations["gear"][0] == 3
    assert [part[0] for part in observations["pair"]] == [1, 0.5]


def test_a_history_of_a_declared_discrete_space():
    data = load_dataset(columns(obs=[1, 3]), observation_space=Discrete(3, start=1), history=2)
    assert data.spaces.observation.space == MultiDiscrete([3, 3], start=[1, 1])
    assert data.episodes[0].observations.tolist() == [[1, 1], [1, 3], [3, 3]]


def test_large_values_keep_their_digits_and_overflow_is_refused():
    assert seen(load_dataset(columns(obs=[1e9 + 0.25, 1e9 + 0.5])))[0][:2] == [1e9 + 0.25, 1e9 + 0.5]
    assert 'row 1, column "obs": 1e+300' in refusal(columns(obs=[1, 1e300]))


def test_images_stay_bytes():
    frames = np.random.default_rng(0).integers(0, 256, (3, 8, 8), np.uint8)
    data = load_dataset(columns(obs=frames), history=2)
    assert data.steps.observation[0].dtype == np.uint8 and data.spaces.observation.images
    assert np.array_equal(data.episodes[0].observations[2], frames[1:])


def test_next_week_is_read_the_same_way_into_the_same_spaces():
    first = {"a": [1, 2, 3], "b": [4, 5, 6], "mode": ["off", "heat", "cool"], "cost": [1, 1, 1]}
    options = {
        "observation": ["b", "a"],
        "action": "mode",
        "reward": "-cost",
        "episode_length": 2,
        "history": 2,
    }
    data = load_dataset(first, **options)
    reading = json.loads(json.dumps(data.reading))
    assert content(load_dataset(first, reading=reading)) == content(data)
    week = {"Cost": [2], "Mode": ["off"], "new": [0], "A": [7], "B": [8]}
    later = load_dataset(week, reading=reading)
    assert later.spaces.to_json() == data.spaces.to_json()
    assert later.returns.tolist() == [-2] and seen(later)[0][:2] == [8, 7]
    assert "'boost' is not in Labels" in refusal(week | {"Mode": ["boost"]}, reading=reading)


def test_next_weeks_actions_a_little_past_inferred_bounds_are_clipped_aloud():
    reading = load_dataset(columns(action=[10.5, 20.5])).reading
    later = load_dataset(columns(action=[15.5, 21]), reading=reading)
    assert later.episodes[0].actions.ravel().tolist() == [15.5, 20.5] and "Clipped 1" in later.notices[0]
    assert "--action-space" in refusal(columns(action=[15.5, 99]), reading=reading)


def test_a_services_log_and_a_saved_dataset_join_the_plants_own(tmp_path):
    own = {"temp": [1, 2], "valve": [0.5, 1.5], "cost": [1, 1]}
    data = load_dataset(own, observation="temp", action="valve", reward="-cost")
    data.save(tmp_path / "saved")
    service = {"observation": [[5], [6]], "action": [[1.25], [0.75]], "reward": [3, 4]}
    joined = load_dataset([own, service, tmp_path / "saved"], reading=data.reading)
    assert joined.returns.tolist() == [-2, 7, -2]
    assert "does not fit" in refusal([tmp_path / "saved", load_dataset(columns(action=["a"]))])
