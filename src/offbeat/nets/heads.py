"""Several networks on one torso."""

from typing import NamedTuple

from jax import Array

from offbeat.nets.mlp import MLP
from offbeat.nets.torso import Torso
from offbeat.policy.layers import Network


class Heads(NamedTuple):
    """They share the convolutions, so without images they are separate networks."""

    torso: Torso
    heads: tuple[MLP, ...]

    def __call__(self, observation: Array) -> list[Array]:
        features = self.torso(observation)
        return [head(features) for head in self.heads]

    def frozen(self, head: int = 0) -> Network:
        return (*self.torso.frozen(), *self.heads[head].frozen())
