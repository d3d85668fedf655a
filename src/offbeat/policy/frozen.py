"""A trained policy, and its file. It is data and NumPy alone: loading one runs nothing that it names."""

from dataclasses import dataclass, fields
from os import PathLike
from pathlib import Path
from typing import Any, get_args

import numpy as np

from offbeat.errors import InputError
from offbeat.folder import DamagedFileError, read_arrays, write_arrays
from offbeat.policy.actors import Actor
from offbeat.policy.layers import Layer
from offbeat.spaces import Spaces

PARTS: dict[str, type] = {part.__name__: part for part in (*get_args(Layer), *get_args(Actor))}


@dataclass(frozen=True, eq=False)
class Policy:
    """Maps an observation, or a batch of them, to an action in the environment's own space."""

    spaces: Spaces
    actor: Actor
    guarded: bool = False
    """Whether it was trained behind a guard, and so may propose what the guard forbade."""

    def __call__(self, observation: Any) -> Any:
        observations = self.spaces.observation
        try:
            arrays = observations.split(observation, batched=True)
        except InputError as error:
            raise InputError(f"The policy cannot act: {error}.") from None
        action = self.actor.act(observations.encode(arrays))
        if np.isnan(action).any():
            raise InputError("The policy cannot act: the observation is too large, and gives a NaN action.")
        return self.spaces.action.decode(action)

    def __repr__(self) -> str:
        return f"Policy({self.spaces.observation.features} features -> {self.spaces.action.space})"

    def save(self, path: str | Path) -> None:
        arrays: dict[str, np.ndarray] = {}
        actor = _pack(self.actor, "actor", arrays)
        header = {"spaces": self.spaces.to_json(), "actor": actor, "guarded": self.guarded}
        write_arrays(Path(path), header, arrays)

    def export(self, path: str | Path) -> None:
        """Write an ONNX model: raw observations in, actions in the user's units out, any batch size."""
        if Path(path).suffix.lower() != ".onnx":
            raise InputError(f"A policy exports to ONNX, so the name must end in .onnx, and {path} does not.")
        from offbeat.policy.onnx import export  # onnx is optional

        export(self.spaces, self.actor, self.guarded, Path(path))


def load_policy(path: str | PathLike[str]) -> Policy:
    """Open a policy file, or the policy of a run's or an improve folder."""
    file = Path(path) / "policy" if Path(path).is_dir() else Path(path)
    if not file.is_file() and (Path(path) / "rounds").is_dir():
        raise InputError(
            f"No policy of {path} is in service, as none has been judged better: "
            f"to open a round's policy all the same, name the round, as in {Path(path) / 'rounds' / '1'}."
        )
    if not file.is_file():
        raise InputError(
            f"There is no policy at {Path(path)}: give a policy file, or a run that has trained."
        )
    header, arrays = read_arrays(file)
    try:
        return Policy(Spaces.from_json(header["spaces"]), _unpack(header["actor"], arrays), header["guarded"])
    except (KeyError, TypeError, ValueError) as error:
        raise DamagedFileError(file, f"it holds no policy: {error!r}") from error


def _pack(part: Any, name: str, arrays: dict[str, np.ndarray]) -> Any:
    """JSON for a part, in which a string names one of `arrays`."""
    if isinstance(part, tuple):
        return [_pack(item, f"{name}.{index}", arrays) for index, item in enumerate(part)]
    if type(part) in PARTS.values():
        packed = {f.name: _pack(getattr(part, f.name), f"{name}.{f.name}", arrays) for f in fields(part)}
        return {"type": type(part).__name__, **packed}
    if part is None or isinstance(part, int | float):
        return part
    arrays[name] = np.asarray(part)
    return name


def _unpack(packed: Any, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(packed, list):
        return tuple(_unpack(item, arrays) for item in packed)
    if isinstance(packed, dict):
        values = {key: _unpack(value, arrays) for key, value in packed.items() if key != "type"}
        return PARTS[packed["type"]](**values)
    return arrays[packed] if isinstance(packed, str) else packed
