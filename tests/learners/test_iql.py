from dataclasses import replace

import jax
import numpy as np
import pytest
from learners import reference as ref

from offbeat.learners.base import Saved
from offbeat.learners.iql import IQL, IQLState, expectile_loss, scale_by_returns

LEARNER = IQL(hidden=ref.HIDDEN, learning_rate=0.5, target_rate=0.3, expectile=0.8, inverse_temperature=6.0)
init = jax.jit(LEARNER.init)


def test_expectile_loss_by_hand():
    assert expectile_loss(np.array([2.0, -1.0]), 0.7) == pytest.approx((0.7 * 4 + 0.3 * 1) / 2)


@pytest.mark.parametrize(
    ("dropout", "decay", "policy_rate", "log_std"),
    [(0.0, 0.0, 0.5, [0.3, -0.4]), (0.25, 1 / 9, 0.5 * 0.75, [2.5, -0.4])],
    ids=["plain", "dropout, a third of the cosine, a clipped spread"],
)
def test_update_matches_the_worked_one(dropout, decay, policy_rate, log_std):
    state, batch = ref.midway(LEARNER)._replace(decay=np.float32(decay)), ref.make_batch()
    state.policy.weights.free_log_std[:] = log_std
    found = jax.jit(replace(LEARNER, dropout=dropout).update)(state, batch, ref.KEY)

    state, batch = ref.double(state), ref.double(batch)
    values, metrics = ref.expectile_steps(state.values, batch, expectile=0.8, rate=0.5, target_rate=0.3)
    q = ref.least_q(state.values.targets, batch.observation, batch.action)
    weight = np.exp(6 * (q - ref.forward(values.value.weights, batch.observation)[:, 0]))
    assert weight.min() < 100 < weight.max()
    masks = [
        np.array(jax.random.bernoulli(jax.random.fold_in(ref.KEY, index), 1 - dropout, (len(q), width)))
        / (1 - dropout)
        for index, width in enumerate(ref.HIDDEN)
    ]

    def loss(policy):
        return ref.weighted_regression(policy, batch.observation, batch.action, weight, masks)

    after = IQLState(ref.descend(state.policy, loss, policy_rate), values, 4, decay)
    ref.assert_close(found, (after, metrics | {"policy_loss": loss(state.policy.weights)}))


@pytest.mark.parametrize(
    ("statistics", "scale"),
    [
        ({"return_min": -10, "return_max": 40, "reward_max": 2}, 100 / 50),
        ({"return_min": -8, "return_max": -8, "reward_min": -4, "reward_max": 1}, 1 / 4),
        ({}, 1),
    ],
    ids=["a range of returns", "equal returns", "no reward"],
)
def test_scale_by_returns(statistics, scale):
    assert jax.jit(scale_by_returns)(ref.make_setup(**statistics)) == pytest.approx(scale)


def test_the_cosine_spans_an_offline_stage():
    state = init(ref.KEY, ref.make_setup(updates=50, return_max=25))
    assert (state.updates, state.values.reward_scale) == (0, 4)
    assert state.decay == pytest.approx(1 / 50)
    assert not state.policy.weights.free_log_std.any()


def test_fine_tuning_keeps_everything_but_the_cosine():
    earlier = ref.midway(LEARNER)
    state = LEARNER.take_over(init(ref.KEY, ref.make_setup(online=True)), Saved.of(earlier))
    ref.assert_same(state, earlier._replace(updates=0, decay=0))
