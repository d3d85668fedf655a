from dataclasses import asdict, replace

import jax
import numpy as np
import pytest
from learners import reference as ref
from scipy.special import softmax

from offbeat.errors import InputError
from offbeat.learners.base import Saved
from offbeat.learners.iql import IQL
from offbeat.learners.pex import PEX, PEXState
from offbeat.nets.adam import Trained

LEARNER = PEX(
    hidden=ref.HIDDEN,
    learning_rate=0.5,
    target_rate=0.3,
    expectile=0.8,
    inverse_temperature=2.0,
    choice_inverse_temperature=4.0,
)


@pytest.fixture(scope="module")
def fresh():
    return jax.jit(LEARNER.init)(ref.KEY, ref.make_setup(online=True))


def test_update_matches_the_worked_one():
    state, batch = ref.midway(LEARNER), ref.make_batch(40)
    found = jax.jit(LEARNER.update)(state, batch, ref.KEY)

    state, batch = ref.double(state), ref.double(batch)
    observation, policy = batch.observation, state.policy.weights
    noise_key, coin_key = jax.random.split(jax.random.split(ref.KEY)[0])
    noise, coins = ref.double((jax.random.normal(noise_key, (40, 2)), jax.random.uniform(coin_key, (40,))))
    values, metrics = ref.expectile_steps(state.values, batch, expectile=0.8, rate=0.5, target_rate=0.3)
    old = np.tanh(ref.forward(state.offline_policy.network, observation))
    new = np.tanh(ref.forward(policy.network, observation)) + np.exp(policy.free_log_std) * noise
    scores = [ref.least_q(values.critics.weights, observation, action.clip(-1, 1)) for action in (old, new)]
    is_new = coins < softmax(4 * np.array(scores), axis=0)[1]
    action = np.where(is_new[:, None], new, old)
    assert 0 < is_new.mean() < 1 < np.abs(action).max()
    q = ref.least_q(values.targets, observation, action.clip(-1, 1))
    weight = np.exp(2 * (q - ref.forward(values.value.weights, observation)[:, 0]))

    def loss(policy):
        return ref.weighted_regression(policy, observation, action, weight)

    after = PEXState(state.offline_policy, ref.descend(state.policy, loss, 0.5), values)
    metrics |= {"policy_loss": loss(policy), "new_policy_share": is_new.mean()}
    ref.assert_close(found, (after, metrics))


def test_has_every_setting_of_iql_with_its_default():
    assert asdict(IQL()).items() <= asdict(PEX()).items()
    assert PEX().needs.offline_share == 0.5


def test_takes_over_iqls_weights_with_fresh_optimisers_and_a_fresh_policy(fresh):
    earlier = ref.midway(LEARNER.iql)
    values = earlier.values._replace(
        value=Trained.of(earlier.values.value.weights), critics=Trained.of(earlier.values.critics.weights)
    )
    expected = PEXState(earlier.policy.weights, fresh.policy, values)
    ref.assert_same(LEARNER.take_over(fresh, Saved.of(earlier)), expected)


def test_takes_over_all_of_an_earlier_pex(fresh):
    earlier = ref.midway(LEARNER)
    ref.assert_same(LEARNER.take_over(fresh, Saved.of(earlier)), earlier)


@pytest.mark.parametrize("hidden", [(5, 3), (5,), (5, 4, 1)])
def test_refuses_an_iql_of_other_widths(fresh, hidden):
    with pytest.raises(InputError):
        LEARNER.take_over(fresh, Saved.of(ref.midway(replace(LEARNER.iql, hidden=hidden))))


def test_exploring_takes_the_frozen_mean_as_often_as_the_update_does():
    state, observations = ref.midway(LEARNER), ref.make_batch().observation.repeat(400, axis=0)
    actor, rng = jax.tree.map(np.asarray, jax.jit(LEARNER.actor)(state)), np.random.default_rng(0)
    actions = np.array([actor.sample(observation, rng) for observation in observations])
    is_frozen = np.isclose(actions, np.tanh(ref.forward(state.offline_policy.network, observations))).all(-1)
    _, is_new = jax.jit(LEARNER.choose)(state, observations, ref.KEY)
    acted, updated = is_frozen.reshape(-1, 400).mean(1), 1 - np.reshape(is_new, (-1, 400)).mean(1)
    assert np.ptp(acted) > 0.3
    np.testing.assert_allclose(acted, updated, atol=0.12)  # over three standard errors
