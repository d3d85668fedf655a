from dataclasses import replace

import jax
import numpy as np
import pytest
from learners import reference as ref

from offbeat.learners.sac import SAC, SACState

LEARNER = SAC(hidden=ref.HIDDEN, learning_rate=0.5, target_rate=0.3, target_entropy=-0.7)
update = jax.jit(LEARNER.update)


def sample(policy, observation, noise):
    mean, log_std = np.split(ref.forward(policy, observation), 2, axis=-1)
    return ref.squashed(mean, np.clip(log_std, -10, 2), noise)


def worked_update(state, batch):
    next_noise, noise = ref.double(jax.random.normal(ref.KEY, (2, *batch.action.shape)))
    temperature = np.exp(state.log_temperature.weights)

    action, density = sample(state.policy.weights, batch.next_observation, next_noise)
    soft_value = ref.least_q(state.targets, batch.next_observation, action) - temperature * density
    target = batch.reward + batch.discount * soft_value
    critics = ref.descend(state.critics, lambda critics: ref.squared_errors(critics, batch, target), 0.5)

    def policy_loss(policy):
        action, density = sample(policy, batch.observation, noise)
        return np.mean(temperature * density - ref.least_q(critics.weights, batch.observation, action))

    entropy = -sample(state.policy.weights, batch.observation, noise)[1].mean()
    after = SACState(
        policy=ref.descend(state.policy, policy_loss, 0.5),
        critics=critics,
        targets=ref.blend(state.targets, critics.weights, 0.3),
        log_temperature=ref.descend(state.log_temperature, lambda log: np.exp(log) * (entropy + 1.4), 0.5),
    )
    return after, {
        "critic_loss": ref.squared_errors(state.critics.weights, batch, target),
        "policy_loss": policy_loss(state.policy.weights),
        "value": ref.q_value(state.critics.weights[0], batch.observation, batch.action).mean(),
        "entropy": entropy,
        "temperature": temperature,
    }


@pytest.mark.parametrize("log_std_shift", [0, -12, 3])
def test_update_matches_the_worked_one(log_std_shift):
    state, batch = ref.midway(LEARNER), ref.make_batch()
    state.policy.weights.layers[-1].bias[-1] += log_std_shift
    ref.assert_close(update(state, batch, ref.KEY), worked_update(ref.double(state), ref.double(batch)))


def test_imitation_adds_the_distance_from_the_logged_actions():
    state, batch = ref.midway(LEARNER), ref.make_batch()
    plain = update(state, batch, ref.KEY)[1]["policy_loss"]
    imitating = jax.jit(replace(LEARNER, imitation=3.0).update)(state, batch, ref.KEY)[1]["policy_loss"]
    distances = ((LEARNER.actor(state).act(batch.observation) - batch.action) ** 2).sum(-1)
    assert imitating - plain == pytest.approx(3 * distances.mean(), rel=1e-4)


def test_starts_as_the_reference_does():
    state = jax.jit(SAC(hidden=ref.HIDDEN, initial_temperature=0.2).init)(ref.KEY, ref.make_setup())
    first, second = state.critics.weights
    assert np.exp(state.log_temperature.weights) == pytest.approx(0.2)
    assert np.linalg.norm(first.layers[-1].weight) == pytest.approx(np.sqrt(2))
    assert np.linalg.norm(state.policy.weights.layers[-1].weight, axis=0) == pytest.approx(1, abs=1e-5)
    assert not np.allclose(first.layers[0].weight, second.layers[0].weight)
    ref.assert_same(state.targets, state.critics.weights)
