"""What every learner promises, for each kind of action that it takes, on a one-step bandit."""

from dataclasses import fields
from functools import cache, cached_property
from typing import get_type_hints

import jax
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from learners import reference as ref

from offbeat.data.dataset import Dataset
from offbeat.data.replay import Replay
from offbeat.errors import InputError
from offbeat.learners import LEARNERS, compiled
from offbeat.learners.base import Saved
from offbeat.learners.trainer import make_setup
from offbeat.nets.critics import least_value
from offbeat.policy.frozen import Policy, load_policy
from offbeat.settings import Widths
from offbeat.spaces import Spaces

CASES = [(name, kind) for name, learner in LEARNERS.items() for kind in learner.actions]
IMITATORS = {"bc"}
"""These never read the rewards, so their data is mostly the best action."""
ALIKE = {"normsac", "normiql", "discretecql", "bcq", "crr", "bc"}
"""These use the same networks as SAC, IQL or Rainbow, which stand for them in bfloat16."""
ACTION_SPACES = {"continuous": Box(0, 100, (2,)), "discrete": Discrete(3, start=1)}
OBSERVATIONS = np.random.default_rng(0).uniform(-1, 1, (2000, 2)).astype(np.float32)
CHUNK, UPDATES = 50, 600


def best_action(kind, observation):
    return 50 + 30 * observation if kind == "continuous" else np.where(observation[:, 0] > 0, 3, 1)


def regret(kind, observation, action):
    error = action - best_action(kind, observation)
    return ((error / 25) ** 2).sum(-1) if kind == "continuous" else 4.0 * (error != 0)


def bandit(kind, chosen=()):
    """A step from each observation. The first actions are `chosen`, and the rest uniform."""
    rng, count = np.random.default_rng(1), len(OBSERVATIONS)
    actions = rng.uniform(0, 100, (count, 2)) if kind == "continuous" else rng.integers(1, 4, count)
    if len(chosen):
        actions[: len(chosen)] = chosen
    return Dataset.from_arrays(
        Spaces(Box(-1, 1, (2,)), ACTION_SPACES[kind]),
        [OBSERVATIONS.repeat(2, axis=0)],
        actions,
        rewards=4 - regret(kind, OBSERVATIONS, actions),
        lengths=np.ones(count, int),
        terminated=np.ones(count, bool),
    )


def tiny(learner_class, width=24):
    types = get_type_hints(learner_class, include_extras=True)
    names = [field.name for field in fields(learner_class)]
    widths = {name: (width, width) for name in names if types[name] in (Widths, Widths | None)}
    rates = {name: 3e-3 for name in names if name.endswith("learning_rate")}
    # Scaled by the returns, one-step rewards would span only 1, at which IQL is meant to stay near its data.
    scale = {"reward_scale": 1.0} if "reward_scale" in names else {}
    return learner_class(batch_size=32, **widths, **rates, **scale)


def bits(seed):
    return compiled.random_bits(np.random.default_rng(seed))


@cache
class Case:
    def __init__(self, name, kind, bfloat16):
        self.name, self.kind, self.learner = name, kind, tiny(LEARNERS[name])
        self.data = bandit(kind, best_action(kind, OBSERVATIONS[:-100]) if name in IMITATORS else ())
        online = self.learner.builds_on is not None
        self.setup = make_setup(self.data, horizon=1, bfloat16=bfloat16, online=online, updates=UPDATES)

    def batches(self, seed, data=None):
        replay = Replay(data or self.data, self.learner.needs, self.learner.discount, self.learner.batch_size)
        return replay.draw(np.random.default_rng(seed), CHUNK)

    def explore(self, state, observations, seed):
        actor = jax.tree.map(np.asarray, compiled.behaviour(self.learner, state, bits(seed)))
        rng = np.random.default_rng(seed)
        return np.array([actor.sample(observation, rng) for observation in observations])

    def fresh(self, seed=0):
        return jax.tree.map(np.array, compiled.init(self.learner, bits(seed), self.setup))

    def updates(self, state, seed, count=CHUNK, data=None):
        state = jax.tree.map(lambda leaf: jax.device_put(np.array(leaf)), state)
        result = compiled.updates(self.learner, state, self.batches(seed, data), bits(seed), count)
        return jax.tree.map(np.array, result)

    @cached_property
    def trained(self):
        state = self.fresh()
        if self.learner.builds_on:  # an untrained one, so that all the learning is this learner's
            earlier = compiled.init(tiny(LEARNERS[self.learner.builds_on.lower()]), bits(1), self.setup)
            state = self.learner.take_over(state, Saved.of(earlier))
        for seed in range(UPDATES // CHUNK):
            data = self.data
            if self.setup.online:  # a fine-tuner's own actions make up half its data
                own = self.explore(state, OBSERVATIONS[: len(OBSERVATIONS) // 2], seed)
                data = bandit(self.kind, data.spaces.action.decode(own))
            state, _ = self.updates(state, seed, data=data)
        return state

    @cached_property
    def policy(self):
        return Policy(self.data.spaces, jax.tree.map(np.asarray, compiled.actor(self.learner, self.trained)))


@pytest.fixture(params=CASES, ids="-".join)
def case(request):
    return Case(*request.param, False)


@pytest.fixture(
    params=[(*pair, False) for pair in CASES] + [(*pair, True) for pair in CASES if pair[0] not in ALIKE],
    ids=lambda param: f"{'bfloat16' if param[2] else 'float32'}-{param[0]}-{param[1]}",
)
def either_precision(request):
    return Case(*request.param)


def test_learns_the_bandit(either_precision):
    case = either_precision
    found = regret(case.kind, OBSERVATIONS, case.policy(OBSERVATIONS)).mean()
    best_constant = np.full((len(OBSERVATIONS), 2), 50) if case.kind == "continuous" else 1
    assert found < regret(case.kind, OBSERVATIONS, best_constant).mean() / 4


def test_update_keeps_the_states_form_and_gives_finite_scalars(either_precision):
    case = either_precision
    before = case.fresh()
    after, metrics = case.updates(before, 0)
    assert jax.tree.structure(after) == jax.tree.structure(before)
    for old, new in zip(jax.tree.leaves(before), jax.tree.leaves(after), strict=True):
        assert (new.shape, new.dtype) == (old.shape, old.dtype)
    assert metrics
    assert "priority" in metrics or not case.learner.needs.priorities
    for name, rows in metrics.items():
        assert rows.shape[1:] == ((case.learner.batch_size,) if name == "priority" else ()), name
        assert np.isfinite(rows).all(), name


def test_update_is_pure(case):
    state, batches = case.fresh(), case.batches(0)
    batch = jax.tree.map(lambda column: column[0], batches)
    before = Saved.of((state, batch))
    # Closed over, so that the update is handed these very objects.
    traced = jax.make_jaxpr(lambda key: case.learner.update(state, batch, key))(ref.KEY)
    assert not traced.effects
    np.testing.assert_equal(Saved.of((state, batch)).arrays, before.arrays)


def test_the_same_key_gives_the_same_bits(case):
    ref.assert_same(case.updates(case.fresh(), 0), case.updates(case.fresh(), 0))
    pairs = zip(jax.tree.leaves(case.fresh(0)), jax.tree.leaves(case.fresh(1)), strict=True)
    assert not all(np.array_equal(*pair) for pair in pairs)


def test_the_saved_policy_gives_the_same_legal_actions_singly_and_in_batches(case, tmp_path):
    case.policy.save(tmp_path / "policy")
    loaded, observations = load_policy(tmp_path / "policy"), np.vstack([OBSERVATIONS[:20], [[1e3, -1e3]]])
    actions = loaded(observations)
    np.testing.assert_array_equal(actions, case.policy(observations))
    for observation, action in zip(observations, actions, strict=True):
        assert ACTION_SPACES[case.kind].contains(loaded(observation))
        np.testing.assert_allclose(loaded(observation), action, atol=1e-3)


def test_exploring_gives_legal_actions(case):
    actions = case.explore(case.trained, OBSERVATIONS[:100], 0)
    if case.kind == "continuous":
        assert actions.shape == (100, 2)
        assert np.abs(actions).max() <= 1
    else:
        assert set(actions.tolist()) <= {0, 1, 2}


def squashed_mean(state, x):
    return jax.numpy.tanh(state.policy.weights(x)[:, :2])


def averaged_mean(state, x):
    return jax.numpy.tanh(state.average(state.scales.layer()(x))[:, :2])


def better_mean(state, x):
    old, new, critics = (
        state.offline_policy.mean(x),
        state.policy.weights.mean(x),
        state.values.critics.weights,
    )
    return jax.numpy.where((least_value(critics, x, new) > least_value(critics, x, old))[:, None], new, old)


GREEDY = {
    ("sac", "continuous"): squashed_mean,
    ("normsac", "continuous"): averaged_mean,
    ("iql", "continuous"): lambda state, x: state.policy.weights.mean(x),
    ("normiql", "continuous"): lambda state, x: state.iql.policy.weights.mean(state.scales.layer()(x)),
    ("calql", "continuous"): squashed_mean,
    ("cql", "continuous"): squashed_mean,
    ("pex", "continuous"): better_mean,
}
"""Each learner's action, straight from the networks that it trains."""


@pytest.mark.parametrize("case", GREEDY, ids="-".join, indirect=True)
def test_the_actor_matches_the_trained_networks(case):
    expected = jax.jit(GREEDY[case.name, case.kind])(case.trained, OBSERVATIONS[:200])
    np.testing.assert_allclose(case.policy.actor.act(OBSERVATIONS[:200]), expected, atol=1e-5)


def test_a_restored_state_goes_on_the_same(case):
    restored = Saved.of(case.trained).restore(case.fresh(1))
    ref.assert_same(restored, case.trained)
    ref.assert_same(case.updates(restored, 0, 3), case.updates(case.trained, 0, 3))


def test_taking_over_keeps_the_policy_and_can_go_on(case):
    state = case.learner.take_over(case.fresh(1), Saved.of(case.trained))
    ref.assert_same(compiled.actor(case.learner, state), case.policy.actor)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(case.updates(state, 0, 3)))


def test_taking_over_other_networks_is_refused(case):
    narrower = jax.eval_shape(tiny(type(case.learner), width=8).init, ref.KEY, case.setup)
    earlier = Saved.of(jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), narrower))
    with pytest.raises(InputError, match="shape"):
        case.learner.take_over(case.fresh(), earlier)
