"""Atari with the standard preprocessing, and MinAtar."""

import importlib
import warnings
from typing import Any

import gymnasium
import numpy as np

from offbeat.envs.wrappers import Reset
from offbeat.errors import InputError, require

ATARI_HORIZON = 27_000
"""Agent steps: 30 minutes of play."""

MINATAR_HORIZON = 5_000
"""MinAtar has no limit of its own. This is twice the length of Freeway, its one timed game."""


def register_atari(name: str) -> None:
    ale = require("ale_py", "atari", name)
    ale.ALEInterface.setLoggerMode(ale.LoggerMode.Error)  # or each emulator prints a banner


def make_atari(
    name: str, max_episode_steps: int = ATARI_HORIZON, frameskip: int = 4, **arguments: Any
) -> gymnasium.Env:
    """Dopamine's convention: sticky actions, whole games, no no-op starts, four grey 84x84 frames."""
    require("cv2", "atari", name)
    if "obs_type" in arguments:
        raise InputError(f"{name} gives four grey frames: for another obs_type, write a factory of your own.")
    # The preprocessing reads the screen itself; grey is the cheapest picture to have made and dropped.
    arguments = {"obs_type": "grayscale", "max_num_frames_per_episode": None, **arguments}
    env = gymnasium.make(name, frameskip=1, **arguments)
    env = gymnasium.wrappers.AtariPreprocessing(env, noop_max=0, frame_skip=frameskip)
    env = gymnasium.wrappers.TimeLimit(env, max_episode_steps)
    return gymnasium.wrappers.FrameStackObservation(env, 4, padding_type="reset")


def register_minatar(name: str) -> None:
    require("minatar", "minatar", name)
    if "MinAtar/Breakout-v0" not in gymnasium.registry:
        importlib.import_module("minatar.gym").register_envs()


def make_minatar(name: str, max_episode_steps: int = MINATAR_HORIZON, **arguments: Any) -> gymnasium.Env:
    # Gymnasium's checker would warn of the faults that the wrapper mends.
    arguments.setdefault("disable_env_checker", True)
    with warnings.catch_warnings():
        # Its -v0 is not older than its -v1: it has all six actions, as in the published results.
        warnings.filterwarnings("ignore", ".*is out of date")
        return MinAtar(gymnasium.make(name, max_episode_steps=max_episode_steps, **arguments))


class MinAtar(gymnasium.Wrapper):
    """Makes MinAtar keep Gymnasium's contract: a seed decides the episode, and pictures are bytes."""

    PIXELS_PER_CELL = 32

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Reset:
        # A sticky first action would otherwise repeat the last action of the episode before.
        self.env.get_wrapper_attr("game").last_action = 0
        # Its generator takes 32 bits.
        return self.env.reset(seed=None if seed is None else seed % 2**32, options=options)

    def render(self) -> Any:
        picture: Any = self.env.render()
        if self.render_mode != "rgb_array":
            return picture
        cells = np.round(picture * 255).astype(np.uint8)
        return cells.repeat(self.PIXELS_PER_CELL, axis=0).repeat(self.PIXELS_PER_CELL, axis=1)
