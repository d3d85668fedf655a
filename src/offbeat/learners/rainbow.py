"""Rainbow, and DQN, which is the same with its six parts switched off."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from offbeat.data.replay import Batch, Needs
from offbeat.errors import InputError
from offbeat.learners.base import Metrics, Setup
from offbeat.learners.q_learning import QLearner, huber, pick, priority, unit_scale, weighted_mean
from offbeat.learners.sized import NonNegative, defaults
from offbeat.learners.value_range import ValueRange
from offbeat.nets.adam import Trained
from offbeat.nets.categorical import project
from offbeat.nets.duelling import duel, frozen_duel
from offbeat.nets.heads import Heads
from offbeat.nets.noisy import Noisy
from offbeat.nets.torso import Shape
from offbeat.policy.actors import Argmax
from offbeat.policy.layers import Expectation, Network
from offbeat.settings import Positive, Share


class RainbowState(NamedTuple):
    network: Trained[Noisy]
    target: Noisy
    value_range: ValueRange


@dataclass(frozen=True, kw_only=True)
class Rainbow(QLearner):
    """Rainbow (Hessel et al., 2018): DQN with six improvements, which are the first six settings here."""

    double: bool = True
    """The network chooses the next action and the target network scores it."""
    duelling: bool = True
    prioritised: bool = True
    n_step: Positive[int] = 3
    atoms: Positive[int] = 51
    """How many returns each action's distribution is over; 1 learns a plain value."""
    noise: NonNegative = 0.5
    """The first size of the weights' noise; 0 explores by epsilon-greedy in its place."""
    value_range: tuple[float, ...] | None = None
    """The lowest and the highest atom. By default they follow from the rewards."""
    final_epsilon: Share = 0.02
    """Without noise, the share of random actions falls from 1 to this."""
    epsilon_updates: Positive[int] | None = None
    """How many updates that takes."""

    centres = False  # a warm-up shows too little of a game to know its background

    def __post_init__(self) -> None:
        ends = self.value_range
        if not isinstance(ends, tuple) or not all(isinstance(end, Real) for end in ends):
            return  # reading the settings converts or refuses it, and comes here again
        if not (len(ends) == 2 and ends[0] < ends[1]):
            raise InputError(f"value_range must be a lower and a higher number, such as -10,10, not {ends}.")

    @classmethod
    def dqn(cls, **settings: Any) -> Self:
        """With all six parts off, but for those that `settings` switch on."""
        off = {
            "double": False,
            "duelling": False,
            "prioritised": False,
            "n_step": 1,
            "atoms": 1,
            "noise": 0.0,
        }
        return cls(**{**off, **settings})

    @staticmethod
    def updates_per_step(images: Sequence[Shape]) -> float:
        """What suits an `Online` stage on observations with these images."""
        return defaults(images).updates_per_step

    @property
    def needs(self) -> Needs:
        return Needs(n_step=self.n_step, priorities=self.prioritised)

    def init(self, key: Array, setup: Setup) -> RainbowState:
        outputs = [setup.actions * self.atoms] + [self.atoms] * self.duelling
        network = Noisy.of(self.network(key, setup, outputs), self.noise)
        return RainbowState(Trained.of(network), network, self._first_range(setup))

    def _first_range(self, setup: Setup) -> ValueRange:
        """From single steps' statistics, in terms of the sums of `n_step` rewards that batches hold."""
        data, horizon = setup.statistics, jnp.float32(setup.horizon)
        steps = horizon if self.discount == 1 else (1 - self.discount**horizon) / (1 - self.discount)
        span = jnp.minimum(sum(self.discount**step for step in range(self.n_step)), steps)
        largest = jnp.maximum(data.reward_max, -data.reward_min)
        shrink = self.rewards(largest) * unit_scale(largest)
        mean, variance = span * shrink * data.reward_mean, span * (shrink * data.reward_std) ** 2
        least, most = jnp.minimum(data.reward_min, mean), jnp.maximum(data.reward_max, mean)
        return ValueRange.of(steps / span, mean, variance, self.rewards(least), self.rewards(most))

    def support(self, value_range: ValueRange) -> Array:
        low, high = self.value_range or value_range.ends
        return jnp.linspace(low, high, self.atoms, dtype=jnp.float32)

    def update(self, state: RainbowState, batch: Batch, key: Array) -> tuple[RainbowState, Metrics]:
        key, target_key = jax.random.split(key)
        reward = self.rewards(batch.reward)
        # The importance weights undo the root of the sampling's bias, so their squares undo all of it.
        seen = state.value_range.seeing(
            reward, jnp.ones_like(reward) if batch.weight is None else batch.weight**2
        )
        atoms = self.support(seen)
        following = self._outputs(state.target.draw(target_key), batch.next_observation)

        def loss(noisy: Noisy) -> tuple[Array, tuple[Array, Array, Array]]:
            network = noisy.draw(key)
            chooser = self._outputs(network, batch.next_observation) if self.double else following
            best = pick(following, self._values(chooser, atoms).argmax(-1))
            logged = pick(self._outputs(network, batch.observation), batch.action)
            if self.atoms > 1:
                points = reward[:, None] + batch.discount[:, None] * atoms
                target = project(points, jax.nn.softmax(best), atoms)
                losses = error = -jnp.sum(target * jax.nn.log_softmax(logged), axis=-1)
            else:
                scale = unit_scale(jnp.maximum(seen.most, -seen.least))
                error = scale * reward + batch.discount * best[:, 0] - logged[:, 0]
                losses = huber(error)
            return weighted_mean(losses, batch), (losses, error, self._values(logged, atoms))

        network, _, (losses, error, value) = state.network.minimise(loss, **self.adam(state.target.mean))
        target = self.next_target(state.target, network, state.target.mean)
        metrics = {"critic_loss": losses.mean(), "value": value.mean()}
        if self.prioritised:
            metrics["priority"] = priority(error)
        return RainbowState(network, target, seen), metrics

    def _outputs(self, network: Heads, observation: Array) -> Array:
        """`[batch, actions, atoms]`"""
        outputs = network(observation)
        return (duel(*outputs) if self.duelling else outputs[0]).reshape(len(observation), -1, self.atoms)

    def _values(self, outputs: Array, atoms: Array) -> Array:
        return jnp.sum(jax.nn.softmax(outputs) * atoms, axis=-1) if self.atoms > 1 else outputs[..., 0]

    def actor(self, state: RainbowState) -> Argmax:
        return Argmax(self._frozen(state.network.weights.mean, state))

    def behaviour(self, state: RainbowState, key: Array) -> Argmax:
        network = state.network.weights.draw(key)
        updates = self.epsilon_updates or defaults(network.torso.shapes).epsilon_updates
        epsilon = 1 - (1 - self.final_epsilon) * jnp.minimum(state.network.count / updates, 1)
        return Argmax(self._frozen(network, state), 0.0 if self.noise else epsilon)

    def _frozen(self, network: Heads, state: RainbowState) -> Network:
        layers = frozen_duel(network) if self.duelling else network.frozen()
        return (*layers, Expectation(self.support(state.value_range))) if self.atoms > 1 else layers
