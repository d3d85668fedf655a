"""Policy expansion."""

from dataclasses import dataclass, fields
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from offbeat.data.replay import Batch, Needs
from offbeat.learners.base import Learner, Metrics, Saved, Setup
from offbeat.learners.iql import IQL, Dropout, GaussianPolicy, Values
from offbeat.nets.adam import Trained
from offbeat.nets.critics import least_value
from offbeat.policy.actors import BestProposal, Gaussian
from offbeat.settings import Positive, Share, Widths


class PEXState(NamedTuple):
    offline_policy: GaussianPolicy
    """IQL's, which is never trained again."""
    policy: Trained[GaussianPolicy]
    values: Values


@dataclass(frozen=True, kw_only=True)
class PEX(Learner):
    """Policy expansion (Zhang et al., 2023): IQL's policy, frozen, and a new one each propose an action."""

    hidden: Widths = IQL.hidden
    """The same as those of the IQL before it."""
    learning_rate: Positive[float] = IQL.learning_rate
    target_rate: Share = IQL.target_rate
    expectile: Share = IQL.expectile
    inverse_temperature: float = IQL.inverse_temperature
    """How strongly the new policy prefers actions of high advantage."""
    dropout: Dropout = IQL.dropout
    reward_scale: Positive[float] | Literal["returns"] = IQL.reward_scale
    """A hand-over replaces it with the scale that the critics were trained in."""
    choice_inverse_temperature: Positive[float] = 10.0
    """How strongly, while it learns, the proposal of higher value is preferred."""
    offline_share: Share | None = 0.5
    """The share of each batch that comes from earlier data. None draws from all steps alike."""

    builds_on = "IQL"

    @property
    def iql(self) -> IQL:
        """The IQL of the same settings, whose steps this learner takes."""
        return IQL(**{field.name: getattr(self, field.name) for field in fields(IQL)})

    @property
    def needs(self) -> Needs:
        return Needs(offline_share=self.offline_share)

    def init(self, key: Array, setup: Setup) -> PEXState:
        fresh = self.iql.init(key, setup)
        return PEXState(fresh.policy.weights, fresh.policy, fresh.values)

    def take_over(self, fresh: PEXState, earlier: Saved) -> PEXState:
        if "offline_policy.free_log_std" in earlier.arrays:
            return earlier.restore(fresh)
        values = Values(
            value=Trained.of(earlier.restore(fresh.values.value.weights, "values.value.weights")),
            critics=Trained.of(earlier.restore(fresh.values.critics.weights, "values.critics.weights")),
            targets=earlier.restore(fresh.values.targets, "values.targets"),
            reward_scale=earlier.restore(fresh.values.reward_scale, "values.reward_scale"),
        )
        return PEXState(earlier.restore(fresh.offline_policy, "policy.weights"), fresh.policy, values)

    def update(self, state: PEXState, batch: Batch, key: Array) -> tuple[PEXState, Metrics]:
        observation, (choice_key, dropout_key) = batch.observation, jax.random.split(key)
        values, _, metrics = self.iql.update_values(state.values, batch)
        action, is_new = self.choose(state._replace(values=values), observation, choice_key)
        q = least_value(values.targets, observation, action.clip(-1, 1))
        advantage = q - values.value.weights(observation)[:, 0]
        policy, loss = self.iql.update_policy(
            state.policy, observation, action, advantage, self.learning_rate, dropout_key
        )
        metrics |= {"policy_loss": loss, "new_policy_share": is_new.mean(dtype=jnp.float32)}
        return PEXState(state.offline_policy, policy, values), metrics

    def choose(self, state: PEXState, observation: Array, key: Array) -> tuple[Array, Array]:
        """Actions drawn as when exploring, and whether each is the new policy's.

        They are scored clipped, as the critics have seen no others, and returned as they were drawn.
        """
        noise_key, coin_key = jax.random.split(key)
        policy, critics = state.policy.weights, state.values.critics.weights
        old = state.offline_policy.mean(observation)
        noise = jax.random.normal(noise_key, old.shape, jnp.float32)
        new = policy.mean(observation) + jnp.exp(policy.log_std) * noise
        lead = least_value(critics, observation, new.clip(-1, 1)) - least_value(critics, observation, old)
        is_new = jax.random.bernoulli(coin_key, jax.nn.sigmoid(self.choice_inverse_temperature * lead))
        return jnp.where(is_new[:, None], new, old), is_new

    def actor(self, state: PEXState) -> BestProposal:
        proposals = Gaussian(state.offline_policy.frozen().mean), state.policy.weights.frozen()
        critics = tuple(critic.frozen() for critic in state.values.critics.weights)
        return BestProposal(proposals, critics, self.choice_inverse_temperature)
