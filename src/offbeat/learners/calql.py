"""Calibrated Q-learning, and conservative Q-learning, which is the same without the calibration."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from offbeat.data.replay import Batch, Needs
from offbeat.errors import InputError
from offbeat.learners.base import Learner, Metrics, Saved, Setup
from offbeat.nets.adam import Trained, polyak
from offbeat.nets.critics import Critics, least_value, values
from offbeat.nets.distributions import tanh_gaussian
from offbeat.nets.mlp import MLP
from offbeat.policy.actors import TanhGaussian
from offbeat.policy.layers import Dense
from offbeat.settings import Positive, Share, Widths

LEAST_LOG_STD = -20.0
MOST_MULTIPLIER = 1e6
OUTPUT_GAIN = 0.01
STATES_AT_ONCE = 16
"""With 31 actions for each state, this many states' activations fit a core's cache."""


class ScaledPolicy(NamedTuple):
    """A tanh-Gaussian whose log standard deviations are multiplied and offset by two learned numbers."""

    network: MLP
    log_std_scale: Array
    log_std_offset: Array

    def __call__(self, observation: Array) -> Array:
        return self._rescaled(self.network(observation), self.log_std_offset)

    def frozen(self) -> TanhGaussian:
        *body, last = self.network.frozen()
        assert isinstance(last, Dense)
        folded = Dense(self._rescaled(last.weight, 0.0), self._rescaled(last.bias, self.log_std_offset))
        return TanhGaussian((*body, folded))

    def _rescaled(self, output: Array, offset: Array | float) -> Array:
        mean, log_std = jnp.split(output, 2, axis=-1)
        return jnp.concatenate([mean, self.log_std_scale * log_std + offset], axis=-1)


class CalQLState(NamedTuple):
    policy: Trained[ScaledPolicy]
    critics: Trained[Critics]
    targets: Critics
    log_temperature: Trained[Array]
    log_multiplier: Trained[Array]
    """The Lagrange multiplier's; it moves only with a `target_gap`."""
    reward_transform: Array
    """The scale and shift that the critics' values are in."""


class Comparison(NamedTuple):
    """What the critics' loss needs, with a row for each state."""

    observation: Array
    actions: Array
    """`[states, 1 + 3 * samples, size]`: the logged action, then uniform ones, then the policy's."""
    log_density: Array
    """`[states, 3 * samples]`, of all but the logged action."""
    target: Array
    return_to_go: Array | None


@dataclass(frozen=True, kw_only=True)
class CalQL(Learner):
    """Calibrated Q-learning (Nakamoto et al., 2023): lowers unseen actions' values, down to seen returns."""

    actor_hidden: Widths = (256, 256)
    critic_hidden: Widths = (256, 256)
    actor_learning_rate: Positive[float] = 1e-4
    """Also the temperature's."""
    critic_learning_rate: Positive[float] = 3e-4
    """Also the Lagrange multiplier's."""
    target_rate: Share = 0.005
    initial_temperature: Positive[float] = 1.0
    target_entropy: float = -1.0
    """For each dimension of the action."""
    conservative_weight: Positive[float] = 5.0
    """The weight of the gap between sampled and logged actions' values, in the critics' loss."""
    target_gap: float | None = None
    """If given, a Lagrange multiplier tunes that weight to hold the gap here."""
    samples: Positive[int] = 10
    """How many actions are drawn from each of: the uniform, the policy here, and the policy one step on."""
    max_backup: bool = True
    """Back up the best of `samples` next actions, and not just one."""
    importance_sampling: bool = True
    """Correct the sampled actions' values by their densities."""
    calibrate: bool = True
    """Never push the policy's actions below the return that followed the state."""
    failure_reward: float | None = None
    """With sparse rewards: an episode that only ever gets this reward is taken to get it for ever."""
    reward_scale: Positive[float] = 1.0
    reward_shift: float = 0.0
    """Added to each reward, after the scale."""
    offline_share: Share | None = 0.5
    """Online, the share of each batch that comes from earlier data. None draws from all steps alike."""

    def __post_init__(self) -> None:
        if self.calibrate and self.failure_reward is not None and self.discount == 1:
            raise InputError("failure_reward, paid for ever, has no finite sum: set a discount below 1.")

    @property
    def needs(self) -> Needs:
        needs = Needs(offline_share=self.offline_share)
        return replace(needs, return_to_go=self.return_to_go) if self.calibrate else needs

    def return_to_go(self, rewards: np.ndarray, terminated: bool) -> np.ndarray:
        """The discounted sum of the transformed rewards from each step on. A time limit adds no tail."""
        transformed = self.reward_scale * rewards + self.reward_shift
        if self.failure_reward is not None and np.allclose(rewards, self.failure_reward, rtol=1e-6, atol=0):
            return transformed / (1 - self.discount)
        sums = transformed.tolist()
        for step in reversed(range(len(sums) - 1)):
            sums[step] += self.discount * sums[step + 1]
        return np.array(sums)

    def init(self, key: Array, setup: Setup) -> CalQLState:
        policy_key, critic_key = jax.random.split(key)
        network = setup.network(policy_key, self.actor_hidden, 2 * setup.actions, output_gain=OUTPUT_GAIN)
        critics = setup.critics(critic_key, self.critic_hidden, output_gain=OUTPUT_GAIN)
        return CalQLState(
            policy=Trained.of(ScaledPolicy(network, jnp.float32(1), jnp.float32(-1))),
            critics=Trained.of(critics),
            targets=critics,
            log_temperature=Trained.of(jnp.log(jnp.float32(self.initial_temperature))),
            log_multiplier=Trained.of(jnp.float32(1)),
            reward_transform=jnp.array([self.reward_scale, self.reward_shift], jnp.float32),
        )

    def take_over(self, fresh: CalQLState, earlier: Saved) -> CalQLState:
        state = earlier.restore(fresh)
        if not np.array_equal(state.reward_transform, fresh.reward_transform):
            scale, shift = state.reward_transform
            raise InputError(f"its reward_scale is {scale:g} and its reward_shift {shift:g}")
        return state

    def update(self, state: CalQLState, batch: Batch, key: Array) -> tuple[CalQLState, Metrics]:
        """Every gradient is taken at the weights from before the update."""
        policy_key, comparison_key = jax.random.split(key)
        noise = jax.random.normal(policy_key, batch.action.shape, jnp.float32)
        temperature = jnp.exp(state.log_temperature.weights)

        def loss(policy: ScaledPolicy) -> tuple[Array, tuple[Array, Array]]:
            output = policy(batch.observation)
            action, log_density = tanh_gaussian(output, noise, LEAST_LOG_STD)
            value = least_value(state.critics.weights, batch.observation, action)
            return jnp.mean(temperature * log_density - value), (output, -log_density.mean())

        policy, policy_loss, (output, entropy) = state.policy.minimise(loss, self.actor_learning_rate)
        excess = entropy - self.target_entropy * batch.action.shape[-1]
        log_temperature = state.log_temperature.step(excess, self.actor_learning_rate)

        comparison = self.compare(state, batch, output, comparison_key)
        critics, log_multiplier, metrics = self.update_critics(state, comparison)
        targets = polyak(state.targets, critics.weights, self.target_rate)
        metrics |= {"policy_loss": policy_loss, "entropy": entropy, "temperature": temperature}
        state = CalQLState(policy, critics, targets, log_temperature, log_multiplier, state.reward_transform)
        return state, metrics

    def compare(self, state: CalQLState, batch: Batch, output: Array, key: Array) -> Comparison:
        """Draws the actions, and works out the TD target. `output` is the policy's, at the observations."""
        (states, size), (uniform_key, noise_key) = batch.action.shape, jax.random.split(key)
        uniform = jax.random.uniform(uniform_key, (states, self.samples, size), jnp.float32, -1, 1)
        uniform_density = jnp.full((states, self.samples), -size * math.log(2), jnp.float32)
        noise, next_noise = jax.random.normal(noise_key, (2, *uniform.shape), jnp.float32)
        here, density = tanh_gaussian(output[:, None], noise, LEAST_LOG_STD)
        next_output = state.policy.weights(batch.next_observation)
        after, next_density = tanh_gaussian(next_output[:, None], next_noise, LEAST_LOG_STD)

        backed_up = after if self.max_backup else after[:, :1]
        next_value = least_value(state.targets, _for_each(batch.next_observation, backed_up), backed_up)
        return Comparison(
            observation=batch.observation,
            actions=jnp.concatenate([batch.action[:, None], uniform, here, after], axis=1),
            log_density=jnp.concatenate([uniform_density, density, next_density], axis=1),
            target=self.reward_scale * batch.reward + self.reward_shift + batch.discount * next_value.max(1),
            return_to_go=batch.return_to_go if self.calibrate else None,
        )

    def update_critics(
        self, state: CalQLState, comparison: Comparison
    ) -> tuple[Trained[Critics], Trained[Array], Metrics]:
        """Steps the critics and the Lagrange multiplier."""
        log_multiplier, weight = state.log_multiplier, jnp.float32(self.conservative_weight)
        if self.target_gap is not None:
            weight *= jnp.minimum(jnp.exp(log_multiplier.weights), MOST_MULTIPLIER)

        gradient_of = jax.grad(self.critic_loss, has_aux=True)
        gradient, metrics = _in_parts(
            lambda part: gradient_of(state.critics.weights, part, weight), comparison
        )

        if self.target_gap is not None:
            free = jnp.exp(log_multiplier.weights) < MOST_MULTIPLIER
            slope = free * weight * (self.target_gap - metrics["gap"])
            log_multiplier = log_multiplier.step(slope, self.critic_learning_rate)
        critics = state.critics.step(gradient, self.critic_learning_rate)
        return critics, log_multiplier, metrics | {"conservative_weight": weight}

    def critic_loss(self, critics: Critics, comparison: Comparison, weight: Array) -> tuple[Array, Metrics]:
        """Each critic's squared error plus `weight` times its gap, summed. One pass scores all actions."""
        observation, actions, log_density, target, return_to_go = comparison
        q = jnp.stack(values(critics, _for_each(observation, actions), actions))
        logged, uniform, drawn = jnp.split(q, [1, 1 + self.samples], axis=-1)
        metrics = {}
        if return_to_go is not None:
            metrics["calibrated_share"] = jnp.mean(drawn < return_to_go[:, None], dtype=jnp.float32)
            metrics["return_to_go"] = return_to_go.mean()
            drawn = jnp.maximum(drawn, return_to_go[:, None])
        if self.importance_sampling:
            logits = jnp.concatenate([uniform, drawn], axis=-1) - log_density
        else:
            logits = jnp.concatenate([logged, uniform, drawn], axis=-1)
        gaps = jnp.mean(jax.nn.logsumexp(logits, axis=-1) - logged[..., 0], axis=-1)
        error = jnp.mean((logged[..., 0] - target) ** 2, axis=-1).sum()
        metrics |= {"critic_loss": error, "gap": gaps.mean(), "value": logged[0].mean()}
        return error + weight * gaps.sum(), metrics

    def actor(self, state: CalQLState) -> TanhGaussian:
        return state.policy.weights.frozen()


@dataclass(frozen=True, kw_only=True)
class CQL(CalQL):
    """Conservative Q-learning (Kumar et al., 2020): lowers the values of actions outside the data."""

    calibrate: bool = False


def _for_each(observation: Array, actions: Array) -> Array:
    """Each state's observation, repeated for each of its actions."""
    return jnp.broadcast_to(observation[:, None], (*actions.shape[:2], observation.shape[-1]))


def _in_parts(mean_of: Callable[[Comparison], Any], comparison: Comparison) -> Any:
    """Means over the states, worked out for a few states at a time."""
    states = len(comparison.target)
    size = max(size for size in range(1, STATES_AT_ONCE + 1) if states % size == 0)
    parts = jax.tree.map(lambda column: column.reshape(-1, size, *column.shape[1:]), comparison)

    def add(total: Any, part: Comparison) -> tuple[Any, None]:
        return jax.tree.map(lambda old, new: old + new * (size / states), total, mean_of(part)), None

    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(mean_of, comparison))
    return jax.lax.scan(add, zeros, parts)[0]
