"""Dataset-uncertainty exploration, from "Active Learning for Iterative Offline Reinforcement Learning"."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from offbeat.data.dataset import Dataset
from offbeat.errors import InputError
from offbeat.events import Events
from offbeat.explorers.base import Probe
from offbeat.explorers.uniform import Random, nearby
from offbeat.learners.base import Learner, Saved
from offbeat.learners.bc import BC
from offbeat.learners.trainer import Trainer, make_setup
from offbeat.policy.actors import Argmax, Gaussian
from offbeat.policy.layers import run
from offbeat.settings import Positive
from offbeat.spaces import ContinuousActions, Spaces

_CHUNK = 50


@dataclass(frozen=True, kw_only=True)
class LeastSeen(Random):
    """Clones the data, and takes the action that the clone finds least likely. Without data, any action."""

    learner: Learner = field(default_factory=lambda: BC(l2=1e-4))
    """The model of the data's actions: a `BC`."""
    updates: Positive[int] = 5_000
    """For the first fit of a collection."""
    refit_updates: Positive[int] = 500
    """For each later fit, which goes on from the one before."""
    candidates: Positive[int] = 8
    """A continuous action is the least likely of this many, drawn within `radius` of the policy's."""

    def check(self, kind: str) -> None:
        if not isinstance(self.learner, BC):
            raise InputError(
                f"LeastSeen needs the likelihood of actions, which {type(self.learner).__name__} does not "
                "give: make its learner bc."
            )

    def rehearse(self, data: Dataset) -> None:
        replace(self, updates=1).fit(data, [0])

    def fit(self, data: Dataset, seed: Sequence[int], earlier: Probe | None = None) -> Probe:
        if not data.num_steps:
            return super().fit(data, seed)
        updates = self.refit_updates if isinstance(earlier, _Unlikeliest) else self.updates
        setup = make_setup(
            data, horizon=int(max(data.lengths)), bfloat16=False, online=False, updates=updates
        )
        trainer = Trainer(self.learner, setup, data, seed, _CHUNK, Events())
        if isinstance(earlier, _Unlikeliest):
            trainer.take_over(earlier.state)
        trainer.update(updates)
        trainer.settle()
        clone = trainer.actor()
        assert isinstance(clone, Argmax | Gaussian)
        return _Unlikeliest(self, data.spaces, clone, Saved.of(trainer.state))


@dataclass(frozen=True)
class _Unlikeliest:
    explorer: LeastSeen
    spaces: Spaces
    clone: Argmax | Gaussian
    state: Saved

    def __call__(self, observation: Any, action: Any, rng: np.random.Generator) -> Any:
        observations, actions = self.spaces.observation, self.spaces.action
        features = observations.encode(observations.split(observation))
        if isinstance(self.clone, Argmax):
            return actions.decode(run(self.clone.values, features).argmin())
        options = nearby(actions.encode(action), self.explorer.radius, self.explorer.candidates, rng)
        deviations = (options - self.clone.act(features)) / self.clone.std
        assert isinstance(actions, ContinuousActions)
        deviations *= actions.radius > 0  # an element that cannot move must not decide
        return actions.decode(options[np.square(deviations).sum(-1).argmax()])
