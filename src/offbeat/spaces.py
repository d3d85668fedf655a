"""The user's spaces, to the flat arrays that networks work on and back."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Space, Tuple

from offbeat.errors import InputError

MOST_ACTIONS = 4096
"""The most combinations that a discrete action space may have: a network scores every one."""

UNBOUNDED = 1e30
"""Some environments write the largest float where they mean infinity."""


class Labels(Space[Any]):
    """One of a fixed set of words or numbers, such as `("heat", "off")` or `(0, 2, 3)`, for each element."""

    def __init__(self, labels: Sequence[Any] | np.ndarray, shape: Sequence[int] = ()) -> None:
        self.labels = np.unique(np.asarray(labels))
        super().__init__(tuple(shape), self.labels.dtype)

    def contains(self, x: Any) -> bool:
        return np.shape(x) == self.shape and all(one in self.labels.tolist() for one in np.ravel(x).tolist())

    def sample(self, mask: Any = None, probability: Any = None) -> Any:
        return self.np_random.choice(self.labels, self.shape or None)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Labels):
            return False
        return self.shape == other.shape and self.labels.tolist() == other.labels.tolist()

    def __repr__(self) -> str:
        return f"Labels({self.labels.tolist()}{f', {self.shape}' if self.shape else ''})"


@dataclass(frozen=True, eq=False)
class Leaf:
    """One array of an observation or an action."""

    name: str
    path: tuple[str | int, ...]
    space: Any

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.space.shape)

    @cached_property
    def dtype(self) -> np.dtype:
        return self.space.dtype

    @cached_property
    def choices(self) -> list[np.ndarray] | None:
        """The sorted values that each element can take, or None for a Box."""
        space = self.space
        if isinstance(space, Box):
            return None
        if isinstance(space, Labels):
            return [space.labels] * math.prod(self.shape)
        if isinstance(space, MultiBinary):
            return [np.arange(2)] * math.prod(self.shape)
        counts = space.n if isinstance(space, Discrete) else space.nvec
        starts = np.ravel(space.start).tolist()
        return [start + np.arange(count) for start, count in zip(starts, np.ravel(counts), strict=True)]

    @cached_property
    def is_image(self) -> bool:
        """Whether this is a picture: bytes or flags, with at least two sides of 8 or more."""
        pixels = isinstance(self.space, Box) and self.dtype in (np.uint8, np.bool_)
        return pixels and len(self.shape) in (2, 3, 4) and sorted(self.shape)[-2] >= 8

    @cached_property
    def one_hot(self) -> bool:
        return not isinstance(self.space, Box | MultiBinary)

    @cached_property
    def features(self) -> int:
        return sum(map(len, self.choices or ())) if self.one_hot else math.prod(self.shape)

    @property
    def example(self) -> np.ndarray:
        """Some value that `check` accepts."""
        values = [0] if self.choices is None else [choices[0] for choices in self.choices]
        return np.resize(np.array(values, self.dtype), self.shape)

    def part(self, value: Any, batched: bool = False) -> Any:
        """What lies at this leaf's place in a nested value."""
        try:
            for key in self.path:
                value = value[key]
        except KeyError, IndexError, TypeError:
            hint = ", as a batch is one dict of arrays" if batched and isinstance(value, list) else ""
            raise InputError(f"{self.name} is missing{hint}") from None
        return value

    def check(self, value: Any, batched: bool = False) -> np.ndarray:
        """`value` as an array, with a batch's leading axes if allowed; an error if it cannot be one."""
        try:
            array = np.asarray(value)
            leading = array.ndim - len(self.shape) if batched else 0
            if leading < 0 or array.shape[leading:] != self.shape:
                raise InputError(f"{self.name} has shape {array.shape}, not {self.shape}")
            if self.choices is not None:
                self.indices(array)
            elif not np.isfinite(array).all():
                raise InputError(f"{self.name} holds NaN or infinity")
            elif array.dtype.kind == "f" and np.dtype(self.dtype).kind in "iu" and (array % 1).any():
                raise InputError(f"{self.name} holds fractions, and {self.space} only whole numbers")
        except InputError:
            raise
        except TypeError, ValueError:
            raise InputError(f"{self.name} is {value!r:.60}, which is not in {self.space}") from None
        return array

    @cached_property
    def _runs(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """All choices, sorted. Each element's are a run of them: its start, length and first feature."""
        assert self.choices is not None
        every, counts = np.unique(np.concatenate(self.choices)), np.array(list(map(len, self.choices)))
        return every, every.searchsorted([one[0] for one in self.choices]), counts, counts.cumsum() - counts

    def indices(self, values: np.ndarray) -> np.ndarray:
        """`[..., elements]`: the position of each value of a discrete leaf among its element's choices."""
        every, starts, counts, _ = self._runs
        flat = values.reshape(*values.shape[: values.ndim - len(self.shape)], len(counts))
        index = np.minimum(np.maximum(every.searchsorted(flat) - starts, 0), counts - 1)
        if (wrong := every[starts + index] != flat).any():
            raise InputError(f"{self.name} is {flat[wrong][0].item()!r}, which is not in {self.space}")
        return index

    def encode(self, values: np.ndarray, dtype: type) -> np.ndarray:
        if self.one_hot and self.choices:
            *_, counts, first = self._runs
            hot = np.repeat(self.indices(values) + first, counts, axis=-1) == np.arange(self.features)
            return hot.astype(dtype)
        flat = values.reshape(*values.shape[: values.ndim - len(self.shape)], self.features)
        return flat.astype(dtype, copy=False)

    def matches(self, other: Leaf) -> bool:
        """Whether a network reads both the same way. A Box's bounds play no part in that."""
        if isinstance(self.space, Box) and isinstance(other.space, Box):
            return (self.path, self.shape, self.is_image) == (other.path, other.shape, other.is_image)
        return self.path == other.path and self.space == other.space


class Observations:
    """Any nesting of spaces as one vector: the images first, then the other leaves, keys in sorted order."""

    def __init__(self, space: Space[Any]) -> None:
        self.space = space
        self.leaves = sorted(_leaves(space, ()), key=lambda leaf: not leaf.is_image)
        self.features = sum(leaf.features for leaf in self.leaves)
        self.images = tuple(leaf for leaf in self.leaves if leaf.is_image)
        self.dtype: type = np.uint8 if len(self.images) == len(self.leaves) else np.float32
        if not self.features:
            raise InputError(f"The observation space {space} is empty: a policy needs something to see.")

    def split(self, observation: Any, batched: bool = False) -> list[np.ndarray]:
        """The checked arrays of an observation, one for each leaf."""
        return [leaf.check(leaf.part(observation, batched), batched) for leaf in self.leaves]

    def join(self, arrays: Sequence[np.ndarray]) -> Any:
        """The reverse of `split`: the arrays in the user's own nesting."""
        by_path = {leaf.path: array for leaf, array in zip(self.leaves, arrays, strict=True)}

        def nest(space: Space[Any], path: tuple[str | int, ...]) -> Any:
            if isinstance(space, Dict):
                return {key: nest(part, (*path, key)) for key, part in space.items()}
            if isinstance(space, Tuple):
                return tuple(nest(part, (*path, index)) for index, part in enumerate(space))
            return by_path[path]

        return nest(self.space, ())

    def encode(self, arrays: Sequence[np.ndarray]) -> np.ndarray:
        """`[..., features]`. Pixels keep their values, and stay bytes when there is nothing else."""
        parts = [leaf.encode(array, self.dtype) for leaf, array in zip(self.leaves, arrays, strict=True)]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)


class ContinuousActions:
    """A Box as a vector in [-1, 1]."""

    kind = "continuous"

    def __init__(self, space: Box) -> None:
        self.space = space
        self.leaf = Leaf("the action", (), space)
        self.size = math.prod(space.shape)
        self.low, self.high = (np.ravel(bound).astype(np.float64) for bound in (space.low, space.high))
        if not self.size or max(np.abs(self.low).max(), np.abs(self.high).max()) >= UNBOUNDED:
            raise InputError(
                f"The action space {space} is unbounded or empty: give its Box finite bounds, low and high."
            )
        self.centre, self.radius = (self.high + self.low) / 2, (self.high - self.low) / 2
        self.scale = np.divide(1, self.radius, out=np.zeros(self.size), where=self.radius > 0)

    def encode(self, actions: np.ndarray) -> np.ndarray:
        flat = self.leaf.encode(actions, np.float64)
        return ((flat - self.centre) * self.scale).astype(np.float32)

    def decode(self, encoded: Any) -> np.ndarray:
        return self._inside(self.centre + self.radius * encoded)

    def conform(self, action: Any) -> np.ndarray:
        """What a user's function returned, as the nearest member of the space."""
        shaped = np.reshape(action, self.leaf.shape) if np.size(action) == self.size == 1 else action
        return self._inside(self.leaf.check(shaped).ravel())

    def random(self, rng: np.random.Generator) -> np.ndarray:
        return rng.uniform(-1, 1, self.size)

    def _inside(self, flat: np.ndarray) -> np.ndarray:
        flat = np.minimum(np.maximum(flat, self.low), self.high)
        if self.leaf.dtype.kind != "f":
            flat = flat.round()
        return flat.astype(self.leaf.dtype).reshape(flat.shape[:-1] + self.leaf.shape)


class DiscreteActions:
    """Discrete, MultiDiscrete, MultiBinary or Labels as one index."""

    kind = "discrete"

    def __init__(self, space: Space[Any]) -> None:
        self.space = space
        self.leaf = Leaf("the action", (), space)
        choices = self.leaf.choices or []
        self.counts = tuple(map(len, choices))
        self.size = math.prod(self.counts)
        if self.size > MOST_ACTIONS:
            raise InputError(
                f"The action space {space} has {self.size:,} combinations, and the most is {MOST_ACTIONS:,}: "
                "drop some, or use a Box."
            )
        grid = np.stack(np.meshgrid(*choices, indexing="ij"), axis=-1)
        self.table = grid.reshape(self.size, *self.leaf.shape).astype(self.leaf.dtype)
        """Every action, by index."""

    def encode(self, actions: np.ndarray) -> np.ndarray:
        indices = tuple(np.moveaxis(self.leaf.indices(actions), -1, 0))
        return np.asarray(np.ravel_multi_index(indices, self.counts), np.int32)

    def decode(self, encoded: Any) -> Any:
        return self.table.take(encoded, axis=0)

    def conform(self, action: Any) -> Any:
        """What a user's function returned, as a member of the space."""
        return self.decode(self.encode(self.leaf.check(action)))

    def random(self, rng: np.random.Generator) -> np.ndarray:
        return np.asarray(rng.integers(self.size))


class Spaces:
    """What an environment shows and takes.

    With `frames` above 1, each observation leaf is that many latest frames along its first axis, the
    episode's first frame standing in for earlier ones, so that a store needs to keep only the newest.
    """

    def __init__(self, observation: Space[Any], action: Space[Any], frames: int = 1) -> None:
        if not isinstance(action, Box | Discrete | MultiDiscrete | MultiBinary | Labels):
            raise InputError(
                f"The action space {action} is not supported: "
                "use one Box, Discrete, MultiDiscrete or MultiBinary."
            )
        self.observation = Observations(observation)
        self.action = ContinuousActions(action) if isinstance(action, Box) else DiscreteActions(action)
        self.frames = frames

    def check_fits(self, other: Spaces, ours: str, theirs: str, narrower: bool = False) -> None:
        """Refuse to use something made for these spaces with `other`; the two words name them.

        `narrower` lets continuous actions span only part of the other's range, as those of a log do.
        """
        mine, others = self.observation.leaves, other.observation.leaves
        if len(mine) != len(others) or not all(map(Leaf.matches, mine, others, strict=True)):
            kind, wanted, found = "observations", self.observation.space, other.observation.space
        elif not _same_actions(self.action, other.action, narrower):
            kind, wanted, found = "actions", self.action.space, other.action.space
        else:
            return
        raise InputError(
            f"{ours} does not fit {theirs}: its {kind} are {one_line(wanted)}, "
            f"and {theirs} has {one_line(found)}."
        )

    def to_json(self) -> dict[str, Any]:
        observation, action = _describe(self.observation.space), _describe(self.action.space)
        return {"observation": observation, "action": action, "frames": self.frames}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Spaces:
        return cls(_build(saved["observation"]), _build(saved["action"]), saved["frames"])


def one_line(space: Space[Any]) -> str:
    return " ".join(str(space).split())


def _same_actions(
    one: ContinuousActions | DiscreteActions, other: ContinuousActions | DiscreteActions, narrower: bool
) -> bool:
    if isinstance(one, ContinuousActions) and isinstance(other, ContinuousActions):
        if one.leaf.shape != other.leaf.shape:
            return False
        bounds, others = np.array([one.low, one.high]), (other.low, other.high)
        return np.allclose(bounds, bounds.clip(*others) if narrower else others, rtol=1e-6, atol=0)
    if isinstance(one, DiscreteActions) and isinstance(other, DiscreteActions):
        return one.table.tolist() == other.table.tolist()
    return False


def _leaves(space: Space[Any], path: tuple[str | int, ...]) -> Iterator[Leaf]:
    name = "the observation" + "".join(f"[{key!r}]" for key in path)
    if isinstance(space, Dict):
        for key in sorted(space.keys(), key=str):
            yield from _leaves(space[key], (*path, key))
    elif isinstance(space, Tuple):
        for index, part in enumerate(space):
            yield from _leaves(part, (*path, index))
    elif isinstance(space, Box | Discrete | MultiDiscrete | MultiBinary | Labels):
        yield Leaf(name, path, space)
    else:
        raise InputError(
            f"The space of {name} is {space}, which is not supported: "
            "use Box, Discrete, MultiDiscrete or MultiBinary, nested in Dict or Tuple."
        )


def _describe(space: Any) -> dict[str, Any]:
    if isinstance(space, Dict):
        return {"type": "Dict", "parts": [[key, _describe(part)] for key, part in space.items()]}
    if isinstance(space, Tuple):
        return {"type": "Tuple", "parts": [_describe(part) for part in space]}
    if isinstance(space, Labels):
        shape = {"shape": list(space.shape)} if space.shape else {}
        return {"type": "Labels", "labels": space.labels.tolist(), **shape}
    if isinstance(space, MultiBinary):
        return {"type": "MultiBinary", "n": np.asarray(space.n).tolist()}
    if isinstance(space, Box):
        low, high = _bound(space.low), _bound(space.high)
        return {
            "type": "Box",
            "low": low,
            "high": high,
            "shape": list(space.shape),
            "dtype": space.dtype.name,
        }
    kind, counts = ("Discrete", space.n) if isinstance(space, Discrete) else ("MultiDiscrete", space.nvec)
    return {"type": kind, "n": counts.tolist(), "start": space.start.tolist(), "dtype": space.dtype.name}


def _bound(bound: np.ndarray) -> list[Any]:
    """A flat list, of one value if all are equal. JSON has no infinity, so that is text."""
    flat = bound.ravel()
    values = flat[:1] if (flat == flat[:1]).all() else flat
    return [value if math.isfinite(value) else str(value) for value in values.tolist()]


def _build(saved: dict[str, Any]) -> Space[Any]:
    match saved["type"]:
        case "Dict":
            return Dict([(key, _build(part)) for key, part in saved["parts"]])
        case "Tuple":
            return Tuple([_build(part) for part in saved["parts"]])
        case "Labels":
            return Labels(saved["labels"], saved.get("shape", ()))
        case "MultiBinary":
            return MultiBinary(saved["n"])
        case "Discrete":
            return Discrete(saved["n"], start=saved["start"], dtype=saved["dtype"])
        case "MultiDiscrete":
            return MultiDiscrete(saved["n"], start=saved["start"], dtype=saved["dtype"])
    shape, dtype = tuple(saved["shape"]), np.dtype(saved["dtype"])
    low, high = (np.resize(np.array(saved[side], dtype), shape) for side in ("low", "high"))
    return Box(low, high, shape, dtype.type)
