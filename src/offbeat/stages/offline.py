"""The stage that learns from the data at hand, and spends nothing."""

from dataclasses import KW_ONLY, dataclass, field, replace

import numpy as np

from offbeat.data.dataset import Dataset
from offbeat.data.samplers import Sampler
from offbeat.data.statistics import rpsv
from offbeat.errors import RunError
from offbeat.settings import Count
from offbeat.stages.base import Carry, Context
from offbeat.stages.snapshots import Progress, evenly
from offbeat.stages.training import Training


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
        progress = Progress(context.snapshots, context.index, self.marks(), self.planned_updates)
        if progress.missing:
            self._train(context, carry, data, progress)
        else:
            context.events.updates += self.planned_updates
        candidates = [
            self.candidate(carry, progress.name(mark), f"{mark:,} updates", mark) for mark in self.marks()
        ]
        scores = data.scores[data.complete]
        summary = {"mean_return": float(scores.mean()), "rpsv": rpsv(scores)} if len(scores) else {}
        report = {"data": {"steps": data.num_steps, "episodes": data.ids.tolist(), **summary}}
        return replace(carry.trained(candidates), report=report)

    def _train(self, context: Context, carry: Carry, data: Dataset, progress: Progress) -> None:
        view = self.sampler.episodes(data, np.random.default_rng(context.stream("sampler")))
        trainer = self.trainer(context, carry, view, data)
        self.sampler.weigh(trainer.replay)
        if progress.saved:
            trainer.restore(progress.saved)
        while progress.missing:
            trainer.update(min(trainer.chunk, progress.missing[0] - trainer.updates))
            if progress.due(trainer.updates) or context.events.stopping:
                progress.save(trainer.updates, trainer.arrays(), context.policy(trainer.actor()))
                context.events.stop_if_asked()
