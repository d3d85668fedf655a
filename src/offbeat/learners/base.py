"""What a learner is: settings, and pure functions of a state. It sees no environment, file or logger."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import equinox as eqx
import jax
import numpy as np
from jax import Array

from offbeat.data.replay import Batch, Needs
from offbeat.data.statistics import Statistics
from offbeat.errors import InputError
from offbeat.nets.critics import Critics
from offbeat.nets.heads import Heads
from offbeat.nets.mlp import MLP
from offbeat.nets.torso import Torso
from offbeat.policy.actors import Actor
from offbeat.policy.layers import Standardise
from offbeat.settings import Positive, Share

Metrics = dict[str, Array]


class Setup(eqx.Module):
    """What a learner is told when it starts. The static fields are plain values, and the others arrays."""

    features: int = eqx.field(static=True)
    """The length of an encoded observation."""
    actions: int = eqx.field(static=True)
    """The length of a continuous action, or the number of discrete ones."""
    discrete: bool = eqx.field(static=True)
    images: tuple[tuple[tuple[int, ...], int], ...] = eqx.field(static=True)
    """The shape and the largest value of each image that an encoded observation starts with."""
    bfloat16: bool = eqx.field(static=True)
    online: bool = eqx.field(static=True)
    horizon: Any
    updates: Any
    """How many updates the stage will make."""
    statistics: Statistics
    """Of the data at hand, the warm-up's steps included."""
    background: Standardise | None = None
    """Where there is a large image: takes the data's mean picture from the pixels, and enlarges the rest."""

    def network(self, key: Array, hidden: Sequence[int], outputs: int, extra: int = 0, **options: Any) -> MLP:
        """A network on observations followed by `extra` more inputs. The options are `MLP`'s.

        Images go through convolutions of its own first.
        """
        inputs = self.features + extra
        if self.images:
            key, torso_key = jax.random.split(key)
            torso = Torso(torso_key, self.images)
            inputs, options = torso.outputs(inputs), {"torso": torso, **options}
        return MLP(key, (inputs, *hidden, outputs), bfloat16=self.bfloat16, **options)

    def heads(
        self,
        key: Array,
        hidden: Sequence[int],
        outputs: Sequence[int],
        standardise: bool,
        centre: bool = False,
        **options: Any,
    ) -> Heads:
        """A network on observations for each number of `outputs`, all behind the same convolutions.

        `standardise` scales the features that are not pixels, and with `centre` removes the `background`.
        """
        torso_key, *keys = jax.random.split(key, 1 + len(outputs))
        mean, std = self.statistics.observation_mean, self.statistics.observation_std
        scaling = Standardise(mean, std) if standardise and len(mean) else None
        torso = Torso(torso_key, self.images, scaling, self.background if standardise and centre else None)
        sizes = torso.outputs(self.features), *hidden
        options = {"bfloat16": self.bfloat16, **options}
        heads = (MLP(key, (*sizes, size), **options) for key, size in zip(keys, outputs, strict=True))
        return Heads(torso, tuple(heads))

    def critics(self, key: Array, hidden: Sequence[int], **options: Any) -> Critics:
        """Two networks that each give the value of an observation and a continuous action."""
        return tuple(self.network(key, hidden, 1, self.actions, **options) for key in jax.random.split(key))


class Saved:
    """A learner's state as arrays by name, which can be poured into a state of the same shape."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.arrays = arrays

    @classmethod
    def of(cls, state: Any) -> Saved:
        return cls({_name(path): np.array(leaf) for path, leaf in jax.tree.leaves_with_path(state)})

    def restore[Tree](self, like: Tree, at: str = "") -> Tree:
        """`like` with the saved values. `at` picks a part of the saved state, such as `"critics.weights"`."""

        def saved(path: Any, leaf: Any) -> np.ndarray:
            name = ".".join(filter(None, (at, _name(path))))
            if name not in self.arrays or self.arrays[name].shape != leaf.shape:
                found = f"has shape {self.arrays[name].shape}" if name in self.arrays else "is missing"
                raise InputError(f"its {name} {found}, where {leaf.shape} is needed")
            return self.arrays[name]

        restored, prefix = jax.tree.map_with_path(saved, like), f"{at}." if at else ""
        if len(jax.tree.leaves(like)) != sum(f"{name}.".startswith(prefix) for name in self.arrays):
            raise InputError("it has more layers")
        return restored


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")


@dataclass(frozen=True, kw_only=True)
class Learner:
    """Subclass it as a frozen dataclass whose fields are settings, and write the first three methods."""

    discount: Share = 0.99
    batch_size: Positive[int] = 256

    actions: ClassVar[tuple[str, ...]] = ("continuous",)
    """The kinds of action that it takes: `continuous`, `discrete` or both."""
    builds_on: ClassVar[str | None] = None
    """The class of learner that must come before it, if it cannot start from nothing."""

    def init(self, key: Array, setup: Setup) -> Any:
        """A fresh state: any pytree of arrays."""
        raise NotImplementedError

    def update(self, state: Any, batch: Batch, key: Array) -> tuple[Any, Metrics]:
        """One update. The metrics are scalars, but for `priority`, which has a value for each transition."""
        raise NotImplementedError

    def actor(self, state: Any) -> Actor:
        """The policy, as data."""
        raise NotImplementedError

    @property
    def needs(self) -> Needs:
        return Needs()

    def behaviour(self, state: Any, key: Array) -> Actor:
        """The actor whose `sample` explores during the next block of an online stage."""
        return self.actor(state)

    def take_over(self, fresh: Any, earlier: Saved) -> Any:
        """The state to go on from, given that of an earlier learner of this class, or of `builds_on`."""
        return earlier.restore(fresh)
