"""Behaviour cloning."""

from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from offbeat.data.replay import Batch
from offbeat.learners.base import Metrics, Setup
from offbeat.learners.q_learning import cross_entropy, weighted_mean
from offbeat.learners.sized import NonNegative, Sized
from offbeat.nets.adam import Trained
from offbeat.nets.distributions import gaussian_log_density
from offbeat.nets.heads import Heads
from offbeat.policy.actors import Argmax, Gaussian
from offbeat.policy.layers import Tanh


class Clone(NamedTuple):
    """Logits of discrete actions, or a Gaussian with a mean in [-1, 1] and one spread for all states."""

    network: Heads
    free_log_std: Array | None
    """None for discrete actions."""

    def surprise(self, observation: Array, action: Array) -> Array:
        """Each action's negative log probability, or density."""
        (output,) = self.network(observation)
        if self.free_log_std is None:
            return cross_entropy(output, action)
        log_std = _bounded(self.free_log_std)
        return -gaussian_log_density((action - jnp.tanh(output)) * jnp.exp(-log_std), log_std)

    def squared_weights(self) -> Array:
        convolutions = [layer for stack in self.network.torso.stacks for layer in stack]
        weights = [layer.weight for layer in convolutions] + [d.weight for d in self.network.heads[0].layers]
        return jnp.stack([jnp.sum(weight**2) for weight in weights]).sum()


@dataclass(frozen=True, kw_only=True)
class BC(Sized):
    """Behaviour cloning: makes the logged actions as likely as it can, and never reads a reward."""

    l2: NonNegative = 0.0
    """The weight of the sum of the squared weights, biases aside, in the loss."""

    actions = ("continuous", "discrete")

    def init(self, key: Array, setup: Setup) -> Trained[Clone]:
        log_std = None if setup.discrete else jnp.zeros(setup.actions, jnp.float32)
        return Trained.of(Clone(self.network(key, setup, [setup.actions]), log_std))

    def update(self, state: Trained[Clone], batch: Batch, key: Array) -> tuple[Trained[Clone], Metrics]:
        def loss(clone: Clone) -> tuple[Array, Array]:
            surprise = weighted_mean(clone.surprise(batch.observation, batch.action), batch)
            return surprise + (self.l2 * clone.squared_weights() if self.l2 else 0), surprise

        state, _, surprise = state.minimise(loss, **self.adam(state.weights.network))
        return state, {"policy_loss": surprise}

    def actor(self, state: Trained[Clone]) -> Argmax | Gaussian:
        """For discrete actions, the network's outputs are the logits."""
        network, log_std = state.weights
        if log_std is None:
            return Argmax(network.frozen())
        return Gaussian((*network.frozen(), Tanh()), jnp.exp(_bounded(log_std)))


def _bounded(log_std: Array) -> Array:
    return jnp.clip(log_std, -5, 2)
