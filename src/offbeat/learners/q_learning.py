"""What the learners of discrete actions' values have in common."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from offbeat.data.replay import Batch
from offbeat.learners.base import Metrics, Setup
from offbeat.learners.sized import SMALL_IMAGES, VECTORS, Defaults, Sized, defaults
from offbeat.nets.adam import Trained
from offbeat.nets.heads import Heads
from offbeat.nets.torso import Shape
from offbeat.settings import Positive


@dataclass(frozen=True, kw_only=True)
class QLearner(Sized):
    target_period: Positive[int] | None = None
    """How many updates pass between copies to the target network."""
    clip_rewards: bool = False
    """Learn from rewards clipped to ±1, as is usual on Atari."""

    actions = ("discrete",)

    def rewards(self, rewards: Array) -> Array:
        return jnp.clip(rewards, -1, 1) if self.clip_rewards else rewards

    def next_target[Weights](self, target: Weights, trained: Trained[Weights], network: Heads) -> Weights:
        due = trained.count % (self.target_period or self.usual(network.torso.shapes).target_period) == 0
        return jax.tree.map(lambda old, new: jnp.where(due, new, old), target, trained.weights)


class QState(NamedTuple):
    network: Trained[Heads]
    target: Heads
    reward_scale: Array


class Losses(NamedTuple):
    """Each has a value for each transition."""

    total: Array
    error: Array
    """The TD error of the logged action's value."""
    parts: Metrics


@dataclass(frozen=True, kw_only=True)
class OfflineQLearner(QLearner):
    """One optimiser on one loss. A subclass gives its heads' sizes, its losses and its actor."""

    reward_scale: Positive[float] | Literal["largest"] = "largest"
    """What rewards are multiplied by. `largest` makes the data's largest reward or penalty 1."""

    def usual(self, images: Sequence[Shape]) -> Defaults:
        """Data that stands still lets a small network learn as fast as one on vectors."""
        if (usual := defaults(images)) is not SMALL_IMAGES:
            return usual
        return usual._replace(learning_rate=VECTORS.learning_rate, target_period=VECTORS.target_period)

    def outputs(self, setup: Setup) -> tuple[int, ...]:
        raise NotImplementedError

    def losses(self, network: Heads, target: Heads, batch: Batch) -> Losses:
        """The batch's rewards are already scaled."""
        raise NotImplementedError

    def init(self, key: Array, setup: Setup) -> QState:
        network = self.network(key, setup, self.outputs(setup))
        largest = self.rewards(jnp.maximum(setup.statistics.reward_max, -setup.statistics.reward_min))
        scale = unit_scale(largest) if self.reward_scale == "largest" else self.reward_scale
        return QState(Trained.of(network), network, jnp.float32(scale))

    def update(self, state: QState, batch: Batch, key: Array) -> tuple[QState, Metrics]:
        batch = batch._replace(reward=state.reward_scale * self.rewards(batch.reward))

        def loss(network: Heads) -> tuple[Array, Losses]:
            losses = self.losses(network, state.target, batch)
            return weighted_mean(losses.total, batch), losses

        network, _, losses = state.network.minimise(loss, **self.adam(state.target))
        target = self.next_target(state.target, network, state.target)
        metrics = {name: part.mean() for name, part in losses.parts.items()}
        return QState(network, target, state.reward_scale), metrics | {"priority": priority(losses.error)}


def unit_scale(largest: Array) -> Array:
    """What makes `largest` 1, unless it is 0."""
    return 1 / jnp.where(largest > 0, largest, 1)


def priority(error: Array) -> Array:
    return jnp.sqrt(jnp.abs(error))


def weighted_mean(losses: Array, batch: Batch) -> Array:
    return jnp.mean(losses if batch.weight is None else batch.weight * losses)


def pick(values: Array, action: Array) -> Array:
    """From `[batch, actions, ...]`, each row's entry for its action."""
    # A mask's gradient fuses with its neighbours, and that of indexing is a loop of scatters.
    chosen = action[:, None] == jnp.arange(values.shape[1])
    return jnp.where(chosen.reshape(chosen.shape + (1,) * (values.ndim - 2)), values, 0).sum(1)


def cross_entropy(logits: Array, action: Array) -> Array:
    return -pick(jax.nn.log_softmax(logits), action)


def huber(error: Array) -> Array:
    inside = jnp.clip(error, -1, 1)
    return inside * (error - inside / 2)
