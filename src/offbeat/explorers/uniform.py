"""Random exploration."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from offbeat.data.dataset import Dataset
from offbeat.explorers.base import Explorer, Probe
from offbeat.settings import Positive


@dataclass(frozen=True, kw_only=True)
class Random(Explorer):
    """Any discrete action, all alike; or a continuous one near the policy's own."""

    radius: Positive[float] = 0.3
    """How far each element of a continuous action may be from the policy's, in half-ranges."""

    def fit(self, data: Dataset, seed: Sequence[int], earlier: Probe | None = None) -> Probe:
        actions = data.spaces.action

        def probe(observation: Any, action: Any, rng: np.random.Generator) -> Any:
            if actions.kind == "discrete":
                return actions.decode(actions.random(rng))
            return actions.decode(nearby(actions.encode(action), self.radius, 1, rng)[0])

        return probe


def nearby(action: np.ndarray, radius: float, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` encoded actions, uniform over the legal ones within `radius` of `action`."""
    low, high = np.maximum(action - radius, -1), np.minimum(action + radius, 1)
    return low + (high - low) * rng.random((count, len(action)))
