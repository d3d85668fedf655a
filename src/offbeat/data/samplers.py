"""Samplers: what an offline stage trains on, and how often it draws each step. The archive stays whole."""

from dataclasses import dataclass

import numpy as np

from offbeat.data.dataset import Dataset
from offbeat.data.replay import Replay


@dataclass(frozen=True, kw_only=True)
class Sampler:
    """Every episode, and every step alike. Other samplers change one of the two methods."""

    def episodes(self, data: Dataset, rng: np.random.Generator) -> Dataset:
        """The episodes to train on."""
        return data

    def weigh(self, replay: Replay) -> None:
        """Change how likely each of the replay's rows is to be drawn."""


SAMPLERS: dict[str, type[Sampler]] = {"all": Sampler}
