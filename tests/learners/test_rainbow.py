import math
from dataclasses import replace

import jax
import numpy as np
import pytest
from learners import discrete_reference as dref
from learners import reference as ref
from scipy.special import softmax

from offbeat.data.replay import Needs
from offbeat.errors import InputError
from offbeat.learners.rainbow import Rainbow
from offbeat.learners.value_range import ValueRange
from offbeat.nets.categorical import project
from offbeat.policy.layers import Dense, run

ATOMS = np.linspace(-2, 2, 5)
RAINBOW = Rainbow(**dref.SMALL, atoms=5, value_range=(-2, 2))
DQN = Rainbow.dqn(**dref.SMALL)


def projected(points, mass):
    """Algorithm 1 of Bellemare et al. (2017), for `ATOMS`, with its exact hits mended."""
    result = np.zeros((len(points), len(ATOMS)))
    for (row, column), point in np.ndenumerate(points):
        position = min(max(point, -2), 2) + 2
        below, above = math.floor(position), math.ceil(position)
        result[row, below] += mass[row, column] * (above - position + (below == above))
        result[row, above] += mass[row, column] * (position - below)
    return result


def noise_for(noisy, key):
    sizes = [size for scale in noisy.scales for size in scale.weight.shape]
    normal = np.float64(jax.random.normal(key, (sum(sizes),)))
    return np.split(np.sign(normal) * np.abs(normal) ** 0.5, np.cumsum(sizes)[:-1])


def outputs(learner, noisy, observation, scaling, noise=None):
    """`[batch, actions, atoms]`"""
    results, scales, noise = [], iter(noisy.scales), noise and iter(noise)
    for head in noisy.mean.heads:
        x = (observation - scaling.mean) / scaling.std
        for layer in head.layers:
            y = x @ layer.weight + layer.bias
            if noise:
                scale, before, after = next(scales), next(noise), next(noise)
                y += ((x * before) @ scale.weight + scale.bias) * after
            x = np.maximum(y, 0)
        results.append(y.reshape(len(y), -1, learner.atoms))
    return results[0] + (results[1] - results[0].mean(1, keepdims=True) if learner.duelling else 0)


def values(learner, outputs):
    return softmax(outputs, axis=-1) @ ATOMS if learner.atoms > 1 else outputs[..., 0]


def test_the_projection_keeps_all_mass_on_exact_hits_and_beyond_the_ends():
    points, mass = (
        np.float32([ATOMS, [0] * 5, [-9, -2, 0.25, 2, 9]]),
        np.float32([[0.1, 0.2, 0.4, 0.2, 0.1]] * 3),
    )
    expected = [mass[0], [0, 0, 1, 0, 0], [0.3, 0, 0.3, 0.1, 0.3]]
    np.testing.assert_allclose(jax.jit(project)(points, mass, ATOMS), expected, atol=1e-6)


@pytest.mark.parametrize(
    "learner",
    [RAINBOW, DQN, replace(RAINBOW, double=False, duelling=False), replace(RAINBOW, atoms=1, noise=0)],
    ids=["all six", "none", "neither double nor duelling", "plain values without noise"],
)
def test_update_matches_the_worked_one(learner):
    state, batch = dref.midway(learner), dref.make_batch()
    state = state._replace(value_range=ValueRange(*np.float32([10, 0, 1, -4, 3, -9, 9])))
    found, metrics = jax.jit(learner.update)(state, batch, ref.KEY)

    state, batch = ref.double(state), ref.double(batch)._replace(action=batch.action)
    weights, scaling = state.network.weights, state.network.weights.mean.torso.scaling
    noise, target_noise = (learner.noise and noise_for(weights, key) for key in jax.random.split(ref.KEY))
    after = batch.next_observation
    following = outputs(learner, state.target, after, state.target.mean.torso.scaling, target_noise)
    choices = [
        values(learner, o).argmax(1) for o in (following, outputs(learner, weights, after, scaling, noise))
    ]
    assert (choices[0] != choices[1]).any()
    best = following[dref.ROWS, choices[learner.double]]
    target = projected(
        batch.reward[:, None] + batch.discount[:, None] * ATOMS[: learner.atoms], softmax(best, 1)
    )

    def losses(weights):
        logged = outputs(learner, weights, batch.observation, scaling, noise)[dref.ROWS, batch.action]
        if learner.atoms > 1:
            loss = error = -(target * np.log(softmax(logged, axis=1))).sum(1)
        else:
            error = batch.reward / 4 + batch.discount * best[:, 0] - logged[:, 0]
            loss = dref.huber(error)
        return loss, error, values(learner, logged)

    network = ref.descend(state.network, lambda weights: np.mean(batch.weight * losses(weights)[0]), 0.5)
    loss, error, value = losses(weights)
    expected = {"critic_loss": loss.mean(), "value": value.mean()}
    expected |= {"priority": np.abs(error) ** 0.5} if learner.prioritised else {}
    ref.assert_close((found.network, found.target, metrics), (network, state.target, expected))


@pytest.mark.parametrize("hidden", [(), (5,), (5, 4)])
def test_the_frozen_networks_fold_duelling_and_noise_away(hidden):
    learner = replace(RAINBOW, hidden=hidden)
    state, x = dref.midway(learner), dref.make_batch().observation
    weights = state.network.weights
    actors = jax.jit(lambda state: (learner.actor(state), learner.behaviour(state, ref.KEY)))(state)
    for actor, noise in zip(
        jax.tree.map(np.asarray, actors), (None, noise_for(weights, ref.KEY)), strict=True
    ):
        expected = values(learner, outputs(learner, weights, x, weights.mean.torso.scaling, noise))
        np.testing.assert_allclose(run(actor.values, x), expected, atol=1e-4)
        assert sum(isinstance(layer, Dense) for layer in actor.values) == len(hidden) + 1
        assert actor.epsilon == 0


@pytest.mark.parametrize(("updates", "epsilon"), [(0, 1), (5, 0.6), (10, 0.2), (99, 0.2)])
def test_without_noise_epsilon_falls(updates, epsilon):
    learner = replace(DQN, final_epsilon=0.2, epsilon_updates=10)
    state = dref.midway(learner)
    state = state._replace(network=replace(state.network, count=np.int32(updates)))
    assert learner.behaviour(state, ref.KEY).epsilon == pytest.approx(epsilon)


def test_needs_follow_the_parts():
    assert (Rainbow().needs, Rainbow.dqn().needs) == (Needs(n_step=3, priorities=True), Needs())


def first_range(learner=None, **statistics):
    learner = replace(learner or Rainbow(), hidden=())
    return jax.jit(lambda setup: learner.init(ref.KEY, setup).value_range)(dref.make_setup(**statistics))


@pytest.mark.parametrize(("reward", "discount"), [(1, 0.99), (-1e6, 0.9), (1e-6, 1.0)])
def test_the_range_of_a_constant_reward_is_its_sum_over_the_horizon(reward, discount):
    statistics = {"reward_mean": reward, "reward_std": 0, "reward_min": reward, "reward_max": reward}
    found = first_range(Rainbow(discount=discount), **statistics)
    total = sum(reward * discount**step for step in range(100))
    assert (found.low, found.high) == pytest.approx(sorted([0, total]), rel=1e-4)
    assert found.ends[0] < found.low < found.high < found.ends[1]


def test_the_range_of_rare_rewards_is_narrow_and_clipping_sets_its_unit():
    rare = {"reward_mean": 0.7, "reward_std": 7.0, "reward_max": 70}
    assert 3 * 70 < first_range(**rare).high < 10 * 70
    assert first_range(Rainbow(clip_rewards=True), **rare).high == pytest.approx(
        first_range(**rare).high / 70
    )


@pytest.mark.parametrize("size", [1e-6, 1e6])
def test_after_a_warm_up_without_reward_the_range_grows_to_fit_and_never_shrinks(size):
    @jax.jit
    def after(found, reward):
        return jax.lax.fori_loop(0, 9000, lambda _, r: r.seeing(reward * np.ones(4), np.ones(4)), found)

    found = first_range(Rainbow(n_step=1), reward_mean=0, reward_std=0)
    assert found.ends == (-1, 1)
    found = after(found, size)
    assert (found.low, found.high) == pytest.approx((0, size * (1 - 0.99**100) / 0.01), rel=1e-3)
    assert after(found, 0.0).high == found.high


@pytest.mark.parametrize("ends", [(3,), (1, 1), (2, 1), (1, 2, 3)])
def test_a_value_range_that_is_none_is_refused(ends):
    with pytest.raises(InputError, match="value_range must be a lower and a higher number"):
        Rainbow(value_range=ends)
