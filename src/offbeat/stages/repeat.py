"""Rounds of stages."""

from collections.abc import Sequence
from dataclasses import dataclass

from offbeat.errors import InputError
from offbeat.settings import Positive
from offbeat.stages.base import Stage


@dataclass(frozen=True)
class Repeat:
    """Stands for `stages`, `rounds` times over. A plan holds them written out."""

    rounds: Positive[int]
    stages: Sequence[Stage | Repeat]

    def __post_init__(self) -> None:
        if not self.stages:
            raise InputError("Repeat has nothing to repeat: give it a list of stages.")
