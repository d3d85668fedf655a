"""A little randomness on top of a fixed policy, so that its data shows what other actions do."""

from collections.abc import Callable
from typing import Any

import numpy as np

from offbeat.spaces import Spaces


def noisy(
    act: Callable[[Any], Any], spaces: Spaces, noise: float, rng: np.random.Generator
) -> Callable[[Any], Any]:
    """Adds Gaussian noise of `noise` half-ranges, or takes a uniform discrete action that often."""
    actions = spaces.action

    def disturbed(observation: Any) -> Any:
        action = act(observation)
        if actions.kind == "discrete":
            return actions.decode(actions.random(rng)) if rng.random() < noise else action
        return actions.decode(actions.encode(action) + noise * rng.standard_normal(actions.size))

    return disturbed if noise else act
