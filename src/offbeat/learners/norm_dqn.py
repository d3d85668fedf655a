"""A DQN for few steps and any units: normalised throughout, with a quick target and an averaged policy."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from offbeat.data.replay import Batch, Needs
from offbeat.learners.base import Learner, Metrics, Saved, Setup
from offbeat.learners.q_learning import cross_entropy, pick, weighted_mean
from offbeat.learners.sized import OUTPUT_GAIN, NonNegative
from offbeat.nets.adam import Trained, polyak
from offbeat.nets.duelling import duel
from offbeat.nets.mlp import MLP
from offbeat.nets.scales import Scales
from offbeat.policy.actors import Argmax
from offbeat.policy.layers import Dense, Network
from offbeat.settings import Positive, Share, Widths

VALUE_GAIN = 3.0
"""A state's value is many rewards large, so its output moves faster than the advantages'."""


class NormDQNState(NamedTuple):
    network: Trained[MLP]
    """It gives the state's value, and then each action's advantage."""
    target: MLP
    average: MLP
    """The running average of the network's weights."""
    scales: Scales
    exploring_updates: Array


@dataclass(frozen=True, kw_only=True)
class NormDQN(Learner):
    """Double, duelling DQN on running scales of observations and rewards, with a normalised network."""

    batch_size: Positive[int] = 128
    hidden: Widths = (128, 128)
    learning_rate: Positive[float] = 1e-3
    target_rate: Share = 0.1
    average_rate: Share = 0.005
    """How fast the policy that is handed out follows the one that explores; 1 makes them the same."""
    gap_weight: Share = 0.3
    """Advantage learning (Bellemare et al., 2016): lowers a target by this share of its action's deficit."""
    exploring: Share = 0.5
    """The share of the stage's updates over which exploration fades."""
    first_epsilon: Share = 0.5
    final_epsilon: Share = 0.02
    hold: Share = 0.3
    """At first, the share of blocks that hold one random action, to reach what dithering would not."""
    n_step: Positive[int] = 1
    imitation: NonNegative = 0.0
    """The weight of CQL's penalty on unlogged actions, for learning offline."""

    actions = ("discrete",)

    @property
    def needs(self) -> Needs:
        return Needs(n_step=self.n_step)

    def init(self, key: Array, setup: Setup) -> NormDQNState:
        network = setup.network(key, self.hidden, 1 + setup.actions, layer_norm=True, output_gain=OUTPUT_GAIN)
        scales = Scales.of(setup.statistics, setup.features)
        exploring = jnp.maximum(jnp.float32(self.exploring * setup.updates), 1)
        return NormDQNState(Trained.of(network), network, network, scales, exploring)

    def take_over(self, fresh: NormDQNState, earlier: Saved) -> NormDQNState:
        state = earlier.restore(fresh)
        return state._replace(scales=state.scales.slowed())

    def update(self, state: NormDQNState, batch: Batch, key: Array) -> tuple[NormDQNState, Metrics]:
        scales = state.scales.follow(batch)
        batch = scales.apply(batch)
        best = _values(state.network.weights, batch.next_observation).argmax(-1)
        following = pick(_values(state.target, batch.next_observation), best)
        here = _values(state.target, batch.observation)
        deficit = here.max(-1) - pick(here, batch.action)
        targets = batch.reward + batch.discount * following - self.gap_weight * deficit

        def loss(network: MLP) -> tuple[Array, Array]:
            values = _values(network, batch.observation)
            value = pick(values, batch.action)
            penalty = self.imitation * cross_entropy(values, batch.action) if self.imitation else 0
            return weighted_mean((value - targets) ** 2 + penalty, batch), value.mean()

        network, critic_loss, value = state.network.minimise(loss, self.learning_rate)
        rate = jnp.maximum(self.average_rate, 10 / (10 + network.count))
        return state._replace(
            network=network,
            target=polyak(state.target, network.weights, self.target_rate),
            average=polyak(state.average, network.weights, rate),
            scales=scales,
        ), {"critic_loss": critic_loss, "value": value}

    def actor(self, state: NormDQNState) -> Argmax:
        body, last = _advantages(state.average, state.scales)
        return Argmax((*body, last))

    def behaviour(self, state: NormDQNState, key: Array) -> Argmax:
        left = jnp.maximum(1 - state.network.count / state.exploring_updates, 0)
        body, last = _advantages(state.network.weights, state.scales)
        hold_key, action_key = jax.random.split(key)
        holding = jax.random.uniform(hold_key) < self.hold * left
        blind = Dense(
            jnp.zeros_like(last.weight), jax.random.uniform(action_key, last.bias.shape, jnp.float32)
        )
        last = jax.tree.map(lambda held, own: jnp.where(holding, held, own), blind, last)
        return Argmax((*body, last), self.final_epsilon + (self.first_epsilon - self.final_epsilon) * left)


def _values(network: MLP, observation: Array) -> Array:
    outputs = network(observation)
    return duel(outputs[:, 1:], VALUE_GAIN * outputs[:, :1])


def _advantages(network: MLP, scales: Scales) -> tuple[Network, Dense]:
    """The layers before the last, and the last without the state's value, which changes no choice."""
    last = network.layers[-1]
    return (scales.layer(), *network.frozen()[:-1]), Dense(last.weight[:, 1:], last.bias[1:])
