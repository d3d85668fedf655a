"""The stage that learns from the data at hand, and spends nothing."""

from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

import numpy as np

from offbeat.data.dataset import Dataset
from offbeat.data.samplers import Sampler
from offbeat.data.statistics import rpsv
from offbeat.errors import RunError
from offbeat.events import Events
from offbeat.learners.base import Saved
from offbeat.learners.trainer import Trainer, make_setup
from offbeat.settings import Count
from offbeat.spaces import Spaces
from offbeat.stages.base import Carry, Context
from offbeat.stages.snapshots import Progress, evenly
from offbeat.stages.training import Training, one_step


@dataclass(frozen=True)
class Offline(Training):
    """Updates a learner on earlier episodes, and leaves snapshots as candidates."""

    _: KW_ONLY
    updates: Count | None = None
    """By default half the steps so far, up to 500,000."""
    sampler: Sampler = field(default_factory=Sampler)
    from_start: bool = False
    """Make the learner as it was before any update the first candidate."""

    online = False

    @property
    def planned_updates(self) -> int:
        return self.updates or 0

    def chunk(self, copies: int) -> int:
        return 50

    def marks(self) -> list[int]:
        """The update counts at which candidates are left."""
        count = self.snapshots or 1
        if self.from_start and count > 1:
            return sorted({0, *evenly(0, self.planned_updates, count - 1)})
        return evenly(0, self.planned_updates, count)

    def run(self, context: Context, carry: Carry) -> Carry:
        data = context.dataset(carry, self.data)
        if not data.num_steps:
            raise RunError(f"The offline stage has no step to learn from in its data, {self.data!r}.")
        view = self.sampler.episodes(data, np.random.default_rng(context.stream("sampler")))
        if not view.num_steps:
            raise RunError(f"The sampler {type(self.sampler).__name__} left no episode to learn from.")
        progress = Progress(context.snapshots, context.index, self.marks(), self.planned_updates)
        if progress.missing:
            self._train(context, carry, view, data, progress)
        else:
            context.events.updates += self.planned_updates
        candidates = [
            self.candidate(carry, progress.name(mark), f"{mark:,} updates", mark) for mark in self.marks()
        ]
        report = {"data": _summary(data)} | ({} if view is data else {"sample": _summary(view)})
        return replace(carry.trained(candidates), report=report)

    def rehearse(self, spaces: Spaces, bfloat16: bool, copies: int, earlier: Saved | None) -> Saved:
        """Also tries a sampler that weighs steps, which not every learner can work with."""
        if type(self.sampler).weigh is not Sampler.weigh:
            data = one_step(spaces)
            setup = make_setup(data, horizon=1, bfloat16=bfloat16, online=False, updates=1)
            trainer = Trainer(self.learner, setup, data, [0], self.chunk(copies), Events())
            self.sampler.weigh(trainer.replay)
            trainer.rehearse(online=False)
        return super().rehearse(spaces, bfloat16, copies, earlier)

    def _train(
        self, context: Context, carry: Carry, view: Dataset, data: Dataset, progress: Progress
    ) -> None:
        trainer = self.trainer(context, carry, view, data)
        self.sampler.weigh(trainer.replay)
        if progress.saved:
            trainer.restore(progress.saved)
        while progress.missing:
            trainer.update(min(trainer.chunk, progress.missing[0] - trainer.updates))
            if progress.due(trainer.updates) or context.events.stopping:
                progress.save(trainer.updates, trainer.arrays(), context.policy(trainer.actor()))
                context.events.stop_if_asked()


def _summary(data: Dataset) -> dict[str, Any]:
    scores = data.scores[data.complete]
    returns = {"mean_return": float(scores.mean()), "rpsv": rpsv(scores)} if len(scores) else {}
    return {"steps": data.num_steps, "episodes": data.ids.tolist(), **returns}
