"""Float64 NumPy for the learners of discrete actions, beside that of `reference`."""

from dataclasses import replace

import jax
import numpy as np
from learners import reference as ref

ACTIONS, SIZE = 3, 12
ROWS = np.arange(SIZE)
SMALL = {"hidden": (5,), "learning_rate": 0.5}


def make_setup(**statistics):
    return replace(ref.make_setup(**statistics), discrete=True, actions=ACTIONS)


def make_batch():
    weight = np.linspace(0.2, 1, SIZE, dtype=np.float32)
    return ref.make_batch(SIZE)._replace(action=np.int32(ROWS % ACTIONS), weight=weight)


def midway(learner, setup=None):
    """A state as if part-way through training: no two arrays alike, and Adam with a history."""
    rng = np.random.default_rng(0)

    def made_up(path, leaf):
        if leaf.dtype.kind == "i":
            return np.int32(3)
        values, name = rng.normal(0, 0.6, leaf.shape), jax.tree_util.keystr(path)
        positive = any(part in name for part in (".square", ".std", "reward_scale"))
        return np.float32(0.5 + values**2 if positive else values)

    return jax.tree.map_with_path(made_up, jax.eval_shape(learner.init, ref.KEY, setup or make_setup()))


def outputs(network, observation, scaling):
    """Each head's. The scaling is given apart, so that finite differences find no slope for it."""
    return [ref.forward(head, (observation - scaling.mean) / scaling.std) for head in network.heads]


def huber(error):
    return np.where(np.abs(error) < 1, error**2 / 2, np.abs(error) - 0.5)


def check_offline_update(learner, worked):
    """`worked(state, batch, rewards)` gives a function from weights to losses, TD errors and metrics."""
    state, batch = midway(learner), make_batch()
    found = jax.jit(learner.update)(state, batch, ref.KEY)

    state, batch = ref.double(state), ref.double(batch)._replace(action=batch.action)
    losses = worked(state, batch, state.reward_scale * batch.reward)
    network = ref.descend(state.network, lambda weights: np.mean(batch.weight * losses(weights)[0]), 0.5)
    _, error, parts = losses(state.network.weights)
    metrics = {name: part.mean() for name, part in parts.items()} | {"priority": np.abs(error) ** 0.5}
    ref.assert_close(found, (state._replace(network=network), metrics))
