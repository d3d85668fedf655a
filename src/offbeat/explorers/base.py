"""What an explorer is: a way to choose unusual actions, and a gate that says when. It sees no environment."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from offbeat.data.dataset import Dataset
from offbeat.envs.meter import Explored
from offbeat.errors import InputError
from offbeat.settings import Positive, Share
from offbeat.spaces import Spaces

Probe = Callable[[Any, Any, np.random.Generator], Any]
"""From an observation and the policy's action to an exploratory action, all in the user's units."""

EPSILON = {"discrete": 0.05, "continuous": 0.5}
"""A continuous probe stays near the policy's action, so it risks less and is needed more often."""


@dataclass(frozen=True, kw_only=True)
class Explorer:
    """Subclass it as a frozen dataclass whose fields are settings, and write `fit`."""

    episodes: Share = 0.5
    """The share of episodes that explore at all. The others are the policy's alone."""
    epsilon: Share | None = None
    """The share of such an episode's steps that explore. By default 0.05, or 0.5 for continuous actions."""
    refit: Positive[int] | None = None
    """Fit again after every this many steps of a collection. By default once, at its start."""

    actions: ClassVar[tuple[str, ...]] = ("continuous", "discrete")
    """The kinds of action that it takes."""

    def fit(self, data: Dataset, seed: Sequence[int], earlier: Probe | None = None) -> Probe:
        """The probe that suits `data`, which may be empty. `earlier` is the one that it replaces.

        It must follow from its arguments alone, so that a resumed run explores as the first one did.
        """
        raise NotImplementedError

    def rehearse(self, data: Dataset) -> None:
        """Compile whatever `fit` will need for data of this shape, before a rig is first reset."""

    def check(self, kind: str) -> None:
        """Refuse a kind of action that this explorer cannot take."""
        if kind not in self.actions:
            raise InputError(
                f"{type(self).__name__} explores {' or '.join(self.actions)} actions, and these are {kind}: "
                "choose another explorer."
            )

    def episode(
        self, act: Callable[[Any], Any], probe: Probe, spaces: Spaces, rng: np.random.Generator
    ) -> Callable[[Any], Any]:
        """`act` behind the gate, for one episode. The probe's actions come wrapped in `Explored`."""
        if rng.random() >= self.episodes:
            return act
        epsilon = EPSILON[spaces.action.kind] if self.epsilon is None else self.epsilon

        def gated(observation: Any) -> Any:
            action = act(observation)
            if rng.random() >= epsilon:
                return action
            proposed = probe(observation, action, rng)
            try:
                return Explored(spaces.action.conform(proposed))
            except InputError as error:
                raise InputError(f"{type(self).__name__} does not fit the environment: {error}.") from None

        return gated
