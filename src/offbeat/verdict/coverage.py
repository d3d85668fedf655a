"""Whether logs can speak for a policy: do they hold its actions, and do they vary their own?"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from offbeat.data.dataset import Dataset
from offbeat.data.replay import Batch
from offbeat.events import Events
from offbeat.learners.base import Learner, Metrics, Setup
from offbeat.nets.adam import Trained
from offbeat.nets.mlp import MLP
from offbeat.verdict.fitting import Fitter

NEAR = 0.1
"""Continuous actions this close, in half-ranges, count as the same."""
LEAST_CHANCE = 0.002
LEAST_EXAMPLES = 10
"""An action is covered if its chance would give this many examples in logs of this size."""
LEAST_SURPRISE = 0.02
"""A step varies if an action other than the likeliest has this chance."""

_COMPONENTS, _LEAST_STD, _LEARNING_RATE = 3, 0.01, 1e-2
_EPOCHS, _FEWEST_UPDATES, _MOST_UPDATES = 60, 200, 3000


class HabitsState(NamedTuple):
    network: Trained[MLP]
    updates: Array


@dataclass(frozen=True, kw_only=True)
class Habits(Learner):
    """The chance of each logged action: a softmax, or a mixture of Gaussians for each dimension.

    A batch pairs each action with `memory` more inputs and, for `read`, an action to ask about.
    """

    memory: int = 0

    def init(self, key: Array, setup: Setup) -> HabitsState:
        outputs = setup.actions * (1 if setup.discrete else 3 * _COMPONENTS)
        network = setup.network(key, (64, 64), outputs, self.memory, output_gain=0.1)
        return HabitsState(Trained.of(network), setup.updates)

    def update(self, state: HabitsState, batch: Batch, key: Array) -> tuple[HabitsState, Metrics]:
        action, memory = batch.action

        def loss(network: MLP) -> tuple[Array, None]:
            output = network(jnp.concatenate([batch.observation, memory], axis=-1))
            if action.ndim == 1:
                return -jnp.take_along_axis(jax.nn.log_softmax(output), action[:, None], -1).mean(), None
            log_weight, mean, std = _mixture(output)
            log_density = jax.scipy.stats.norm.logpdf(action[..., None], mean, std)
            return -jax.nn.logsumexp(log_weight + log_density, axis=-1).mean(), None

        rate = _LEARNING_RATE * (1 - state.network.count / state.updates)
        network, value, _ = state.network.minimise(loss, rate, beta2=0.99)
        return HabitsState(network, state.updates), {"loss": value}

    def read(self, state: HabitsState, batch: Batch) -> Array:
        """For each step, the chance of the action asked about, and that of the likeliest action."""
        memory, asked = batch.action[1]
        output = state.network.weights(jnp.concatenate([batch.observation, memory], axis=-1))
        if asked.ndim == 1:
            chances = jax.nn.softmax(output)
            return jnp.stack([jnp.take_along_axis(chances, asked[:, None], -1)[:, 0], chances.max(-1)], -1)
        log_weight, mean, std = (part[..., None, :] for part in _mixture(output))
        points = jnp.concatenate([asked[..., None], mean[..., 0, :]], axis=-1)[..., None]
        above, below = (jax.scipy.special.ndtr((points + side - mean) / std) for side in (NEAR, -NEAR))
        chances = (jnp.exp(log_weight) * (above - below)).sum(-1)
        return jnp.stack([chances[..., 0].min(-1), chances.max(-1).min(-1)], axis=-1)


def _mixture(output: Array) -> tuple[Array, Array, Array]:
    """Log weights, means and spreads, each `[steps, dimensions, components]`."""
    logits, mean, spread = jnp.split(output.reshape(len(output), -1, 3 * _COMPONENTS), 3, axis=-1)
    # The components start at different widths, so that one can take rare, far actions.
    std = _LEAST_STD + jax.nn.softplus(spread - jnp.arange(_COMPONENTS))
    return jax.nn.log_softmax(logits), mean, std


class Coverage:
    """A model of the logged actions given the observation."""

    def __init__(self, data: Dataset, seed: Sequence[int], events: Events) -> None:
        self._memory, self._seed = _memory(data), seed
        self._fitter = Fitter(
            Habits(memory=self._memory.shape[1]), data, _updates(data), events, values=False
        )
        self._nothing = np.zeros_like(self._memory)  # so that both fits share their compiled code
        self._state = self._fitter.fit(self._nothing, seed)

    def chance(self, actions: np.ndarray) -> np.ndarray:
        """For each step, how often the logs take this encoded action at observations like that one."""
        return self._fitter.read(self._state, (self._nothing, actions))[:, 0]

    def covers(self, actions: np.ndarray) -> np.ndarray:
        return self.chance(actions) >= max(LEAST_CHANCE, min(LEAST_EXAMPLES / len(actions), 0.05))

    def variety(self) -> float:
        """The share of steps whose action was not settled by the observation and the two steps before it.

        The earlier steps matter: by the observation alone, a PID's integral or a thermostat's hysteresis
        would pass for chance, though it follows disturbances that also move the reward.
        """
        data, state = self._fitter.data, self._fitter.fit(self._memory, self._seed)
        logged = data.spaces.action.encode(data.steps.action[data.rows])
        likeliest = self._fitter.read(state, (self._memory, logged))[:, 1]
        return float(np.mean(1 - likeliest >= LEAST_SURPRISE))


def _updates(data: Dataset) -> int:
    return int(np.clip(_EPOCHS * data.num_steps // Habits.batch_size, _FEWEST_UPDATES, _MOST_UPDATES))


def _memory(data: Dataset) -> np.ndarray:
    """The last two actions and the last two changes in what is not a picture, standardised."""
    steps, spaces = data.steps, data.spaces
    number = data.step_numbers
    parts = [number[:, None] == np.arange(2)]
    plain = [(leaf, at) for at, leaf in enumerate(spaces.observation.leaves) if not leaf.is_image]
    rows = steps.previous[data.rows]
    for lag in range(2):
        taken = steps.action[np.where(number > lag, rows, data.rows[0])]
        parts.append(spaces.action.leaf.encode(taken, np.float64))
        if plain:
            now, before = steps.observations(rows), steps.observations(steps.previous[rows])
            parts += [
                leaf.encode(now[at], np.float64) - leaf.encode(before[at], np.float64) for leaf, at in plain
            ]
        rows = steps.previous[rows]
    memory = np.concatenate(parts, axis=-1, dtype=np.float64)
    std = memory.std(0)
    return ((memory - memory.mean(0)) / np.where(std > 0, std, 1)).astype(np.float32)
