from dataclasses import replace

import jax
import numpy as np
import pytest
from learners import discrete_reference as dref
from learners import reference as ref
from scipy.special import logsumexp

from offbeat.learners.base import Saved
from offbeat.learners.discrete_cql import DiscreteCQL, quantile_loss
from offbeat.learners.sized import defaults
from offbeat.policy.layers import run

LEARNER = DiscreteCQL(**dref.SMALL, quantiles=5, conservative_weight=0.7)


def by_action(network, observation, scaling):
    return dref.outputs(network, observation, scaling)[0].reshape(dref.SIZE, dref.ACTIONS, 5)


def test_quantile_loss_by_hand():
    # Levels 1/4 and 3/4. The errors are 0.5 and 3 for the first quantile, -0.5 and 2 for the second.
    expected = (0.25 * 0.125 + 0.25 * 2.5) / 2 + (0.25 * 0.125 + 0.75 * 1.5) / 2
    assert quantile_loss(np.float32([[0, 1]]), np.float32([[0.5, 3]])) == pytest.approx([expected])


def test_an_accelerator_gets_the_same_quantile_loss_and_gradient(monkeypatch):
    pair = np.random.default_rng(0).normal(size=(2, 3, 5)).astype(np.float32)

    def loss_and_gradient():
        return jax.jit(jax.value_and_grad(lambda *pair: quantile_loss(*pair).sum()))(*pair)

    on_cpu = loss_and_gradient()
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda cpu, default: default())
    for ours, theirs in zip(loss_and_gradient(), on_cpu, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_update_matches_the_worked_one():
    def worked(state, batch, rewards):
        following = by_action(state.target, batch.next_observation, state.target.torso.scaling)
        best = following[dref.ROWS, following.mean(-1).argmax(-1)]
        targets = rewards[:, None] + batch.discount[:, None] * best

        def losses(network):
            quantiles = by_action(network, batch.observation, state.network.weights.torso.scaling)
            logged, critic_loss = quantiles[dref.ROWS, batch.action], 0
            for index, level in enumerate([0.1, 0.3, 0.5, 0.7, 0.9]):
                error = targets - logged[:, [index]]
                critic_loss += np.mean(np.abs(level - (error < 0)) * dref.huber(error), axis=1)
            value = logged.mean(-1)
            gap = logsumexp(quantiles.mean(-1), axis=1) - value
            parts = {"critic_loss": critic_loss, "gap": gap, "value": value}
            return critic_loss + 0.7 * gap, targets.mean(-1) - value, parts

        return losses

    dref.check_offline_update(LEARNER, worked)


def test_the_actor_gives_the_mean_quantile():
    state, observation = dref.midway(LEARNER), dref.make_batch().observation
    network = state.network.weights
    expected = by_action(network, observation, network.torso.scaling).mean(-1)
    np.testing.assert_allclose(run(jax.jit(LEARNER.actor)(state).values, observation), expected, atol=1e-5)


def test_the_target_is_copied_once_a_period():
    update = jax.jit(replace(LEARNER, target_period=4).update)
    fourth, _ = update(dref.midway(LEARNER), dref.make_batch(), ref.KEY)
    fifth, _ = update(fourth, dref.make_batch(), ref.KEY)
    ref.assert_same(fourth.target, fourth.network.weights)
    ref.assert_same(fifth.target, fourth.target)


@pytest.mark.parametrize(
    ("settings", "statistics", "scale"),
    [
        ({}, {"reward_min": -4e6, "reward_max": 1e6}, 1 / 4e6),
        ({}, {}, 1),
        ({"clip_rewards": True}, {"reward_max": 7}, 1),
        ({"reward_scale": 3.0}, {"reward_max": 7}, 3),
    ],
    ids=["the largest is a penalty", "no reward", "clipped", "given"],
)
def test_reward_scale(settings, statistics, scale):
    learner = replace(LEARNER, **settings)
    found = jax.jit(lambda setup: learner.init(ref.KEY, setup).reward_scale)(dref.make_setup(**statistics))
    assert found == pytest.approx(scale)


def test_clipping_is_the_same_as_clipped_data():
    update = jax.jit(replace(LEARNER, clip_rewards=True).update)
    state, batch = dref.midway(LEARNER), dref.make_batch()
    large = batch._replace(reward=5 * batch.reward)
    clipped = batch._replace(reward=large.reward.clip(-1, 1))
    ref.assert_same(update(state, large, ref.KEY), update(state, clipped, ref.KEY))


def test_a_warm_start_keeps_the_scales_of_rewards_and_observations():
    earlier = dref.midway(LEARNER)
    fresh = jax.jit(LEARNER.init)(ref.KEY, dref.make_setup(reward_max=100))
    ref.assert_same(LEARNER.take_over(fresh, Saved.of(earlier)), earlier)


def test_defaults_follow_from_the_images():
    def last_layer(shape):
        setup = dref.make_setup(observation_mean=np.zeros(0), observation_std=np.zeros(0))
        setup = replace(setup, features=int(np.prod(shape)), images=((shape, 255),))
        return jax.eval_shape(DiscreteCQL().init, ref.KEY, setup).target.heads[0].layers[-1].weight.shape

    assert last_layer((4, 84, 84)) == (512, 200 * dref.ACTIONS)
    assert last_layer((10, 10, 4)) == (128, 32 * dref.ACTIONS)
    assert DiscreteCQL.for_images([(4, 84, 84)], quantiles=9) == DiscreteCQL(batch_size=32, quantiles=9)
    assert DiscreteCQL.for_images([]) == DiscreteCQL()


def test_offline_learners_are_faster_than_rainbow_on_small_images_alone():
    small, large = [(10, 10, 4)], [(4, 84, 84)]
    assert DiscreteCQL().usual(small).learning_rate > defaults(small).learning_rate
    assert DiscreteCQL().usual(small).target_period < defaults(small).target_period
    assert DiscreteCQL().usual(large) == defaults(large)
