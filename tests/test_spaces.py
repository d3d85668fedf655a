import json

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from hypothesis import given
from hypothesis import strategies as st

from offbeat import InputError
from offbeat.spaces import Labels, Spaces

SHAPES = st.lists(st.integers(1, 3), max_size=2).map(tuple)
FLOATS = st.sampled_from([np.float16, np.float32, np.float64])


@st.composite
def boxes(draw):
    dtype, low = draw(FLOATS), draw(st.floats(-1e3, 1e3))
    return Box(dtype(low), dtype(low + draw(st.floats(0, 1e3))), draw(SHAPES), dtype)


DISCRETE = st.one_of(
    st.builds(Discrete, st.integers(1, 5), start=st.integers(-3, 3)),
    st.lists(st.integers(1, 4), min_size=1, max_size=3).map(lambda n: MultiDiscrete(n, start=[-1] * len(n))),
    st.builds(MultiBinary, st.integers(1, 3)),
)
NESTED = st.recursive(
    boxes() | DISCRETE | st.just(Box(-np.inf, np.inf, (2,))),
    lambda inner: (
        st.lists(inner, min_size=1, max_size=3).map(Tuple)
        | st.dictionaries(st.sampled_from("abc"), inner, min_size=1).map(Dict)
    ),
    max_leaves=5,
)


@given(NESTED, st.integers(0, 99))
def test_encoding_is_gymnasiums_flattening_for_one_and_for_a_batch(space, seed):
    observations = Spaces(space, Discrete(2)).observation
    space.seed(seed)
    sample = space.sample()
    arrays = observations.split(sample)
    encoded = observations.encode(arrays)
    assert np.allclose(np.sort(encoded), np.sort(gymnasium.spaces.flatten(space, sample)))
    batch = observations.join([np.stack([array, array]) for array in arrays])
    assert np.array_equal(observations.encode(observations.split(batch, batched=True)), [encoded, encoded])


@given(NESTED, boxes() | DISCRETE)
def test_spaces_survive_strict_json(observation, action):
    text = json.dumps(Spaces(observation, action).to_json(), allow_nan=False)
    again = Spaces.from_json(json.loads(text))
    assert (again.observation.space, again.action.space) == (observation, action)


@given(boxes(), st.floats(-2, 2))
def test_a_decoded_action_is_in_the_box(space, value):
    actions = Spaces(Discrete(2), space).action
    action = actions.decode(np.full(actions.size, value, np.float32))
    assert space.contains(action)
    assert np.allclose(actions.decode(actions.encode(action)), action, rtol=1e-3, atol=1e-3)


@given(DISCRETE | st.just(Labels(["off", "heat", "cool"])) | st.just(Labels([0, 2, 3])))
def test_each_index_is_one_discrete_action(space):
    actions = Spaces(Discrete(2), space).action
    for index in range(actions.size):
        assert space.contains(actions.decode(index))
        assert actions.encode(np.asarray(actions.decode(index))) == index


@pytest.mark.parametrize(
    ("observation", "words"),
    [
        ({"mode": 1}, r"\['speed'\] is missing"),
        ({"mode": 3, "speed": [0]}, r"\['mode'\] is 3, which is not in"),
        ({"mode": 1, "speed": [0, 0]}, "has shape"),
        ({"mode": 1, "speed": [np.inf]}, "NaN or infinity"),
        ({"mode": 1, "speed": ["fast"]}, "not in"),
    ],
)
def test_a_bad_observation_is_named(observation, words):
    observations = Spaces(Dict(mode=Discrete(3), speed=Box(0, 1)), Discrete(2)).observation
    with pytest.raises(InputError, match=words):
        observations.split(observation)


def test_too_many_discrete_actions_are_refused():
    with pytest.raises(InputError, match="the most is 4,096"):
        Spaces(Discrete(2), MultiBinary(60))


def test_a_fraction_is_not_rounded_into_a_box_of_whole_numbers():
    leaf = Spaces(Box(0, 9, (2,), np.int64), Discrete(2)).observation.leaves[0]
    assert leaf.check([1.0, 2.0]).tolist() == [1, 2]
    with pytest.raises(InputError, match="holds fractions"):
        leaf.check([1.5, 2.0])
