"""Thompson sampling over discrete actions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from offbeat.data.dataset import Dataset
from offbeat.explorers.base import Explorer, Probe
from offbeat.settings import Positive


@dataclass(frozen=True, kw_only=True)
class Thompson(Explorer):
    """Draws each action's chance of being in an above-average episode, and takes the highest.

    The paper names only a default beta distribution, so what counts as a success is our own choice.
    """

    prior: Positive[float] = 1.0
    """Both parameters of each action's beta distribution, before any data."""

    actions = ("discrete",)

    def fit(self, data: Dataset, seed: Sequence[int], earlier: Probe | None = None) -> Probe:
        actions, whole = data.spaces.action, data.select(data.complete)
        counts = np.full((2, actions.size), self.prior, np.float64)
        if whole.num_steps:
            # An episode is one trial, shared among its steps: counting each would leave no doubt to sample.
            won = np.repeat(whole.scores > whole.scores.mean(), whole.lengths).astype(int)
            taken = actions.encode(whole.steps.action[whole.rows])
            np.add.at(counts, (won, taken), np.repeat(1 / whole.lengths, whole.lengths))
        failures, successes = counts

        def probe(observation: Any, action: Any, rng: np.random.Generator) -> Any:
            return actions.decode(rng.beta(successes, failures).argmax())

        return probe
