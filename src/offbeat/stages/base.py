"""What a stage is: it maps a context and a carry to a new carry."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np

from offbeat.data.dataset import Dataset
from offbeat.data.journal import Journal
from offbeat.envs.meter import Meter
from offbeat.envs.monitor import Monitor
from offbeat.events import Events
from offbeat.policy.actors import Actor
from offbeat.policy.frozen import Policy
from offbeat.policy.players import Player

if TYPE_CHECKING:  # it imports JAX, which `collect` does without
    from offbeat.stages.snapshots import Candidate, Snapshots

Selection = Literal["all", "collected", "none"]
"""`all` is every episode but validation's, `collected` those that `Collect` kept. Both hold given data."""


@dataclass(frozen=True)
class Carry:
    """What the stages so far have left. It is worked out again from the folder whenever a run resumes."""

    incumbent: Candidate | None = None
    candidates: tuple[Candidate, ...] = ()
    """The last training stage's snapshots, until a `Select` chooses among them."""
    rivals: tuple[Candidate, ...] = ()
    """Candidates in every `Select`: the policy of the run that this one started from."""
    learners: Mapping[str, str] = field(default_factory=dict)
    """For each class of learner, the snapshot that the next one takes over."""
    selections: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    """Episode numbers by name."""
    report: Mapping[str, Any] = field(default_factory=dict)
    """What the last stage has to say for itself, as JSON."""

    @property
    def best(self) -> Candidate | None:
        """Without a `Select`, the last snapshot wins."""
        return self.candidates[-1] if self.candidates else self.incumbent

    def trained(self, candidates: Sequence[Candidate]) -> Carry:
        learners = {**self.learners, candidates[-1].learner: candidates[-1].name}
        return replace(self, incumbent=self.best, candidates=tuple(candidates), learners=learners)

    def adding(self, episodes: Sequence[int], *names: str) -> Carry:
        added = {name: (*self.selections.get(name, ()), *episodes) for name in names}
        return replace(self, selections={**self.selections, **added})


@dataclass(frozen=True)
class Context:
    """What a stage works with."""

    index: int
    seed: int
    bfloat16: bool
    journal: Journal
    meter: Meter
    events: Events
    snapshots: Snapshots
    baseline: Player | None = None
    monitor: Monitor | None = None

    def stream(self, purpose: Literal["episodes", "learner", "sampler", "explorer"]) -> tuple[int, ...]:
        """The seed of one of this stage's independent random streams."""
        return self.seed, self.index, int.from_bytes(purpose[:3].encode())

    def episode_rng(self, number: int) -> np.random.Generator:
        return np.random.default_rng([*self.stream("episodes"), number])

    def dataset(self, carry: Carry, name: Selection) -> Dataset:
        """A selection of the episodes from before this stage."""
        return Dataset(self.journal, carry.selections.get(name, ()), self.meter.cursor(0))

    def policy(self, actor: Actor) -> Policy:
        return Policy(self.journal.spaces, actor, guarded=self.meter.guard is not None)


@dataclass(frozen=True)
class Stage:
    """A subclass's fields are its settings. One that spends steps has a field `steps`, which is a cap."""

    purpose: ClassVar[str] = ""
    """The key under which `run.spent` counts its steps."""

    def run(self, context: Context, carry: Carry) -> Carry:
        raise NotImplementedError


def reset_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31))
