"""IQL with everything normalised, which lets one set of defaults serve any task."""

from dataclasses import dataclass, fields
from typing import NamedTuple

from jax import Array

from offbeat.data.replay import Batch
from offbeat.learners.base import Learner, Metrics, Saved, Setup
from offbeat.learners.iql import IQL, Dropout, IQLState
from offbeat.nets.scales import Scales
from offbeat.policy.actors import Gaussian
from offbeat.settings import Positive, Share, Widths


class NormIQLState(NamedTuple):
    iql: IQLState
    scales: Scales


@dataclass(frozen=True, kw_only=True)
class NormIQL(Learner):
    """IQL on running scales of observations and rewards, at a rate that needs few updates."""

    batch_size: Positive[int] = 128
    hidden: Widths = (256, 256)
    learning_rate: Positive[float] = 1e-3
    target_rate: Share = 0.01
    expectile: Share = 0.7
    inverse_temperature: float = 2.0
    dropout: Dropout = 0.1

    @property
    def iql(self) -> IQL:
        """The IQL of the same settings, whose steps this learner takes."""
        return IQL(reward_scale=1.0, **{field.name: getattr(self, field.name) for field in fields(NormIQL)})

    def init(self, key: Array, setup: Setup) -> NormIQLState:
        return NormIQLState(self.iql.init(key, setup), Scales.of(setup.statistics, setup.features))

    def take_over(self, fresh: NormIQLState, earlier: Saved) -> NormIQLState:
        iql, scales = earlier.restore(fresh)
        return NormIQLState(iql._replace(updates=fresh.iql.updates, decay=fresh.iql.decay), scales.slowed())

    def update(self, state: NormIQLState, batch: Batch, key: Array) -> tuple[NormIQLState, Metrics]:
        scales = state.scales.follow(batch)
        iql, metrics = self.iql.update(state.iql, scales.apply(batch), key)
        return NormIQLState(iql, scales), metrics

    def actor(self, state: NormIQLState) -> Gaussian:
        actor = self.iql.actor(state.iql)
        return Gaussian((state.scales.layer(), *actor.mean), actor.std)
