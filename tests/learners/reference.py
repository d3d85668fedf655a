"""Float64 NumPy that shares no arithmetic with the learners: gradients come from finite differences.

A learner's state serves only as a container of arrays, and JAX only to walk it.
"""

import jax
import numpy as np
from scipy.stats import norm

from offbeat.data.replay import Batch
from offbeat.data.statistics import Statistics
from offbeat.learners.base import Saved, Setup
from offbeat.nets.adam import Trained

FEATURES, ACTIONS, HIDDEN = 3, 2, (5, 4)
KEY = jax.random.key(7)


def make_setup(*, online=False, updates=10, **statistics):
    plain = Statistics(np.zeros(FEATURES), np.ones(FEATURES), 0.0, 1.0, 0.0, 0.0, 0.0, 0.0, 1.0)
    return Setup(
        features=FEATURES,
        actions=ACTIONS,
        discrete=False,
        images=(),
        bfloat16=False,
        online=online,
        horizon=np.float32(100),
        updates=np.float32(updates),
        statistics=jax.tree.map(np.float32, plain._replace(**statistics)),
    )


def make_batch(size=12):
    rng = np.random.default_rng(1)
    batch = Batch(
        observation=rng.normal(size=(size, FEATURES)),
        action=rng.uniform(-1, 1, (size, ACTIONS)),
        reward=rng.normal(size=size),
        next_observation=rng.normal(size=(size, FEATURES)),
        discount=np.where(np.arange(size) % 4, 0.9, 0.0),
        return_to_go=rng.normal(size=size),
    )
    return jax.tree.map(np.float32, batch)


def midway(learner, seed=0):
    """A state as if part-way through training: no two arrays alike, and Adam with a history."""
    rng = np.random.default_rng(seed)

    def made_up(path, leaf):
        if leaf.dtype.kind == "i":
            return np.int32(3)
        values = rng.normal(0, 0.6, leaf.shape)
        return np.float32(0.1 + values**2 if ".square" in jax.tree_util.keystr(path) else values)

    return jax.tree.map_with_path(made_up, jax.eval_shape(learner.init, KEY, make_setup()))


def double(tree):
    return jax.tree.map(lambda leaf: np.array(leaf, np.float64), tree)


def forward(network, x, masks=None):
    for index, layer in enumerate(network.layers[:-1]):
        x = np.maximum(x @ layer.weight + layer.bias, 0) * (masks[index] if masks else 1)
    return x @ network.layers[-1].weight + network.layers[-1].bias


def q_value(critic, observation, action):
    return forward(critic, np.hstack([observation, action]))[:, 0]


def least_q(critics, observation, action):
    return np.minimum(q_value(critics[0], observation, action), q_value(critics[1], observation, action))


def squared_errors(critics, batch, target):
    return sum(
        np.mean((q_value(critic, batch.observation, batch.action) - target) ** 2) for critic in critics
    )


def squashed(mean, log_std, noise):
    """A tanh-Gaussian's action and log density, by the change of variables."""
    point = mean + np.exp(log_std) * noise
    density = norm.logpdf(noise) - log_std + 2 * np.log(np.cosh(point))
    return np.tanh(point), density.sum(-1)


def slope(loss, weights, step=1e-6):
    weights = double(weights)
    gradient = jax.tree.map(np.zeros_like, weights)
    for leaf, out in zip(jax.tree.leaves(weights), jax.tree.leaves(gradient), strict=True):
        for index in np.ndindex(leaf.shape):
            centre = leaf[index]
            leaf[index] = centre + step
            above = loss(weights)
            leaf[index] = centre - step
            out[index] = (above - loss(weights)) / (2 * step)
            leaf[index] = centre
    return gradient


def descend(trained, loss, rate):
    """One step of Algorithm 1 in Kingma and Ba (2015)."""
    gradient, count = slope(loss, trained.weights), trained.count + 1
    mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, trained.mean, gradient)
    square = jax.tree.map(lambda s, g: 0.999 * s + 0.001 * g**2, trained.square, gradient)

    def moved(w, m, s):
        return w - rate * (m / (1 - 0.9**count)) / (np.sqrt(s / (1 - 0.999**count)) + 1e-8)

    return Trained(jax.tree.map(moved, trained.weights, mean, square), mean, square, count)


def blend(targets, critics, rate):
    return jax.tree.map(lambda old, new: (1 - rate) * old + rate * new, targets, critics)


def expectile_steps(values, batch, *, expectile, rate, target_rate):
    """IQL's steps on V, the critics and their targets, and the metrics of those."""
    q = least_q(values.targets, batch.observation, batch.action)

    def value_loss(network):
        residual = q - forward(network, batch.observation)[:, 0]
        return np.mean(np.abs(expectile - (residual < 0)) * residual**2)

    value = descend(values.value, value_loss, rate)
    next_value = forward(value.weights, batch.next_observation)[:, 0]
    target = values.reward_scale * batch.reward + batch.discount * next_value
    critics = descend(values.critics, lambda critics: squared_errors(critics, batch, target), rate)
    targets = blend(values.targets, critics.weights, target_rate)
    return values._replace(value=value, critics=critics, targets=targets), {
        "value_loss": value_loss(values.value.weights),
        "critic_loss": squared_errors(values.critics.weights, batch, target),
        "value": q_value(values.critics.weights[0], batch.observation, batch.action).mean(),
    }


def weighted_regression(policy, observation, action, weight, masks=None):
    mean = np.tanh(forward(policy.network, observation, masks))
    density = norm.logpdf(action, mean, np.exp(np.clip(policy.free_log_std, -5, 2))).sum(-1)
    return -np.mean(np.minimum(weight, 100) * density)


def assert_close(found, expected, tolerance=2e-4):
    found, expected = Saved.of(found).arrays, Saved.of(expected).arrays
    assert found.keys() == expected.keys()
    for name in found:
        np.testing.assert_allclose(found[name], expected[name], tolerance, tolerance / 10, err_msg=name)


def assert_same(found, expected):
    assert_close(found, expected, tolerance=0)
