"""Records an environment's episodes as a video, without a display."""

import ctypes.util
import os
import sys
from collections.abc import Generator
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from offbeat.envs.wrappers import Reset, Step
from offbeat.errors import InputError, require

_FORMATS: dict[str, dict[str, Any]] = {
    # H.264 needs an even width and height.
    ".mp4": {"codec": "libx264", "output_params": ["-vf", "pad=ceil(iw/2)*2:ceil(ih/2)*2"]},
    # A palette for each frame, as one for the whole video would hold every frame in memory.
    ".gif": {
        "codec": "gif",
        "pix_fmt_out": "pal8",
        "output_params": ["-vf", "split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1"],
    },
}
_FASTEST_GIF = 50  # frames a second: a GIF counts time in hundredths, and viewers ignore a delay of one
_NEEDS_GL = "MuJoCo needs OpenGL through EGL (on Debian: apt install libegl1 libgl1 libgl1-mesa-dri)"


def prepare_offscreen() -> None:
    """Let MuJoCo and pygame draw without a display. Call it before making the environment.

    Variables that the user has set are kept.
    """
    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    if sys.platform == "linux":
        # Asked for an EGL that is not installed, MuJoCo fails at import, where no advice can be given.
        os.environ.setdefault("MUJOCO_GL", "egl" if ctypes.util.find_library("EGL") else "disable")


class Recorder(gymnasium.Wrapper):
    """Streams a frame for every reset and step into one MP4 or GIF file, which `close` finishes."""

    def __init__(self, env: gymnasium.Env, path: str | os.PathLike[str]) -> None:
        super().__init__(env)
        self.path = Path(path)
        if self.path.suffix.lower() not in _FORMATS:
            raise InputError(f"Cannot write a video to {path}: end its name with .mp4 or .gif.")
        if env.render_mode != "rgb_array":
            raise InputError(f"Cannot record {path}: the environment needs render_mode='rgb_array'.")
        if _is_mujoco(env) and os.environ.get("MUJOCO_GL") == "disable":
            raise InputError(f"Cannot record {path}: {_NEEDS_GL}.")
        self._ffmpeg = require("imageio_ffmpeg", "video", "Recording a video")
        self._writer: Generator[None, np.ndarray | None] | None = None
        self._shape: tuple[int, ...] = ()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Reset:
        result = self.env.reset(seed=seed, options=options)
        self._record()
        return result

    def step(self, action: Any) -> Step:
        result = self.env.step(action)
        self._record()
        return result

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()
        super().close()

    def _record(self) -> None:
        frame = self._draw()
        if self._writer is None:
            self._shape, self._writer = frame.shape, self._start(frame)
        if frame.shape != self._shape:
            raise InputError(
                f"Cannot record {self.path}: render() changed size from {self._shape} to {frame.shape}; "
                "keep it the same."
            )
        self._writer.send(frame)

    def _draw(self) -> np.ndarray:
        try:
            frame = np.array(self.env.render(), order="C")
        except Exception as error:
            if isinstance(error, gymnasium.error.DependencyNotInstalled):
                require("pygame", "video", "Recording this environment")
            advice = _NEEDS_GL if _is_mujoco(self.env) else "check its render()"
            raise InputError(
                f"Cannot record {self.path}, as the environment failed to draw "
                f"({type(error).__name__}: {' '.join(str(error).split())}): {advice}."
            ) from error
        if frame.dtype != np.uint8 or frame.ndim != 3 or frame.shape[2] != 3:
            raise InputError(
                f"Cannot record {self.path}: render() gave {frame.dtype} of shape {frame.shape}, "
                "and must give uint8 of shape (height, width, 3)."
            )
        return frame

    def _start(self, frame: np.ndarray) -> Generator[None, np.ndarray | None]:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.write_bytes(b"")  # FFmpeg's own failure to open it would go unreported
        except OSError as error:
            raise InputError(f"Cannot write {self.path} ({error.strerror}): choose another place.") from error
        suffix = self.path.suffix.lower()
        rate = self.env.metadata.get("render_fps") or 30
        writer = self._ffmpeg.write_frames(
            str(self.path.resolve()),  # absolute, so that FFmpeg cannot take it for an option or a URL
            size=(frame.shape[1], frame.shape[0]),
            fps=min(rate, _FASTEST_GIF) if suffix == ".gif" else rate,
            macro_block_size=1,
            ffmpeg_log_level="error",
            **_FORMATS[suffix],
        )
        writer.send(None)
        return writer


def _is_mujoco(env: gymnasium.Env) -> bool:
    return type(getattr(env.unwrapped, "model", None)).__name__ == "MjModel"
