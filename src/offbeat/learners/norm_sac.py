"""SAC with everything normalised, which lets it learn at a higher rate and from longer returns."""

from dataclasses import dataclass, fields
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from offbeat.data.replay import Batch, Needs
from offbeat.learners.base import Learner, Metrics, Saved, Setup
from offbeat.learners.sac import SAC, SACState
from offbeat.learners.sized import NonNegative
from offbeat.nets.adam import polyak
from offbeat.nets.mlp import MLP
from offbeat.nets.scales import Scales
from offbeat.policy.actors import TanhGaussian
from offbeat.settings import Positive, Share, Widths


class NormSACState(NamedTuple):
    sac: SACState
    scales: Scales
    average: MLP
    """The running average of the policy's weights."""


@dataclass(frozen=True, kw_only=True)
class NormSAC(Learner):
    """SAC on running scales of observations and rewards, with normalised critics and n-step returns."""

    batch_size: Positive[int] = 128
    hidden: Widths = (256, 256)
    learning_rate: Positive[float] = 1e-3
    target_rate: Share = 0.01
    initial_temperature: Positive[float] = 0.1
    target_entropy: float = -0.5
    layer_norm: bool = True
    policy_share: Share = 0.5
    imitation: NonNegative = 0.0
    n_step: Positive[int] = 3
    """How many steps' rewards a target adds up before it trusts the critics."""
    sparse_steps: Positive[int] = 10
    """It adds up this many while they are all 0."""
    spread_rewards: bool = True
    """Where rewards are paid every so many steps, learn from an equal share at each."""
    average_rate: Share = 0.005
    """How fast the policy that is handed out follows the one that explores; 1 makes them the same."""

    @property
    def sac(self) -> SAC:
        """The SAC of the same settings, whose steps this learner takes."""
        return SAC(**{field.name: getattr(self, field.name) for field in fields(SAC)})

    @property
    def needs(self) -> Needs:
        return Needs(self.n_step, self.sparse_steps, self.spread_rewards)

    def init(self, key: Array, setup: Setup) -> NormSACState:
        sac = self.sac.init(key, setup)
        return NormSACState(sac, Scales.of(setup.statistics, setup.features), sac.policy.weights)

    def take_over(self, fresh: NormSACState, earlier: Saved) -> NormSACState:
        state = earlier.restore(fresh)
        return state._replace(scales=state.scales.slowed())

    def update(self, state: NormSACState, batch: Batch, key: Array) -> tuple[NormSACState, Metrics]:
        scales = state.scales.follow(batch)
        sac, metrics = self.sac.update(state.sac, scales.apply(batch), key)
        rate = jnp.maximum(self.average_rate, 10 / (10 + sac.policy.count))
        return NormSACState(sac, scales, polyak(state.average, sac.policy.weights, rate)), metrics

    def actor(self, state: NormSACState) -> TanhGaussian:
        return TanhGaussian((state.scales.layer(), *state.average.frozen()))

    def behaviour(self, state: NormSACState, key: Array) -> TanhGaussian:
        return TanhGaussian((state.scales.layer(), *state.sac.policy.weights.frozen()))
