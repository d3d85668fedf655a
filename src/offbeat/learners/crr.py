"""Critic-regularised regression for discrete actions."""

from dataclasses import dataclass
from typing import Literal

import jax
import jax.numpy as jnp
from jax import Array

from offbeat.data.replay import Batch
from offbeat.learners.base import Setup
from offbeat.learners.q_learning import Losses, OfflineQLearner, QState, cross_entropy, pick
from offbeat.nets.heads import Heads
from offbeat.policy.actors import Argmax
from offbeat.settings import Positive

MOST_WEIGHT = 20.0


@dataclass(frozen=True, kw_only=True)
class CRR(OfflineQLearner):
    """Critic-regularised regression (Wang et al., 2020): imitates the logged actions that beat its own."""

    weighting: Literal["exponential", "binary"] = "exponential"
    """How an action's advantage becomes its weight: `exp(advantage / temperature)`, or 1 if it is above 0."""
    temperature: Positive[float] = 1.0

    def outputs(self, setup: Setup) -> tuple[int, ...]:
        return setup.actions, setup.actions

    def losses(self, network: Heads, target: Heads, batch: Batch) -> Losses:
        targets = batch.reward + batch.discount * policy_value(*target(batch.next_observation))

        values, logits = network(batch.observation)
        value = pick(values, batch.action)
        advantage = jax.lax.stop_gradient(value - policy_value(values, logits))
        if self.weighting == "binary":
            weight = jnp.where(advantage > 0, 1.0, 0.0)
        else:
            weight = jnp.minimum(jnp.exp(advantage / self.temperature), MOST_WEIGHT)
        critic_loss, policy_loss = (targets - value) ** 2 / 2, weight * cross_entropy(logits, batch.action)
        parts = {"critic_loss": critic_loss, "policy_loss": policy_loss, "value": value}
        return Losses(critic_loss + policy_loss, targets - value, parts)

    def actor(self, state: QState) -> Argmax:
        return Argmax(state.network.weights.frozen(1))


def policy_value(values: Array, logits: Array) -> Array:
    return jnp.sum(jax.nn.softmax(logits) * values, axis=-1)
