"""The closed set of heads that turn networks' outputs into actions.

`act` is deterministic and takes a batch too. `sample` explores, on one observation. Both take encoded
observations, and give vectors in [-1, 1] or indices.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from offbeat.policy.layers import Network, run


@dataclass(frozen=True)
class Gaussian:
    """The network gives the action; exploring adds noise to it."""

    mean: Network
    std: Any = 0.0

    def act(self, x: np.ndarray) -> np.ndarray:
        return run(self.mean, x).clip(-1, 1)

    def sample(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        mean = run(self.mean, x)
        return (mean + self.std * rng.standard_normal(mean.shape, np.float32)).clip(-1, 1)


@dataclass(frozen=True)
class TanhGaussian:
    """The network gives the means and then the log standard deviations of a Gaussian that tanh squashes."""

    network: Network

    MOST_LOG_STD = 2.0

    def act(self, x: np.ndarray) -> np.ndarray:
        output = run(self.network, x)
        return np.tanh(output[..., : output.shape[-1] // 2])

    def sample(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        output = run(self.network, x)
        size = len(output) // 2
        std = np.exp(np.minimum(output[size:], self.MOST_LOG_STD))
        return np.tanh(output[:size] + std * rng.standard_normal(size, np.float32))


@dataclass(frozen=True)
class BestProposal:
    """Each policy proposes an action, and the least of the critics' values chooses between them."""

    proposals: tuple[Gaussian, ...]
    critics: tuple[Network, ...]
    """Each takes the observation followed by the action."""
    inverse_temperature: Any

    def act(self, x: np.ndarray) -> np.ndarray:
        actions = np.stack([proposal.act(x) for proposal in self.proposals], axis=-2)
        best = self._values(x, actions).argmax(-1)
        return np.take_along_axis(actions, best[..., None, None], axis=-2)[..., 0, :]

    def sample(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        actions = np.stack([proposal.sample(x, rng) for proposal in self.proposals])
        logits = self.inverse_temperature * self._values(x, actions)
        return actions[(logits + rng.gumbel(size=len(actions))).argmax()]

    def _values(self, x: np.ndarray, actions: np.ndarray) -> np.ndarray:
        repeated = x[..., None, :].repeat(len(self.proposals), axis=-2)
        inputs = np.concatenate([repeated, actions], axis=-1)
        return np.minimum.reduce([run(critic, inputs)[..., 0] for critic in self.critics])


@dataclass(frozen=True)
class Argmax:
    """The action with the highest value; exploring takes a uniform one with probability `epsilon`."""

    values: Network
    epsilon: Any = 0.0

    def act(self, x: np.ndarray) -> np.ndarray:
        return run(self.values, x).argmax(-1)

    def sample(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        values = run(self.values, x)
        return np.asarray(rng.integers(len(values)) if rng.random() < self.epsilon else values.argmax())


@dataclass(frozen=True)
class MaskedArgmax:
    """The highest value among the actions more than `threshold` times as likely as the likeliest."""

    values: Network
    logits: Network
    threshold: Any

    def act(self, x: np.ndarray) -> np.ndarray:
        logits = run(self.logits, x)
        allowed = np.exp(logits - logits.max(-1, keepdims=True)) > self.threshold
        return np.where(allowed, run(self.values, x), -np.inf).argmax(-1)

    def sample(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.act(x)


Actor = Gaussian | TanhGaussian | BestProposal | Argmax | MaskedArgmax
