"""Settings whose defaults follow from what the observation holds: no image, small ones or a large one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, NamedTuple, Self

from jax import Array

from offbeat.learners.base import Learner, Setup
from offbeat.nets.heads import Heads
from offbeat.nets.torso import Shape, is_large
from offbeat.settings import Positive, Range, Widths

NonNegative = Annotated[float, Range("of 0 or more", lambda value: value >= 0)]

OUTPUT_GAIN = 0.1
"""Small first outputs: no action starts out far ahead of the others."""


class Defaults(NamedTuple):
    hidden: Widths
    learning_rate: float
    adam_epsilon: float
    batch_size: int
    target_period: int
    quantiles: int
    epsilon_updates: int
    updates_per_step: float


VECTORS = Defaults((128, 128), 1e-3, 1e-8, 64, 100, 32, 5_000, 0.5)
SMALL_IMAGES = Defaults((128,), 2.5e-4, 1.5e-4, 32, 500, 32, 50_000, 0.5)
LARGE_IMAGES = Defaults((512,), 6.25e-5, 1.5e-4, 32, 2_000, 200, 62_500, 0.25)


def defaults(images: Sequence[Shape]) -> Defaults:
    """For observations that hold images of these shapes."""
    if not images:
        return VECTORS
    return LARGE_IMAGES if any(map(is_large, images)) else SMALL_IMAGES


@dataclass(frozen=True, kw_only=True)
class Sized(Learner):
    """A learner of `Heads`, for which a setting left as None is taken from `defaults`."""

    batch_size: Positive[int] = VECTORS.batch_size
    hidden: Widths | None = None
    """The layer widths of each head."""
    learning_rate: Positive[float] | None = None
    standardise: bool = True
    """Scale each feature that is not a pixel by its mean and deviation in the first data."""

    centres: ClassVar[bool] = True
    """Whether `standardise` also removes a large image's background, which would drown a small ball."""

    def usual(self, images: Sequence[Shape]) -> Defaults:
        return defaults(images)

    @classmethod
    def for_images(cls, images: Sequence[Shape], **settings: Any) -> Self:
        """The learner with the batch size that suits these images, which is needed before `init` runs."""
        return cls(**{"batch_size": defaults(images).batch_size, **settings})

    def network(self, key: Array, setup: Setup, outputs: Sequence[int]) -> Heads:
        usual = self.usual([shape for shape, _ in setup.images])
        hidden = usual.hidden if self.hidden is None else self.hidden
        return setup.heads(key, hidden, outputs, self.standardise, self.centres, output_gain=OUTPUT_GAIN)

    def adam(self, network: Heads) -> dict[str, float]:
        """The arguments of an optimiser's step."""
        usual = self.usual(network.torso.shapes)
        return {"rate": self.learning_rate or usual.learning_rate, "epsilon": usual.adam_epsilon}
