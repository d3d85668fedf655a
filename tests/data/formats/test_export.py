import csv

import gymnasium
import minari
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from tables import columns, content, refusal

from offbeat import Dataset, InputError, load_dataset
from offbeat.data.steps import TERMINATED, TRUNCATED
from offbeat.spaces import Labels, Spaces

FORMATS = ["csv", "parquet", "minari"]
AWKWARD = ["=1+1", "+SUM(A1)", "-2+3", "@x", "\t=1", "'=x", "'tis", "007", "1.0", "1/2", "Mar 1", "TRUE"]
AWKWARD += ["null", " a ", "A", "a", 'x;=1,"y"', "two\nlines", "Été", "Total"]
OBSERVATIONS = [
    Box(-1e6, 1e6, (3,)),
    Box(-1, 1, (2, 2), np.float64),
    Box(0, 255, (8, 8), np.uint8),
    Discrete(4, start=-2),
    MultiDiscrete([2, 3], start=[1, 5]),
    MultiBinary(3),
    Labels(AWKWARD),
    Dict(z=Box(0, 1, ()), arm=Dict(b=Discrete(3), a=Box(0, 1, (12,))), mode=Labels(["on", "off"])),
    Tuple([Discrete(2), Box(0, 1, (2,))]),
]
ACTIONS = [
    Box(0, 100, (1,), np.float64),
    Box(-1, 1, (2, 2)),
    Box(np.float32([0, 5]), np.float32([1, 5])),
    Discrete(3, start=-1),
    MultiDiscrete([2, 3]),
    MultiBinary(2),
    Labels([0, 2, 3]),
    Labels(AWKWARD),
]


def random_data(observation, action, seed):
    rng, spaces = np.random.default_rng(seed), Spaces(observation, action)

    def draw(space, count):
        space.seed(int(rng.integers(1000)))
        return np.array([space.sample() for _ in range(count)], space.dtype)

    lengths = rng.integers(1, 5, 4)
    steps, (terminated, unseen, cut) = lengths.sum(), rng.random((3, 4)) < 0.4
    observations = [draw(leaf.space, steps + 4) for leaf in spaces.observation.leaves]
    last = np.cumsum(lengths + 1) - 1
    for array in observations:
        array[last[unseen]] = array[last[unseen] - 1]
    data = Dataset.from_arrays(
        spaces, observations, draw(action, steps), rng.normal(size=steps), lengths, terminated, unseen
    )
    data.steps.flags[last[cut]] &= ~np.uint8(TERMINATED | TRUNCATED)
    return load_dataset(data)


def round_trip(data, to, folder):
    data.export(to, folder / f"out.{to}")
    back = load_dataset(folder / f"out.{to}")
    assert content(back) == content(data)
    assert back.spaces.to_json() == data.spaces.to_json()
    return back


@pytest.mark.parametrize("to", FORMATS)
@settings(max_examples=15, phases=[Phase.generate])
@given(observation=st.sampled_from(OBSERVATIONS), action=st.sampled_from(ACTIONS), seed=st.integers(0, 999))
def test_any_dataset_comes_back(tmp_path_factory, to, observation, action, seed):
    round_trip(random_data(observation, action, seed), to, tmp_path_factory.mktemp("export"))


@pytest.mark.parametrize("to", FORMATS)
def test_a_log_with_history_and_categories_comes_back(tmp_path, to):
    log = columns(temp=[1.5, 2.5, 3.5, 4.5], mode=["a", "b", "b", "a"])
    round_trip(load_dataset(log, observation=["temp", "mode"], history=2, episode_length=3), to, tmp_path)


@pytest.mark.parametrize("to", FORMATS)
def test_awkward_text_comes_back(tmp_path, to):
    labels, count = np.array(AWKWARD), len(AWKWARD)
    spaces, observations = Spaces(Labels(labels), Labels(labels)), [np.append(labels, labels[0])]
    data = Dataset.from_arrays(
        spaces, observations, labels, np.ones(count), np.array([count]), np.array([True])
    )
    round_trip(load_dataset(data), to, tmp_path)


def test_text_in_a_csv_stays_text_in_a_spreadsheet(tmp_path):
    live = ["=1+1", "+SUM(A1)", "-2+3", "@x", "007", "1/2", "Mar 1", "TRUE", "é"]
    log = {"=A1": -np.arange(9.0), "action": live, "reward": np.ones(9)}
    data = load_dataset(log, categories="action")
    assert round_trip(data, "csv", tmp_path).reading["observation"] == ["=A1"]
    text = (tmp_path / "out.csv").read_text("utf-8")
    rows = list(csv.DictReader(text.splitlines()))
    assert [row["action"] for row in rows] == [*(f"'{label}" for label in live[:-1]), "é"]
    assert rows[1]["'=A1"] == "-1.0" and text[0] == "\ufeff"
    (tmp_path / "out.csv.offbeat.json").unlink()
    assert content(load_dataset(tmp_path / "out.csv", categories="action")) == content(data)


def test_nothing_is_overwritten_or_left_half_written(tmp_path):
    data = load_dataset({"flow l/s": [1, 2], "mode": ["a", "b"], "action": [0, 1], "reward": [1, 2]})
    (tmp_path / "mine.csv").write_text("mine")
    for to, name, cause in (
        ("csv", "mine.csv", "exists"),
        ("csv", "a.txt", "end in .csv"),
        ("minari", "a", "slash"),
    ):
        with pytest.raises(InputError, match=cause):
            data.export(to, tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_minari_loads_our_export_with_exact_pixels(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    data = random_data(Box(0, 255, (32, 32, 3), np.uint8), Box(-1, 1, (2,)), 0)
    data.export("minari", tmp_path / "plant-v0")
    theirs = minari.load_dataset("plant-v0")
    assert theirs.total_steps == data.num_steps and theirs.action_space == data.spaces.action.space
    for their, our in zip(theirs.iterate_episodes(), data.episodes, strict=True):
        assert np.array_equal(their.observations, our.observations)
        assert np.array_equal(their.actions, our.actions) and np.array_equal(their.rewards, our.rewards)
        assert (their.terminations[-1], their.truncations[-1]) == (our.terminated, our.truncated)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ["CartPole-v1", "Blackjack-v1"])
def test_we_load_what_minari_collects(tmp_path, monkeypatch, name):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    env = minari.DataCollector(gymnasium.make(name, max_episode_steps=12))
    env.action_space.seed(0)
    for seed in range(5):
        env.reset(seed=seed)
        while not any(env.step(env.action_space.sample())[2:4]):
            pass
    theirs = env.create_dataset("toys/random-v0")
    for source in (theirs, "toys/random-v0", tmp_path / "toys" / "random-v0"):
        for their, our in zip(theirs.iterate_episodes(), load_dataset(source).episodes, strict=True):
            assert np.array_equal(their.observations, our.observations)
            assert np.array_equal(their.actions, our.actions) and their.terminations[-1] == our.terminated
    assert len(load_dataset(theirs.filter_episodes(lambda episode: episode.id < 2)).episodes) == 2
    metadata = tmp_path / "toys/random-v0/data/metadata.json"
    metadata.write_text(metadata.read_text().replace('"action_space"', '"other"'))
    assert "does not state its spaces" in refusal("toys/random-v0")


@pytest.mark.parametrize(
    ("space", "to", "cause"),
    [
        (Dict(t=Box(0, 1), T=Box(0, 1)), "parquet", "differ only in case"),
        (Dict({1: Box(0, 1)}), "minari", "name 1"),
    ],
)
def test_names_that_a_format_would_change_are_refused(tmp_path, space, to, cause):
    with pytest.raises(InputError, match=cause):
        random_data(space, Discrete(2), 0).export(to, tmp_path / f"out.{to}")


@pytest.mark.parametrize("to", FORMATS)
def test_half_precision_comes_back(tmp_path, to):
    round_trip(random_data(Box(-1, 1, (2,), np.float16), Discrete(2), 0), to, tmp_path)


def test_a_csv_keeps_names_that_differ_only_in_case(tmp_path):
    round_trip(random_data(Dict(t=Box(0, 1), T=Box(0, 1)), Discrete(2), 0), "csv", tmp_path)
