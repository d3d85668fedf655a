"""Conservative Q-learning for discrete actions, on quantile regression."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

from offbeat.data.replay import Batch
from offbeat.learners.base import Setup
from offbeat.learners.q_learning import Losses, OfflineQLearner, QState, cross_entropy, huber, pick
from offbeat.learners.sized import NonNegative, defaults
from offbeat.nets.heads import Heads
from offbeat.nets.torso import Shape
from offbeat.policy.actors import Argmax
from offbeat.policy.layers import Dense
from offbeat.settings import Positive


@dataclass(frozen=True, kw_only=True)
class DiscreteCQL(OfflineQLearner):
    """Conservative Q-learning (Kumar et al., 2020): QR-DQN that lowers the values of unlogged actions."""

    conservative_weight: NonNegative = 1.0
    """The weight of the gap between all actions' values and the logged one's; 0 leaves QR-DQN."""
    quantiles: Positive[int] | None = None
    """The TD loss is summed over them, so with fewer the same `conservative_weight` is stronger."""

    def _quantiles(self, images: tuple[Shape, ...]) -> int:
        return self.quantiles or defaults(images).quantiles

    def outputs(self, setup: Setup) -> tuple[int, ...]:
        return (setup.actions * self._quantiles(tuple(shape for shape, _ in setup.images)),)

    def losses(self, network: Heads, target: Heads, batch: Batch) -> Losses:
        shape = len(batch.reward), -1, self._quantiles(network.torso.shapes)
        following = target(batch.next_observation)[0].reshape(shape)
        best = pick(following, following.mean(-1).argmax(-1))
        targets = batch.reward[:, None] + batch.discount[:, None] * best

        quantiles = network(batch.observation)[0].reshape(shape)
        logged = pick(quantiles, batch.action)
        critic_loss, gap = quantile_loss(logged, targets), cross_entropy(quantiles.mean(-1), batch.action)
        value = logged.mean(-1)
        parts = {"critic_loss": critic_loss, "gap": gap, "value": value}
        return Losses(critic_loss + self.conservative_weight * gap, targets.mean(-1) - value, parts)

    def actor(self, state: QState) -> Argmax:
        network = state.network.weights
        *body, last = network.frozen()
        assert isinstance(last, Dense)
        count = self._quantiles(network.torso.shapes)
        means = jax.tree.map(lambda array: array.reshape(*array.shape[:-1], -1, count).mean(-1), last)
        return Argmax((*body, means))


def quantile_loss(quantiles: Array, targets: Array) -> Array:
    """From two `[batch, count]`: the quantile Huber loss, summed over quantiles and averaged over targets.

    It adds up the loss and its slope itself. Autodiff would store several arrays of all pairs.
    """
    levels = (jnp.arange(quantiles.shape[-1]) + 0.5) / quantiles.shape[-1]
    fixed, targets = jax.lax.stop_gradient((quantiles, targets.T))

    def terms(target: Array) -> tuple[Array, Array]:
        error = target[..., None] - fixed
        weight = jnp.where(error < 0, 1 - levels, levels)
        return weight * huber(error), -weight * jnp.clip(error, -1, 1)

    def in_turn() -> tuple[Array, Array]:
        def add(sums: tuple[Array, Array], target: Array) -> tuple[tuple[Array, Array], None]:
            return jax.tree.map(jnp.add, sums, terms(target)), None

        return jax.lax.scan(add, (jnp.zeros_like(fixed),) * 2, targets, unroll=4)[0]

    def at_once() -> tuple[Array, Array]:
        return jax.tree.map(lambda pairs: pairs.sum(0), terms(targets))

    # One target at a time stays in a processor's cache, but an accelerator pays for each turn of a loop.
    loss, slope = jax.lax.platform_dependent(cpu=in_turn, default=at_once)
    return (loss + slope * (quantiles - fixed)).sum(-1) / len(targets)
