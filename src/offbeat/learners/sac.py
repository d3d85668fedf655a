"""Soft actor-critic."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from offbeat.data.replay import Batch
from offbeat.learners.base import Learner, Metrics, Setup
from offbeat.learners.sized import NonNegative
from offbeat.nets.adam import Trained, polyak
from offbeat.nets.critics import Critics, least_value, td_loss
from offbeat.nets.distributions import tanh_gaussian
from offbeat.nets.mlp import MLP
from offbeat.policy.actors import TanhGaussian
from offbeat.settings import Positive, Share, Widths

LEAST_LOG_STD = -10.0


class SACState(NamedTuple):
    policy: Trained[MLP]
    critics: Trained[Critics]
    targets: Critics
    log_temperature: Trained[Array]


@dataclass(frozen=True, kw_only=True)
class SAC(Learner):
    """Soft actor-critic (Haarnoja et al., 2018): maximises return plus a self-tuned entropy bonus."""

    hidden: Widths = (256, 256)
    learning_rate: Positive[float] = 3e-4
    target_rate: Share = 0.005
    """How far the target critics move toward the critics at each update."""
    initial_temperature: Positive[float] = 1.0
    target_entropy: float = -0.5
    """For each dimension of the action."""
    layer_norm: bool = False
    """In the critics' hidden layers."""
    policy_share: Share = 1.0
    """The share of each batch that the policy learns from. Less is faster."""
    imitation: NonNegative = 0.0
    """The weight of the policy's squared distance from the logged actions, for learning offline."""

    def init(self, key: Array, setup: Setup) -> SACState:
        policy_key, critic_key = jax.random.split(key)
        policy = setup.network(policy_key, self.hidden, 2 * setup.actions, output_gain=1.0)
        critics = setup.critics(critic_key, self.hidden, layer_norm=self.layer_norm)
        log_temperature = jnp.log(jnp.float32(self.initial_temperature))
        return SACState(Trained.of(policy), Trained.of(critics), critics, Trained.of(log_temperature))

    def update(self, state: SACState, batch: Batch, key: Array) -> tuple[SACState, Metrics]:
        next_noise, noise = jax.random.normal(key, (2, *batch.action.shape), jnp.float32)
        temperature = jnp.exp(state.log_temperature.weights)

        target = soft_target(state.policy.weights, state.targets, batch, next_noise, temperature)
        critics, critic_loss, value = state.critics.minimise(
            lambda critics: td_loss(critics, batch.observation, batch.action, target), self.learning_rate
        )
        some = slice(max(1, round(self.policy_share * len(noise))))
        observation, logged = batch.observation[some], batch.action[some]

        def loss(policy: MLP) -> tuple[Array, Array]:
            soft, entropy = soft_policy_loss(policy, critics.weights, observation, noise[some], temperature)
            if not self.imitation:
                return soft, entropy
            action = jnp.tanh(policy(observation)[:, : logged.shape[1]])
            return soft + self.imitation * ((action - logged) ** 2).sum(-1).mean(), entropy

        policy, policy_loss, entropy = state.policy.minimise(loss, self.learning_rate)
        excess = entropy - self.target_entropy * batch.action.shape[-1]
        log_temperature = state.log_temperature.step(temperature * excess, self.learning_rate)

        targets = polyak(state.targets, critics.weights, self.target_rate)
        return SACState(policy, critics, targets, log_temperature), {
            "critic_loss": critic_loss,
            "policy_loss": policy_loss,
            "value": value,
            "entropy": entropy,
            "temperature": temperature,
        }

    def actor(self, state: SACState) -> TanhGaussian:
        return TanhGaussian(state.policy.weights.frozen())


def soft_target(policy: MLP, targets: Critics, batch: Batch, noise: Array, temperature: Array) -> Array:
    action, log_density = tanh_gaussian(policy(batch.next_observation), noise, LEAST_LOG_STD)
    value = least_value(targets, batch.next_observation, action) - temperature * log_density
    return batch.reward + batch.discount * value


def soft_policy_loss(
    policy: MLP, critics: Critics, observation: Array, noise: Array, temperature: Array
) -> tuple[Array, Array]:
    """The loss, and the policy's entropy."""
    action, log_density = tanh_gaussian(policy(observation), noise, LEAST_LOG_STD)
    loss = jnp.mean(temperature * log_density - least_value(critics, observation, action))
    return loss, -log_density.mean()
