import math
from dataclasses import replace

import jax
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from learners import reference as ref
from scipy.signal import correlate

from offbeat.learners import LEARNERS
from offbeat.nets.torso import Torso, layout
from offbeat.policy.actors import Actor, Argmax
from offbeat.policy.frozen import Policy, load_policy
from offbeat.policy.layers import Conv, Standardise, run
from offbeat.spaces import Spaces

CASES = {
    "Atari": ([(4, 84, 84)], 0),
    "large, channels last, narrower than the kernels": ([(33, 41, 3)], 0),
    "MinAtar": ([(10, 10, 4)], 0),
    "small, channels first": ([(2, 8, 9)], 0),
    "grey": ([(8, 11)], 0),
    "colour frames": ([(2, 9, 8, 3)], 0),
    "two images and features": ([(8, 8, 2), (40, 36)], 3),
}


def make_setup(shapes, others):
    setup = ref.make_setup(observation_mean=np.full(others, 100), observation_std=np.full(others, 50))
    features = sum(map(math.prod, shapes)) + others
    return replace(setup, features=features, images=tuple((shape, 255) for shape in shapes))


def filled(shapes_of):
    rng = np.random.default_rng(0)

    def made_up(leaf):
        return np.float32(rng.normal(size=leaf.shape) / math.prod(leaf.shape[:-1]) ** 0.5)

    return jax.tree.map(made_up, jax.eval_shape(shapes_of))


def pixels(*shape):
    return np.random.default_rng(1).integers(256, size=shape, dtype=np.uint8)


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ((4, 84, 84), (4, 84, 84, 1)),
        ((210, 160, 3), (1, 210, 160, 3)),
        ((3, 48, 64), (3, 48, 64, 1)),
        ((10, 10, 10), (1, 10, 10, 10)),
        ((8, 8, 17), (1, 8, 8, 17)),
        ((17, 8, 8), (17, 8, 8, 1)),
    ],
)
def test_layout(shape, expected):
    assert layout(shape) == expected


@pytest.mark.parametrize("name", CASES)
def test_each_of_these_is_known_as_an_image(name):
    shape = CASES[name][0][0]
    (image,) = Spaces(Box(0, 255, shape, np.uint8), Discrete(2)).observation.images
    assert image.shape == shape


def test_a_frozen_convolution_matches_scipy():
    rng = np.random.default_rng(0)
    weight, bias, image = rng.normal(size=(3, 2, 6, 4)), rng.normal(size=4), rng.normal(size=(2, 8, 7, 3))
    planes = np.concatenate(list(image), axis=-1)
    maps = [correlate(planes, weight[..., index], "valid")[::2, ::2, 0] for index in range(4)]
    expected = np.maximum(np.stack(maps, axis=-1) + bias, 0).ravel()
    found = Conv(weight, bias, 2, image.shape, 2)(np.r_[-1, -2, image.ravel(), -3])
    np.testing.assert_allclose(found, np.r_[-1, -2, expected, -3], atol=1e-5)


@pytest.mark.parametrize(("shapes", "others"), CASES.values(), ids=CASES)
def test_frozen_equals_jax(shapes, others):
    setup = make_setup(shapes, others)
    network = filled(lambda: setup.network(ref.KEY, (8,), 2))
    x = pixels(2, 3, setup.features).astype(np.float32 if others else np.uint8)
    expected, frozen = jax.jit(lambda network, x: (network(x), network.frozen()))(network, x)
    frozen = jax.tree.map(np.asarray, frozen)
    assert np.ptp(expected[..., 0]) > 1e-3
    np.testing.assert_allclose(run(frozen, x), expected, atol=2e-5)
    np.testing.assert_allclose(run(frozen, x[1, 2]), expected[1, 2], atol=2e-5)
    assert run(frozen, x).dtype == np.float32


def test_only_the_other_features_are_standardised():
    scaling, images = Standardise(np.float32([100, 0]), np.float32([50, 2])), [((8, 8), 255)]
    x = np.float32([[*pixels(64), 200, -4]])

    @jax.jit
    def both():
        torso = Torso(ref.KEY, images, scaling)
        return torso(x), torso.frozen(), Torso(ref.KEY, images)(x)

    found, frozen, unscaled = jax.tree.map(np.asarray, both())
    np.testing.assert_allclose(found[0], [*unscaled[0, :-2], 2, -2], atol=1e-6)
    np.testing.assert_allclose(run(frozen, x), found, atol=1e-5)


def test_a_background_leaves_only_what_moves():
    images, still = [((8, 8), 255)], np.float32(pixels(64))
    scaling = Standardise(np.zeros(1, np.float32), np.ones(1, np.float32))
    moved = np.float32(np.arange(64) == 27)
    x = np.float32([[*still, 7], [*(still + moved), 7]])

    @jax.jit
    def both():
        torso = Torso(ref.KEY, images, scaling, Standardise(still, np.full(64, 0.02, np.float32)))
        return torso(x), torso.frozen(), Torso(ref.KEY, images)(np.float32([[*(50 * moved), 7]]))

    found, frozen, alone = jax.tree.map(np.asarray, both())
    assert not found[0, :-1].any() and found[1, :-1].any()
    np.testing.assert_allclose(found[1], alone[0], atol=1e-5)
    np.testing.assert_allclose(run(frozen, x), found, atol=1e-5)


def test_the_references_sizes():
    for shape, features in ((4, 84, 84), 3136), ((10, 10, 4), 1024):
        network = jax.eval_shape(lambda shape=shape: make_setup([shape], 0).network(ref.KEY, (8,), 2))
        assert network.layers[0].weight.shape == (features, 8)


def test_a_critics_gradient_reaches_the_convolutions_and_the_action_but_no_pixel():
    critic = filled(lambda: make_setup([(8, 8)], 0).critics(ref.KEY, (8,)))[0]
    x = np.float32(pixels(5, 64 + ref.ACTIONS) / 9)
    weights, inputs = jax.jit(jax.grad(lambda critic, x: critic(x).sum(), (0, 1)))(critic, x)
    assert np.any(weights.torso.stacks[0][0].weight)
    assert np.any(inputs[:, 64:])
    assert not np.any(inputs[:, :64])


def test_a_policy_with_convolutions_is_saved(tmp_path):
    network = filled(lambda: make_setup([(2, 8, 9)], 0).network(ref.KEY, (8,), 3))
    spaces = Spaces(Box(0, 255, (2, 8, 9), np.uint8), Discrete(3))
    policy = Policy(spaces, Argmax(network.frozen()))
    policy.save(tmp_path / "policy")
    loaded, x = load_policy(tmp_path / "policy"), pixels(4, 2, 8, 9)
    np.testing.assert_array_equal(loaded(x), policy(x))
    ref.assert_same(loaded.actor, policy.actor)
    assert jax.tree.structure(loaded.actor) == jax.tree.structure(policy.actor)


@pytest.mark.parametrize("name", LEARNERS)
def test_every_learner_takes_images(name):
    learner = LEARNERS[name]()
    discrete = "discrete" in learner.actions
    setup, x = replace(make_setup([(8, 8)], 0), discrete=discrete), pixels(12, 64)
    batch = ref.make_batch()._replace(observation=x, next_observation=x)
    batch = batch._replace(action=np.zeros(12, np.int32)) if discrete else batch

    def trained(setup):
        return learner.actor(learner.update(learner.init(ref.KEY, setup), batch, ref.KEY)[0])

    actor = jax.tree.map(lambda leaf: np.ones(leaf.shape, leaf.dtype), jax.eval_shape(trained, setup))
    assert isinstance(actor, Actor)
    assert any(isinstance(part, Conv) for part in jax.tree.leaves(actor, lambda part: isinstance(part, Conv)))
    assert actor.act(x).shape == batch.action.shape
