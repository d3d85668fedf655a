"""All that a recipe may base its stages on."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Situation:
    budget: int
    horizon: int
    actions: str
    """`continuous` or `discrete`."""
    task: str | None = None
    """One of our task names. Only the papers' own settings may look at it."""
    images: tuple[tuple[int, ...], ...] = ()
    """The shape of each image in the observation."""
    given_steps: int = 0
    """How many steps came with `data=`."""
    inherited: tuple[str, ...] = ()
    """The classes of the learners that came with `start=`."""
    baseline: bool = False
    action_size: int = 1
    """The length of a continuous action, or the number of discrete ones."""
    effort: float = 1.0
