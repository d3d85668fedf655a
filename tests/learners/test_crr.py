import jax
import numpy as np
import pytest
from learners import discrete_reference as dref
from scipy.special import softmax

from offbeat.learners.crr import CRR
from offbeat.policy.layers import run


@pytest.mark.parametrize("weighting", ["exponential", "binary"])
def test_update_matches_the_worked_one(weighting):
    def worked(state, batch, rewards):
        values, logits = dref.outputs(state.target, batch.next_observation, state.target.torso.scaling)
        targets = rewards + batch.discount * (softmax(logits, axis=1) * values).sum(1)
        scaling = state.network.weights.torso.scaling
        values, logits = dref.outputs(state.network.weights, batch.observation, scaling)
        advantage = values[dref.ROWS, batch.action] - (softmax(logits, axis=1) * values).sum(1)
        assert advantage.min() < 0 < 0.2 * np.log(20) < advantage.max()
        weight = advantage > 0 if weighting == "binary" else np.minimum(np.exp(advantage / 0.2), 20)

        def losses(network):
            values, logits = dref.outputs(network, batch.observation, scaling)
            value = values[dref.ROWS, batch.action]
            critic_loss = (value - targets) ** 2 / 2
            policy_loss = -np.log(softmax(logits, axis=1)[dref.ROWS, batch.action]) * weight
            parts = {"critic_loss": critic_loss, "policy_loss": policy_loss, "value": value}
            return critic_loss + policy_loss, targets - value, parts

        return losses

    dref.check_offline_update(CRR(**dref.SMALL, weighting=weighting, temperature=0.2), worked)


def test_it_acts_by_the_policy_and_not_the_critic():
    learner = CRR(**dref.SMALL)
    state, observation = dref.midway(learner), dref.make_batch().observation
    _, logits = dref.outputs(state.network.weights, observation, state.network.weights.torso.scaling)
    np.testing.assert_allclose(run(jax.jit(learner.actor)(state).values, observation), logits, atol=1e-5)
