from dataclasses import replace

import jax
import numpy as np
import pytest
from learners import discrete_reference as dref
from learners import reference as ref

from offbeat.learners.norm_dqn import NormDQN
from offbeat.nets.scales import Scales

LEARNER = NormDQN(**dref.SMALL, first_epsilon=0.6, final_epsilon=0.2, hold=0.5)


def midway():
    """No batch has been seen, so the first one sets the scales."""
    state = dref.midway(LEARNER)
    return state._replace(scales=Scales.of(dref.make_setup().statistics, ref.FEATURES))


def values(network, x):
    first, last = network.layers
    hidden = x @ first.weight + first.bias
    hidden = (hidden - hidden.mean(1, keepdims=True)) / np.sqrt(hidden.var(1, keepdims=True) + 1e-5)
    outputs = np.maximum(hidden * network.norms[0].scale + network.norms[0].bias, 0) @ last.weight + last.bias
    return 3 * outputs[:, :1] + outputs[:, 1:] - outputs[:, 1:].mean(1, keepdims=True)


@pytest.mark.parametrize("unit", [1, 1e-6, 1e6])
def test_update_matches_the_worked_one_in_any_units(unit):
    state, batch = midway(), dref.make_batch()
    scaled = {name: unit * getattr(batch, name) for name in ("observation", "next_observation", "reward")}
    found, metrics = jax.jit(LEARNER.update)(state, batch._replace(**scaled), ref.KEY)

    state, batch = ref.double(state), ref.double(batch)._replace(action=batch.action)
    mean, std = batch.observation.mean(0), batch.observation.std(0)
    here, after = (batch.observation - mean) / std, (batch.next_observation - mean) / std
    best = values(state.network.weights, after).argmax(1)
    assert (best != values(state.target, after).argmax(1)).any()
    deficit = values(state.target, here).max(1) - values(state.target, here)[dref.ROWS, batch.action]
    rewards = batch.reward / np.mean(batch.reward**2) ** 0.5
    targets = rewards + batch.discount * values(state.target, after)[dref.ROWS, best] - 0.3 * deficit

    def loss(network):
        return np.mean(batch.weight * (values(network, here)[dref.ROWS, batch.action] - targets) ** 2)

    network = ref.descend(state.network, loss, 0.5)
    target, average = (
        ref.blend(state.target, network.weights, 0.1),
        ref.blend(state.average, network.weights, 10 / 14),
    )
    ref.assert_close((found.network, found.target, found.average), (network, target, average))
    assert metrics["critic_loss"] == pytest.approx(loss(state.network.weights), rel=1e-4)


@pytest.mark.parametrize(("updates", "epsilon", "held"), [(0, 0.6, 0.5), (5, 0.4, 0.25), (99, 0.2, 0)])
def test_exploration_fades_and_a_held_block_ignores_the_observation(updates, epsilon, held):
    state, x = midway(), np.random.default_rng(0).normal(size=(200, ref.FEATURES)).astype(np.float32)
    state = state._replace(
        network=replace(state.network, count=np.int32(updates)), exploring_updates=np.float32(10)
    )
    greedy = values(state.network.weights, x).argmax(1)
    assert len(set(greedy)) > 1
    behaviour, constants = jax.jit(LEARNER.behaviour), []
    for key in jax.random.split(ref.KEY, 400):
        actor = jax.tree.map(np.asarray, behaviour(state, key))
        if ((actions := actor.act(x)) != greedy).any():
            (constant,) = set(actions)
            constants.append(constant)
    assert actor.epsilon == pytest.approx(epsilon)
    assert len(constants) / 400 == pytest.approx(held, rel=0.25)
    assert len(set(constants)) == (dref.ACTIONS if held else 0)


def test_the_saved_policy_is_the_average():
    state, x = midway(), dref.make_batch().observation
    actor = jax.tree.map(np.asarray, jax.jit(LEARNER.actor)(state))
    np.testing.assert_array_equal(actor.act(x), values(state.average, x).argmax(1))
