import jax
import numpy as np
import pytest
from learners import discrete_reference as dref
from scipy.special import softmax

from offbeat.errors import InputError
from offbeat.learners.bcq import BCQ
from offbeat.recipes.parts import build

LEARNER = BCQ(**dref.SMALL, threshold=0.6, logit_penalty=0.2)


def best_allowed(network, observation):
    values, logits = dref.outputs(network, observation, network.torso.scaling)
    best = [
        max((action for action in range(dref.ACTIONS) if p[action] / p.max() > 0.6), key=q.__getitem__)
        for q, p in zip(values, softmax(logits, axis=1), strict=True)
    ]
    assert (best != values.argmax(1)).any(), "the mask must matter"
    assert (best != logits.argmax(1)).any(), "and so must the values"
    return best


def test_update_matches_the_worked_one():
    def worked(state, batch, rewards):
        following, _ = dref.outputs(state.target, batch.next_observation, state.target.torso.scaling)
        best = best_allowed(state.network.weights, batch.next_observation)
        targets = rewards + batch.discount * following[dref.ROWS, best]

        def losses(network):
            values, logits = dref.outputs(network, batch.observation, state.network.weights.torso.scaling)
            value = values[dref.ROWS, batch.action]
            critic_loss = dref.huber(value - targets)
            policy_loss = -np.log(softmax(logits, axis=1)[dref.ROWS, batch.action])
            parts = {"critic_loss": critic_loss, "policy_loss": policy_loss, "value": value}
            return critic_loss + policy_loss + 0.2 * (logits**2).mean(1), targets - value, parts

        return losses

    dref.check_offline_update(LEARNER, worked)


def test_it_acts_by_the_same_mask():
    state, observation = dref.midway(LEARNER), dref.make_batch().next_observation
    actor = jax.tree.map(np.asarray, jax.jit(LEARNER.actor)(state))
    assert actor.act(observation).tolist() == best_allowed(state.network.weights, observation)


def test_a_threshold_that_allows_no_action_is_refused():
    with pytest.raises(InputError, match="threshold must be a number of 0 or more and below 1"):
        build("learner", BCQ(threshold=1), "discrete")
