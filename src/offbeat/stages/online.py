"""The stage that acts and learns by turns."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import numpy as np

from offbeat.data.dataset import Dataset
from offbeat.envs.meter import Job
from offbeat.errors import EnvironmentFailedError, RunError
from offbeat.events import Stopped
from offbeat.policy.actors import Actor
from offbeat.policy.players import Player
from offbeat.settings import Count, Positive, Share
from offbeat.stages.base import Carry, Context, reset_seed
from offbeat.stages.noise import noisy
from offbeat.stages.snapshots import Progress, evenly
from offbeat.stages.training import Training

_MOST_CHUNK = 64


@dataclass(frozen=True)
class Online(Training):
    """Takes a block of steps, then updates on everything so far while the next block is being taken.

    So a block acts with the weights from before the previous block's updates. Whole-episode blocks do not
    overlap: nothing runs between two steps, and each episode acts with the newest weights.
    """

    _: KW_ONLY
    steps: Count | None = None
    """By default, what the other stages leave of the budget."""
    warmup: Count | None = None
    """Steps before the first update. They are the learner's if it is handed over, or else the baseline's,
    the best policy's so far, or random.
    By default a tenth of the budget, up to 10,000, and none after a hand-over."""
    block: Positive[int] | Literal["episode"] = 20
    updates_per_step: Positive[float] = 1.0
    baseline_noise: Share = 0.1
    """How far the warm-up actions of the baseline or the best policy are disturbed; see `Collect.noise`."""
    late: Share = 1.0
    """The last share of the stage, over which the candidates are spread."""
    also_at: tuple[Positive[int], ...] = ()
    """More step counts at which to leave a candidate."""

    purpose = "online"
    online = True

    @property
    def planned_updates(self) -> int:
        return self.updates_by(self.steps or 0)

    def updates_by(self, position: int) -> int:
        return int(max(0, position - (self.warmup or 0)) * self.updates_per_step)

    def block_steps(self, copies: int) -> int:
        """A block gives every copy the same number of steps. Whole-episode blocks can end at any step."""
        return 1 if self.block == "episode" else math.ceil(self.block / copies) * copies

    def chunk(self, copies: int) -> int:
        steps = 20 if self.block == "episode" else self.block_steps(copies)
        return min(math.ceil(steps * self.updates_per_step), _MOST_CHUNK)

    def marks(self, copies: int) -> list[int]:
        """The step counts at which candidates are left."""
        warmup, steps, block = self.warmup or 0, self.steps or 0, self.block_steps(copies)
        start = warmup + int((1 - self.late) * (steps - warmup)) // block * block
        even = evenly(start, steps, self.snapshots or 1, block)
        return sorted({*even, *(mark for mark in self.also_at if mark < even[-1])})

    def run(self, context: Context, carry: Carry) -> Carry:
        marks = self.marks(len(context.meter.copies))
        progress = Progress(context.snapshots, context.index, marks, context.meter.taken)
        if progress.missing:
            self._train(context, carry, progress)
        else:
            context.events.updates += self.planned_updates
        candidates = [
            self.candidate(carry, progress.name(mark), f"{mark:,} steps", self.updates_by(mark))
            for mark in marks
        ]
        return carry.trained(candidates).adding(context.meter.episodes, "all")

    def _train(self, context: Context, carry: Carry, progress: Progress) -> None:
        meter, guide = context.meter, context.baseline
        if guide is None and carry.best:
            guide = Player(context.snapshots.policy(carry.best.name), context.journal.spaces)
        acting = _Acting(context, guide, self.baseline_noise)
        jobs = acting.jobs()
        data = context.dataset(carry, self.data)

        position = 0
        while not self.inherited(carry.learners) and position < (self.warmup or 0):
            position = self._take_block(context, jobs, position)
        known = Dataset(context.journal, [*data.ids, *meter.episodes], meter.cursor(position))
        trainer = self.trainer(context, carry, data, known)
        if progress.saved:
            position = progress.position
        trainer.replay.extend(meter.cursor(position))
        acting.actor = trainer.behaviour()
        if progress.saved:
            trainer.restore(progress.saved)
            acting.actor = progress.saved.restore(acting.actor, "acting")

        def save() -> None:
            arrays = {**trainer.arrays(), "acting": acting.actor}
            progress.save(position, arrays, context.policy(trainer.actor()))

        while progress.missing:
            try:
                start, position = position, self._take_block(context, jobs, position)
            except Stopped, EnvironmentFailedError:
                save()
                raise
            trainer.settle()
            trainer.replay.extend(meter.cursor(position))
            owed = self.updates_by(position) - trainer.updates if trainer.replay.pool.size else 0
            if self.block == "episode":
                trainer.update(owed)
                trainer.settle()
                acting.actor = trainer.behaviour()
            else:
                acting.actor = trainer.behaviour()
                trainer.update(owed)
            if context.monitor and context.monitor.due(start, position):
                context.monitor.score(context.policy(trainer.actor()), context.index, position)
            if progress.due(position):
                save()

    def _take_block(self, context: Context, jobs: Iterator[Job], position: int) -> int:
        """Take the steps of the block that starts at `position`, unless the journal has them."""
        meter = context.meter
        context.events.stop_if_asked()
        if self.block == "episode":
            episodes = meter.begun_within(position) + len(meter.copies)
            meter.run(itertools.islice(jobs, max(0, episodes - meter.begun)))
            return meter.taken_before(episodes)
        warmup, block = self.warmup or 0, self.block_steps(len(meter.copies))
        end = min(warmup if position < warmup else position + block, self.steps or 0)
        meter.run(jobs, end)
        return end


class _Acting:
    """Plays episodes with whatever `actor` is at each step, and warms up while there is none."""

    def __init__(self, context: Context, guide: Player | None, noise: float) -> None:
        self.context, self.guide, self.noise = context, guide, noise
        self.actor: Actor | None = None

    def jobs(self) -> Iterator[Job]:
        for number in itertools.count(self.context.meter.begun):
            rng = self.context.episode_rng(number)
            yield Job(self._player(rng), reset_seed(rng))

    def _player(self, rng: np.random.Generator) -> Callable[[Any], Any]:
        spaces = self.context.journal.spaces
        observations, actions = spaces.observation, spaces.action
        warm_up = noisy(self.guide.episode(), spaces, self.noise, rng) if self.guide else None

        def act(observation: Any) -> Any:
            if self.actor is None:
                return warm_up(observation) if warm_up else actions.decode(actions.random(rng))
            action = self.actor.sample(observations.encode(observations.split(observation)), rng)
            if np.isnan(action).any():
                raise RunError("The policy gave a NaN action, which was not sent: scale the observations.")
            return actions.decode(action)

        return act
