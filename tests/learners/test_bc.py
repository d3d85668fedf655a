import jax
import numpy as np
import pytest
from learners import discrete_reference as dref
from learners import reference as ref
from scipy.special import softmax
from scipy.stats import norm

from offbeat.learners.bc import BC
from offbeat.policy.layers import run

LEARNER = BC(**dref.SMALL, l2=0.05)


@pytest.mark.parametrize("kind", [dref, ref], ids=["discrete", "continuous"])
def test_update_matches_the_worked_one(kind):
    state, batch = dref.midway(LEARNER, kind.make_setup()), kind.make_batch()._replace(weight=None)
    found = jax.jit(LEARNER.update)(state, batch, ref.KEY)
    state = ref.double(state)

    def surprise(clone):
        (output,) = dref.outputs(clone.network, batch.observation, state.weights.network.torso.scaling)
        if kind is dref:
            return -np.log(softmax(output, axis=1)[dref.ROWS, batch.action]).mean()
        return -norm.logpdf(batch.action, np.tanh(output), np.exp(clone.free_log_std)).sum(1).mean()

    def loss(clone):
        return surprise(clone) + 0.05 * sum((d.weight**2).sum() for d in clone.network.heads[0].layers)

    ref.assert_close(found, (ref.descend(state, loss, 0.5), {"policy_loss": surprise(state.weights)}))


def test_the_actor_gives_the_logits_of_the_datas_actions_at_any_scale():
    learner = BC(hidden=(5,), learning_rate=0.03)
    setup = dref.make_setup(observation_mean=np.full(3, 5e6), observation_std=np.full(3, 1e6))
    observation = np.float32([[4e6] * 3] * 6 + [[6e6] * 3] * 6)
    batch = dref.make_batch()._replace(observation=observation, weight=None)
    batch = batch._replace(action=np.int32([0, 0, 0, 1, 1, 2, 0, 1, 2, 2, 2, 2]))

    @jax.jit
    def fitted(setup):
        start = learner.init(ref.KEY, setup)
        state = jax.lax.fori_loop(0, 300, lambda _, state: learner.update(state, batch, ref.KEY)[0], start)
        return learner.actor(state)

    logits = run(jax.tree.map(np.asarray, fitted(setup)).values, observation[[0, -1]])
    np.testing.assert_allclose(softmax(logits, axis=1), np.array([[3, 2, 1], [1, 1, 4]]) / 6, atol=0.01)
