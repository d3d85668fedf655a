"""Any learner, on standardised observations and rewards. Its policy still takes the user's units."""

from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from offbeat.data.replay import Batch, Needs
from offbeat.data.statistics import Statistics
from offbeat.learners.base import Learner, Metrics, Saved, Setup
from offbeat.policy.actors import Actor, BestProposal
from offbeat.policy.layers import Standardise
from offbeat.settings import Share


class ScaledState(NamedTuple):
    inner: Any
    observations: Standardise | None
    """Leaves pixels as they are. None if there is nothing else."""
    values: Standardise
    """From a value in the user's units to the inner learner's."""


@dataclass(frozen=True)
class Scaled(Learner):
    """Feeds `learner` features of mean 0 and spread 1, and rewards of about that size."""

    learner: Learner
    endings: Share | None = None
    """The share of steps that terminate. Given that, values are centred too; no policy's rank changes."""

    discount: float = field(init=False)
    batch_size: int = field(init=False)

    def __post_init__(self) -> None:
        for name in ("discount", "batch_size", "actions", "builds_on"):
            object.__setattr__(self, name, getattr(self.learner, name))

    @property
    def needs(self) -> Needs:
        return self.learner.needs

    def init(self, key: Array, setup: Setup) -> ScaledState:
        data, values = setup.statistics, self._values(setup.statistics)
        pixels = (setup.features - len(data.observation_mean), 0)
        observations = Standardise(
            jnp.pad(data.observation_mean, pixels), jnp.pad(data.observation_std, pixels, constant_values=1)
        )
        shift = values.mean * (1 - self.discount)
        scaled = Statistics(
            jnp.zeros_like(data.observation_mean),
            jnp.ones_like(data.observation_std),
            reward_mean=(data.reward_mean - shift) / values.std,
            reward_std=data.reward_std / values.std,
            reward_min=(data.reward_min - shift) / values.std,
            reward_max=(data.reward_max - shift) / values.std,
            return_min=data.return_min / values.std,
            return_max=data.return_max / values.std,
            episode_length=data.episode_length,
        )
        inner = self.learner.init(key, eqx.tree_at(lambda setup: setup.statistics, setup, scaled))
        return ScaledState(inner, observations if len(data.observation_mean) else None, values)

    def _values(self, data: Statistics) -> Standardise:
        level, spread = jnp.float32(0), jnp.hypot(data.reward_std, data.reward_mean)
        if self.endings is not None and (leak := 1 - self.discount * (1 - self.endings)) > 0:
            level = data.reward_mean / leak  # the value of an average state
            spread = jnp.hypot(data.reward_std, level * self.discount * self.endings**0.5)
        size = jnp.abs(data.reward_mean)
        return Standardise(level, jnp.where(spread > 1e-6 * size, spread, jnp.where(size > 0, size, 1)))

    def scale(self, state: ScaledState, batch: Batch) -> Batch:
        """The batch that the inner learner sees."""
        if state.observations is not None:
            batch = batch._replace(
                observation=state.observations(batch.observation),
                next_observation=state.observations(batch.next_observation),
            )
        # A constant potential (Ng et al., 1999): every value falls by the same amount, terminal or not.
        reward = (batch.reward - state.values.mean * (1 - batch.discount)) / state.values.std
        to_go = None if batch.return_to_go is None else state.values(batch.return_to_go)
        return batch._replace(reward=reward, return_to_go=to_go)

    def update(self, state: ScaledState, batch: Batch, key: Array) -> tuple[ScaledState, Metrics]:
        inner, metrics = self.learner.update(state.inner, self.scale(state, batch), key)
        return state._replace(inner=inner), metrics

    def actor(self, state: ScaledState) -> Actor:
        return _behind(state.observations, self.learner.actor(state.inner))

    def behaviour(self, state: ScaledState, key: Array) -> Actor:
        return _behind(state.observations, self.learner.behaviour(state.inner, key))

    def take_over(self, fresh: ScaledState, earlier: Saved) -> ScaledState:
        """The earlier scales stay, because the earlier weights were fitted to them."""
        inner = {
            name.removeprefix("inner."): array
            for name, array in earlier.arrays.items()
            if name.startswith("inner.")
        }
        return ScaledState(
            self.learner.take_over(fresh.inner, Saved(inner)),
            earlier.restore(fresh.observations, "observations"),
            earlier.restore(fresh.values, "values"),
        )


def _behind(layer: Standardise | None, actor: Any) -> Any:
    """`actor`, with `layer` at the front of each of its networks."""
    if layer is None:
        return actor
    if isinstance(actor, BestProposal):
        actions = (0, jnp.size(actor.proposals[0].std))
        wider = Standardise(jnp.pad(layer.mean, actions), jnp.pad(layer.std, actions, constant_values=1))
        return replace(
            actor,
            proposals=tuple(_behind(layer, proposal) for proposal in actor.proposals),
            critics=tuple((wider, *critic) for critic in actor.critics),
        )
    parts = {part.name: getattr(actor, part.name) for part in fields(actor)}
    return replace(actor, **{name: (layer, *part) for name, part in parts.items() if isinstance(part, tuple)})
