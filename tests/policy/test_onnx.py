import os

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

from offbeat.cli import main
from offbeat.errors import InputError
from offbeat.policy.actors import Argmax, BestProposal, Gaussian, MaskedArgmax, TanhGaussian
from offbeat.policy.frozen import PARTS, Policy
from offbeat.policy.layers import Conv, Dense, Expectation, LayerNorm, Relu, Standardise, Tanh
from offbeat.policy.onnx import EXPORTERS
from offbeat.spaces import Labels, Spaces

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

VECTOR, WORDS = Box(-3, 3, (3,)), Labels(["cool", "heat", "off"])


def numbers(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def network(inputs, outputs):
    scaling = Standardise(numbers(inputs), 1 + numbers(inputs) ** 2)
    hidden = Dense(numbers(inputs, 9), numbers(9) / 9), LayerNorm(1 + numbers(9) / 9, numbers(9) / 9), Relu()
    return scaling, *hidden, Dense(numbers(9, outputs) / 2, numbers(outputs) / 9)


def plain(spaces):
    body = network(spaces.observation.features, spaces.action.size)
    return Policy(spaces, Gaussian(body) if spaces.action.kind == "continuous" else Argmax(body))


def session(policy, folder):
    policy.export(folder / "policy.onnx")
    return onnxruntime.InferenceSession(folder / "policy.onnx")


def assert_matches(policy, folder):
    model, observations = session(policy, folder), policy.spaces.observation
    observations.space.seed(0)
    for count in (1, 40):
        samples = [observations.split(observations.space.sample()) for _ in range(count)]
        arrays = [np.stack(leaf) for leaf in zip(*samples, strict=True)]
        feed = {
            port.name: array.astype(np.float32) if port.type == "tensor(float)" else array
            for port, array in zip(model.get_inputs(), arrays, strict=True)
        }
        (theirs,), ours = model.run(["action"], feed), policy(observations.join(arrays))
        assert theirs.shape == ours.shape
        if ours.dtype.kind == "f":
            np.testing.assert_allclose(theirs, ours, atol=1e-5 * np.abs(ours).max())
        else:
            assert theirs.tolist() == ours.tolist()
        assert all(policy.spaces.action.space.contains(action) for action in theirs)
    assert len(np.unique(ours)) > 1


def test_every_layer_and_head_has_an_exporter():
    assert set(EXPORTERS) == set(PARTS.values())


@pytest.mark.parametrize(
    "space",
    [
        Box(-3, 3, (2, 2), np.float64),
        Box(-3, 3, ()),
        Box(0, 9, (2,), np.int32),
        Discrete(5, start=-2),
        MultiDiscrete([[2, 3], [4, 2]]),
        MultiBinary(4),
        WORDS,
        Labels([0.1, 2, 3.5]),
        Dict(b=Tuple([VECTOR, Discrete(3)]), a=Dict(mode=WORDS)),
    ],
    ids=str,
)
def test_every_kind_of_observation(space, tmp_path):
    assert_matches(plain(Spaces(space, Box(-1, 1, (3,)))), tmp_path)


@pytest.mark.parametrize(
    "space",
    [
        Box(0.1, 100.3, (2, 2), np.float64),
        Box(np.float32([0, 5]), np.float32([1, 5])),
        Box(0, 10, (2,), np.int64),
        Box(0, 10, ()),
        Discrete(4, start=3),
        MultiDiscrete([2, 3]),
        MultiBinary(3),
        WORDS,
        Labels([0, 2, 3]),
    ],
    ids=str,
)
def test_every_kind_of_action(space, tmp_path):
    assert_matches(plain(Spaces(VECTOR, space)), tmp_path)


PROPOSALS = Gaussian((*network(3, 2), Tanh())), Gaussian((Dense(numbers(3, 2), numbers(2)),))


@pytest.mark.parametrize(
    ("action", "actor"),
    [
        (Box(-2, 2, (2,)), TanhGaussian(network(3, 4))),
        (
            Box(-2, 2, (2,)),
            BestProposal(PROPOSALS, (network(5, 1), (Dense(numbers(5, 1), 9 + numbers(1)),)), 1),
        ),
        (Discrete(4), Argmax((*network(3, 20), Expectation(numbers(5))))),
        (Discrete(4), MaskedArgmax(network(3, 4), (Dense(numbers(3, 4), numbers(4)),), 0.3)),
    ],
)
def test_every_head(action, actor, tmp_path):
    assert_matches(Policy(Spaces(VECTOR, action), actor), tmp_path)


@pytest.mark.parametrize(("shape", "layout"), [((9, 11, 3), (1, 9, 11, 3)), ((2, 9, 11), (2, 9, 11, 1))])
def test_images_beside_other_features(shape, layout, tmp_path):
    conv = Conv(numbers(3, 2, layout[0] * layout[3], 4) / 255, numbers(4), 0, layout, 2)
    actor = Gaussian((conv, *network(np.prod(conv.output_shape) + 3, 2)))
    spaces = Spaces(Dict(arm=VECTOR, camera=Box(0, 255, shape, np.uint8)), Box(-1, 1, (2,)))
    assert_matches(Policy(spaces, actor), tmp_path)


@pytest.mark.parametrize(
    ("space", "bad"),
    [(VECTOR, np.float32([[0, np.nan, 0]])), (WORDS, np.array(["fan"])), (Discrete(3), np.int64([3]))],
)
def test_the_model_refuses_what_the_policy_refuses(space, bad, tmp_path):
    model = session(plain(Spaces(space, Discrete(2))), tmp_path)
    with pytest.raises(Exception, match="NaN_infinity_or_an_unknown_label"):
        model.run(None, {"observation": bad})


def test_the_model_gives_no_nan_action(tmp_path):
    overflowing = Standardise(np.float32([0, 0, 0]), np.float32([1e-3] * 3))
    actor = Gaussian((overflowing, Dense(np.float32([[1], [-1], [0]]), np.float32([0]))))
    model = session(Policy(Spaces(VECTOR, Box(-1, 1)), actor), tmp_path)
    with pytest.raises(Exception, match="gives_a_NaN_action"):
        model.run(None, {"observation": np.full((1, 3), 3e38, np.float32)})


def test_the_command_exports_and_spares_other_files(tmp_path):
    policy = plain(Spaces(VECTOR, Discrete(2)))
    policy.save(tmp_path / "policy")
    with pytest.raises(SystemExit, match="0"):
        main(["export", str(tmp_path), str(tmp_path / "model.onnx")])
    assert onnxruntime.InferenceSession(tmp_path / "model.onnx").get_inputs()[0].shape == ["batch", 3]
    with pytest.raises(InputError, match=r"\.onnx"):
        policy.export(tmp_path / "policy")
