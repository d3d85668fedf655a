"""What the two stages that train a learner have in common."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

import numpy as np

from offbeat.data.dataset import Dataset
from offbeat.data.steps import Steps
from offbeat.events import Events
from offbeat.learners.base import Learner, Saved
from offbeat.learners.trainer import Trainer, make_setup
from offbeat.settings import Positive
from offbeat.spaces import Spaces
from offbeat.stages.base import Carry, Context, Selection, Stage
from offbeat.stages.snapshots import Candidate


@dataclass(frozen=True)
class Training(Stage):
    learner: Learner
    _: KW_ONLY
    data: Selection = "all"
    """Which earlier episodes to learn from."""
    snapshots: Positive[int] | None = None
    """How many candidates to leave, evenly spaced. By default, as many as the next `Select` can try."""
    fresh: bool = False
    """Start from new weights, even if an earlier stage trained a learner of this class."""

    online: ClassVar[bool]

    @property
    def planned_updates(self) -> int:
        raise NotImplementedError

    def chunk(self, copies: int) -> int:
        """How many updates to make in one compiled call."""
        raise NotImplementedError

    def inherited[Earlier](self, learners: Mapping[str, Earlier]) -> Earlier | None:
        """Of the earlier learners, by class name, the one that this stage takes over."""
        own = None if self.fresh else learners.get(type(self.learner).__name__)
        return own if own is not None else learners.get(self.learner.builds_on or "")

    def candidate(self, carry: Carry, snapshot: str, after: str, updates: int) -> Candidate:
        name, untrained = type(self.learner).__name__, not updates and not self.inherited(carry.learners)
        return Candidate(snapshot, name, f"{name} after {after}", untrained)

    def trainer(self, context: Context, carry: Carry, data: Dataset, known: Dataset) -> Trainer:
        """A trainer that draws from `data`, for a learner that scales itself by `known`."""
        setup = make_setup(
            known,
            horizon=context.meter.horizon,
            bfloat16=context.bfloat16,
            online=self.online,
            updates=self.planned_updates,
        )
        chunk = self.chunk(len(context.meter.copies))
        trainer = Trainer(self.learner, setup, data, context.stream("learner"), chunk, context.events)
        if earlier := self.inherited(carry.learners):
            trainer.take_over(context.snapshots.state(earlier))
        return trainer

    def rehearse(self, spaces: Spaces, bfloat16: bool, copies: int, earlier: Saved | None) -> Saved:
        """Compile everything and try the hand-over, before a step is spent. Returns a state of our shape."""
        data = one_step(spaces)
        setup = make_setup(data, horizon=1, bfloat16=bfloat16, online=self.online, updates=1)
        trainer = Trainer(self.learner, setup, data, [0], self.chunk(copies), Events())
        if earlier is not None:
            trainer.take_over(earlier)
        state = Saved.of(trainer.state)
        trainer.rehearse(self.online)
        return state


def one_step(spaces: Spaces) -> Dataset:
    table = Steps(spaces)
    observation = [leaf.example for leaf in spaces.observation.leaves]
    action = spaces.action.decode(spaces.action.random(np.random.default_rng(0)))
    table.finish(table.call(table.start(observation), action), observation, reward=0, score=0)
    return Dataset(table)
