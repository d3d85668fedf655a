"""Batch-constrained Q-learning for discrete actions."""

from dataclasses import dataclass
from typing import Annotated

import jax.numpy as jnp
from jax import Array

from offbeat.data.replay import Batch
from offbeat.learners.base import Setup
from offbeat.learners.q_learning import Losses, OfflineQLearner, QState, cross_entropy, huber, pick
from offbeat.learners.sized import NonNegative
from offbeat.nets.heads import Heads
from offbeat.policy.actors import MaskedArgmax
from offbeat.settings import Range


@dataclass(frozen=True, kw_only=True)
class BCQ(OfflineQLearner):
    """Discrete BCQ (Fujimoto et al., 2019): Q-learning among the actions that the data makes likely."""

    threshold: Annotated[float, Range("of 0 or more and below 1", lambda value: 0 <= value < 1)] = 0.3
    """An action is allowed if it is more than this many times as likely as the likeliest."""
    logit_penalty: NonNegative = 0.01
    """The weight of the mean squared logit."""

    def outputs(self, setup: Setup) -> tuple[int, ...]:
        return setup.actions, setup.actions

    def losses(self, network: Heads, target: Heads, batch: Batch) -> Losses:
        best = self.best_allowed(*network(batch.next_observation))
        targets = batch.reward + batch.discount * pick(target(batch.next_observation)[0], best)

        values, logits = network(batch.observation)
        value = pick(values, batch.action)
        critic_loss, policy_loss = huber(targets - value), cross_entropy(logits, batch.action)
        total = critic_loss + policy_loss + self.logit_penalty * jnp.mean(logits**2, axis=-1)
        parts = {"critic_loss": critic_loss, "policy_loss": policy_loss, "value": value}
        return Losses(total, targets - value, parts)

    def best_allowed(self, values: Array, logits: Array) -> Array:
        allowed = jnp.exp(logits - logits.max(-1, keepdims=True)) > self.threshold
        return jnp.where(allowed, values, -jnp.inf).argmax(-1)

    def actor(self, state: QState) -> MaskedArgmax:
        network = state.network.weights
        return MaskedArgmax(network.frozen(0), network.frozen(1), self.threshold)
