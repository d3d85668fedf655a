"""Minari datasets, read and written by Minari's own storage classes."""

import json
import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Dict, Discrete, MultiDiscrete, Tuple

from offbeat.data.dataset import Dataset
from offbeat.data.formats.arrays import HDF5_ERRORS
from offbeat.errors import InputError, require
from offbeat.spaces import Labels, Leaf, Observations, Spaces

METADATA = "metadata.json"
_OURS = "offbeat_spaces"
"""Minari has no space of labels: they are stored as their positions, and our spaces under this key."""


def read_minari(source: Any) -> Dataset:
    """`source` is the folder that holds the metadata, or a `MinariDataset`."""
    try:
        if isinstance(source, Path):
            storage = _storage(source)
            return _read(storage, list(range(storage.total_episodes)))
        return _read(source.storage, list(source.episode_indices))
    except InputError:
        raise
    except (*HDF5_ERRORS, ImportError, AssertionError) as error:
        raise InputError(f"Cannot read {source} as a Minari dataset ({error}).") from error


def _storage(folder: Path) -> Any:
    storage = require("minari.dataset.minari_storage", "datasets", "Reading a Minari dataset").MinariStorage
    if not {"observation_space", "action_space"} <= storage.read_raw_metadata(folder).keys():
        # Minari would build the environment that the file names, which runs code.
        raise InputError(
            f"{folder} does not state its spaces: if you trust it, pass what minari.load_dataset returns."
        )
    return storage.read(folder)


def _read(storage: Any, chosen: list[int]) -> Dataset:
    source = str(Path(storage.data_path).parent)
    stored = Observations(storage.observation_space)
    ours = storage.metadata.get(_OURS)
    spaces = Spaces.from_json(json.loads(ours)) if ours else Spaces(stored.space, storage.action_space)
    observations, actions, rewards, ends, notes = [], [], [], [], []
    for episode, facts in zip(
        storage.get_episodes(chosen), storage.get_episode_metadata(chosen), strict=True
    ):
        try:
            arrays = stored.split(episode["observations"], batched=True)
            taken = _from_stored(spaces.action.leaf, np.asarray(episode["actions"]))
            actions.append(spaces.action.leaf.check(taken, batched=True))
            rewards.append(np.ravel(episode["rewards"]))
            if not np.isfinite(rewards[-1]).all():
                raise InputError("a reward is NaN or infinity")
            if not 0 < len(rewards[-1]) == len(taken) == len(arrays[0]) - 1:
                raise InputError("it does not have one more observation than it has actions and rewards")
        except InputError as error:
            raise InputError(f"{source}, episode {episode['id']}: {error}.") from error
        if np.any(episode["terminations"][:-1]):
            warnings.warn(
                f"In {source}, terminations before an episode's last step are ignored.", stacklevel=1
            )
        arrays = list(map(_from_stored, spaces.observation.leaves, arrays, strict=True))
        observations.append([array[:, -1] for array in arrays] if spaces.frames > 1 else arrays)
        ends.append((episode["terminations"][-1], facts.get("unseen", False), facts.get("cut", False)))
        notes.append({"source": source, "name": str(episode["id"])})
    if not notes:
        raise InputError(f"{source} holds no episodes.")
    columns = [
        np.concatenate(parts).astype(leaf.dtype, copy=False)
        for leaf, parts in zip(spaces.observation.leaves, zip(*observations, strict=True), strict=True)
    ]
    lengths, (terminated, unseen, cut) = np.array(list(map(len, rewards))), np.array(ends, bool).T
    steps = np.concatenate(actions), np.concatenate(rewards)
    return Dataset.from_arrays(spaces, columns, *steps, lengths, terminated, unseen, notes, cut)


def write_minari(data: Dataset, folder: Path) -> None:
    minari = require("minari", "datasets", "Writing a Minari dataset")
    from minari.data_collector import EpisodeBuffer
    from minari.dataset.minari_storage import MinariStorage

    spaces, observation = data.spaces, data.spaces.observation
    folder.mkdir(parents=True, exist_ok=True)
    storage = MinariStorage.new(
        folder / "data", _stored(observation.space), _stored(spaces.action.space), jpeg_encoding=False
    )

    def buffer(episode: Any) -> Any:
        arrays = map(
            _to_stored, observation.leaves, observation.split(episode.observations, batched=True), strict=True
        )
        last = np.arange(len(episode)) == len(episode) - 1
        return EpisodeBuffer(
            observations=observation.join(list(arrays)),
            actions=_to_stored(spaces.action.leaf, episode.actions),
            rewards=episode.rewards,
            terminations=last & episode.terminated,
            truncations=last & episode.truncated,
            infos={},
        )

    storage.update_episodes(map(buffer, data.episodes))
    storage.update_episode_metadata(
        {"unseen": lacks, "cut": not whole} for lacks, whole in zip(data.unseen, data.complete, strict=True)
    )
    name = re.sub(r"[^-\w]", "-", folder.name)
    storage.update_metadata(
        {
            "dataset_id": name if re.search(r"-v\d+$", name) else f"{name}-v0",
            "minari_version": minari.__version__,
            _OURS: json.dumps(spaces.to_json()),
        }
    )


def _stored(space: Any) -> Any:
    if isinstance(space, Dict):
        if odd := [key for key in space if not isinstance(key, str) or "/" in key or key in ("", ".")]:
            raise InputError(f"Minari cannot store the name {odd[0]!r}: rename it to a word without a slash.")
        return Dict({key: _stored(part) for key, part in space.items()})
    if isinstance(space, Tuple):
        return Tuple(map(_stored, space))
    if isinstance(space, Labels):
        return (
            MultiDiscrete(np.full(space.shape, len(space.labels)))
            if space.shape
            else Discrete(len(space.labels))
        )
    return space


def _to_stored(leaf: Leaf, values: np.ndarray) -> np.ndarray:
    return leaf.space.labels.searchsorted(values) if isinstance(leaf.space, Labels) else values


def _from_stored(leaf: Leaf, values: np.ndarray) -> np.ndarray:
    return leaf.space.labels[values] if isinstance(leaf.space, Labels) else values
