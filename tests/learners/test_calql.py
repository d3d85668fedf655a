from dataclasses import asdict, replace

import jax
import numpy as np
import pytest
from gymnasium.spaces import Box
from learners import reference as ref

from offbeat.data.dataset import Dataset
from offbeat.data.replay import Replay
from offbeat.errors import InputError
from offbeat.learners.base import Saved
from offbeat.learners.calql import CQL, STATES_AT_ONCE, CalQL
from offbeat.policy.layers import run
from offbeat.spaces import Spaces

LEARNER = CalQL(
    actor_hidden=(4,),
    critic_hidden=ref.HIDDEN,
    actor_learning_rate=0.2,
    critic_learning_rate=0.5,
    target_rate=0.3,
    conservative_weight=2.0,
    samples=3,
    reward_scale=1.5,
    reward_shift=-0.5,
)


@pytest.fixture(scope="module")
def fresh():
    return jax.jit(LEARNER.init)(ref.KEY, ref.make_setup())


def mean_and_log_std(policy, observation):
    mean, head = np.split(ref.forward(policy.network, observation), 2, axis=-1)
    return mean, policy.log_std_scale * head + policy.log_std_offset


def sample(policy, observation, noise):
    mean, log_std = mean_and_log_std(policy, observation)
    return ref.squashed(mean, np.clip(log_std, -20, 2), noise)


def random_draws(states):
    """The update's random numbers, with the three samples first."""
    policy_key, key = jax.random.split(ref.KEY)
    uniform_key, noise_key = jax.random.split(key)
    uniform = jax.random.uniform(uniform_key, (states, 3, 2), minval=-1, maxval=1)
    draws = ref.double([uniform, *jax.random.normal(noise_key, (2, states, 3, 2))])
    return ref.double(jax.random.normal(policy_key, (states, 2))), *(draw.swapaxes(0, 1) for draw in draws)


def worked_update(learner, state, batch):
    noise, uniform, noise_here, noise_after = random_draws(len(batch.reward))
    observation, policy = batch.observation, state.policy.weights
    temperature = np.exp(state.log_temperature.weights)
    here = [sample(policy, observation, draw) for draw in noise_here]
    after = [sample(policy, batch.next_observation, draw) for draw in noise_after]
    next_values = [ref.least_q(state.targets, batch.next_observation, action) for action, _ in after]
    next_value = np.max(next_values, axis=0) if learner.max_backup else next_values[0]
    target = 1.5 * batch.reward - 0.5 + batch.discount * next_value
    floor = batch.return_to_go if learner.calibrate else -np.inf

    def gap(critic):
        logged = ref.q_value(critic, observation, batch.action)
        terms = [(ref.q_value(critic, observation, action), 1 / 4) for action in uniform]
        for action, log_density in here + after:
            terms.append((np.maximum(ref.q_value(critic, observation, action), floor), np.exp(log_density)))
        if learner.importance_sampling:
            total = sum(np.exp(q) / density for q, density in terms)
        else:
            total = sum(np.exp(q) for q, _ in terms) + np.exp(logged)
        return np.mean(np.log(total) - logged)

    def weight(log_multiplier):
        return 2.0 if learner.target_gap is None else 2 * np.clip(np.exp(log_multiplier), 0, 1e6)

    def penalty(critics, log_multiplier):
        return sum(weight(log_multiplier) * (gap(critic) - (learner.target_gap or 0)) for critic in critics)

    def critic_loss(critics):
        return ref.squared_errors(critics, batch, target) + penalty(critics, state.log_multiplier.weights)

    def policy_loss(policy):
        action, log_density = sample(policy, observation, noise)
        return np.mean(temperature * log_density - ref.least_q(state.critics.weights, observation, action))

    old, log_density = state.critics.weights, sample(policy, observation, noise)[1]
    critics = ref.descend(state.critics, critic_loss, 0.5)
    new = state._replace(
        policy=ref.descend(state.policy, policy_loss, 0.2),
        critics=critics,
        targets=ref.blend(state.targets, critics.weights, 0.3),
        log_temperature=ref.descend(state.log_temperature, lambda log: -log * np.mean(log_density - 2), 0.2),
    )
    if learner.target_gap is not None:
        multiplier = ref.descend(state.log_multiplier, lambda log: -penalty(old, log) / 2, 0.5)
        new = new._replace(log_multiplier=multiplier)
    metrics = {
        "critic_loss": ref.squared_errors(old, batch, target),
        "gap": np.mean([gap(critic) for critic in old]),
        "value": ref.q_value(old[0], observation, batch.action).mean(),
        "conservative_weight": weight(state.log_multiplier.weights),
        "policy_loss": policy_loss(policy),
        "entropy": -log_density.mean(),
        "temperature": temperature,
    }
    if learner.calibrate:
        bounded = [ref.q_value(critic, observation, a) < floor for critic in old for a, _ in here + after]
        assert 0.1 < np.mean(bounded) < 0.9
        metrics |= {"calibrated_share": np.mean(bounded), "return_to_go": floor.mean()}
    return new, metrics


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"target_gap": 0.8},
        {"importance_sampling": False},
        {"calibrate": False, "max_backup": False},
    ],
    ids=str,
)
def test_update_matches_the_worked_one(settings):
    learner = replace(LEARNER, **settings)
    state, batch = ref.midway(learner), ref.make_batch(STATES_AT_ONCE + 2)  # so that it is cut into parts
    found = jax.jit(learner.update)(state, batch, ref.KEY)
    ref.assert_close(found, worked_update(learner, ref.double(state), ref.double(batch)))


def test_return_to_go_by_hand():
    learner = CalQL(discount=0.5, reward_scale=10, reward_shift=-5, failure_reward=0)
    assert learner.return_to_go(np.array([0.0, 0, 1]), True) == pytest.approx([-6.25, -2.5, 5])
    assert learner.return_to_go(np.array([0.0, 0, 0]), False) == pytest.approx([-10, -10, -10])
    dense = replace(learner, failure_reward=None)
    assert dense.return_to_go(np.array([0.0, 0, 0]), False) == pytest.approx([-8.75, -7.5, -5])


def test_batches_keep_return_to_go_within_an_episode_and_bootstrap_through_a_time_limit():
    data = Dataset.from_arrays(
        Spaces(Box(0, 9, (1,)), Box(-1, 1, (1,))),
        [np.arange(6, dtype=np.float32)[:, None]],
        actions=np.zeros((4, 1)),
        rewards=np.array([1.0, 2, 4, 8]),
        lengths=np.array([2, 2]),
        terminated=np.array([False, True]),
    )
    batch = Replay(data, CalQL(discount=0.5).needs, 0.5, 4).transitions(data.rows)
    assert batch.return_to_go.tolist() == [2, 2, 8, 8]
    assert batch.discount.tolist() == [0.5, 0.5, 0.5, 0]


def test_an_endless_failure_needs_a_discount():
    with pytest.raises(InputError, match="discount below 1"):
        CalQL(discount=1, failure_reward=0)


def test_cql_differs_only_in_calibration():
    assert asdict(CQL()) == asdict(CalQL()) | {"calibrate": False}
    assert CQL().needs == replace(CalQL().needs, return_to_go=None)
    assert CQL().needs.offline_share == 0.5


def test_starts_as_the_reference_does(fresh):
    policy = fresh.policy.weights
    assert (policy.log_std_scale, policy.log_std_offset) == (1, -1)
    assert (fresh.log_temperature.weights, fresh.log_multiplier.weights) == (0, 1)
    for network, hidden in ((policy.network, [4]), *((critic, [5, 4]) for critic in fresh.critics.weights)):
        assert [len(layer.bias) for layer in network.layers[:-1]] == hidden
        assert np.linalg.norm(network.layers[-1].weight, axis=0) == pytest.approx(0.01, rel=1e-4)


def test_the_actor_folds_in_the_learned_spread():
    state, observation = ref.midway(LEARNER), ref.make_batch().observation
    actor = jax.tree.map(np.asarray, jax.jit(LEARNER.actor)(state))
    expected = np.hstack(mean_and_log_std(state.policy.weights, observation))
    ref.assert_close(run(actor.network, observation), expected)


def test_refuses_critics_trained_on_other_rewards(fresh):
    earlier = Saved.of(fresh._replace(reward_transform=np.float32([10, -5])))
    with pytest.raises(InputError, match="reward_scale is 10 and its reward_shift -5"):
        LEARNER.take_over(fresh, earlier)
