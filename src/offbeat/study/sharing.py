"""When two plans, on one environment and seed, do the same work to the last bit."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax

from offbeat.data.dataset import Dataset
from offbeat.data.steps import Steps
from offbeat.learners.trainer import make_setup, updates_a_call
from offbeat.recipes.fingerprint import digest
from offbeat.recipes.parts import describe
from offbeat.spaces import Spaces
from offbeat.stages.base import Stage
from offbeat.stages.collect import Collect
from offbeat.stages.offline import Offline
from offbeat.stages.online import Online
from offbeat.stages.select import Select


def trace(stages: Sequence[Stage], spaces: Spaces) -> list[str]:
    """A digest for each leading stage: two plans that have the same one have done the same up to its end.

    Where a stage leaves its snapshots matters to the `Select` that tries them, and not to its own updates.
    """
    digests: list[str] = []
    marks: list[int] = []
    for stage in stages:
        facts: Any
        if type(stage) is Online:
            marks, facts = stage.marks(1), describe(replace(stage, snapshots=None, also_at=()))
        elif type(stage) is Offline:
            marks = stage.marks()
            facts = describe(replace(stage, snapshots=None, from_start=False)), _splitting(stage, spaces)
        elif type(stage) is Select:
            facts = describe(stage), marks
        elif type(stage) is Collect:
            facts = describe(stage)
        else:
            break  # a user's own stage may depend on anything
        digests.append(digest(digests[-1:], facts))
    return digests


def _splitting(stage: Offline, spaces: Spaces) -> list[int]:
    """The marks, if one falls inside a compiled call: that changes the batches drawn after it."""
    call = updates_a_call(stage.chunk(1), spaces, stage.learner.batch_size)
    return stage.marks() if any(mark % call for mark in stage.marks()[:-1]) else []


def trunk_of(stage: Stage, spaces: Spaces) -> Online | None:
    """The first stage without its length, if a longer one would begin with exactly the same steps."""
    if type(stage) is not Online or stage.block == "episode" or not trunk_marks(stage):
        return None
    return None if _has_schedule(stage, spaces) else replace(stage, steps=None, snapshots=1, also_at=())


def trunk_marks(stage: Online) -> set[int]:
    """Where a trunk must save for this stage: at each of its marks, or at the end of the block before."""
    marks = (block_end(stage, mark) for mark in stage.marks(1))
    return {mark for mark in marks if mark > (stage.warmup or 0)}


def block_end(stage: Online, position: int) -> int:
    return position - (position - (stage.warmup or 0)) % stage.block_steps(1)


class _Unknown:
    """A value that cannot be computed with, compared or kept in a state."""

    __eq__ = __ne__ = __bool__ = None  # type: ignore[assignment]


def _has_schedule(stage: Online, spaces: Spaces) -> bool:
    """A learner hears of its stage's length only through `Setup.updates`: can it start without that?"""
    setup = make_setup(Dataset(Steps(spaces)), horizon=1, bfloat16=False, online=True, updates=1)
    blind = replace(setup, updates=_Unknown())
    try:
        jax.eval_shape(lambda: stage.learner.init(jax.random.key(0), blind))
    except Exception:  # a learner that fails for another reason will say so in its own run
        return True
    return False
