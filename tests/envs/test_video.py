import os
import subprocess
import sys

import gymnasium
import imageio_ffmpeg
import numpy as np
import pytest

from offbeat.envs.make import make_env
from offbeat.envs.video import Recorder
from offbeat.errors import InputError


class Fading(gymnasium.Env):
    """Each frame is 20 levels redder than the one before."""

    observation_space = action_space = gymnasium.spaces.Discrete(1)
    render_mode = "rgb_array"

    def __init__(self):
        self.metadata = {"render_fps": 125}
        self.picture = np.zeros((21, 33, 3), np.uint8)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, 0.0, False, False, {}

    def render(self):
        self.picture[..., 0] += 20
        return self.picture


def frames_of(path):
    reader = imageio_ffmpeg.read_frames(str(path))
    width, height = next(reader)["size"]
    return np.array([np.frombuffer(frame, np.uint8).reshape(height, width, 3) for frame in reader], int)


@pytest.mark.parametrize("name", ["new folder/-a b.mp4", "a.GIF"])
def test_every_frame_of_every_episode_is_kept_in_order(tmp_path, name):
    with Recorder(Fading(), tmp_path / name) as env:
        for _ in range(2):
            env.reset()
            for _ in range(4):
                env.step(0)
    env.close()
    assert frames_of(tmp_path / name)[:, 5, 5, 0] == pytest.approx(range(20, 201, 20), abs=6)


def record_without_a_display(folder, names, **variables):
    script = """
import sys
from offbeat.envs.make import make_env
from offbeat.envs.video import Recorder, prepare_offscreen
prepare_offscreen()
for name in sys.argv[1:]:
    with Recorder(make_env(name, render_mode="rgb_array"), f"{name}.mp4") as env:
        env.reset(seed=0)
        env.step(env.action_space.sample())
"""
    inherited = {key: value for key, value in os.environ.items() if key not in ("DISPLAY", "MUJOCO_GL")}
    command = [sys.executable, "-c", script, *names]
    return subprocess.run(command, cwd=folder, env=inherited | variables, capture_output=True, text=True)


def test_real_simulators_draw_without_a_display(tmp_path):
    names = ["Pendulum-v1", "hopper", "maze-large"]
    done = record_without_a_display(tmp_path, names)
    assert done.returncode == 0, done.stderr
    for name in names:
        frames = frames_of(tmp_path / f"{name}.mp4")
        assert len(frames) == 2
        assert frames.std() > 10
    red, green, _ = np.moveaxis(frames_of(tmp_path / "maze-large.mp4")[0], -1, 0)
    assert (red - green > 120).any(), "the goal is in the picture"


def test_without_opengl_the_packages_are_named(tmp_path):
    done = record_without_a_display(tmp_path, ["hopper"], MUJOCO_GL="disable")
    assert "apt install libegl1" in done.stderr.splitlines()[-1]
    assert not list(tmp_path.iterdir())


def test_what_cannot_be_recorded_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"\.mp4 or \.gif"):
        Recorder(Fading(), tmp_path / "a.avi")
    with pytest.raises(InputError, match="render_mode='rgb_array'"):
        Recorder(make_env("CartPole-v1"), tmp_path / "a.mp4")
    (tmp_path / "folder.mp4").mkdir()
    with pytest.raises(InputError, match="choose another place"):
        Recorder(Fading(), tmp_path / "folder.mp4").reset()


@pytest.mark.parametrize(
    ("render", "message"),
    [
        (lambda: None, "must give uint8"),
        (lambda: np.zeros((21, 33, 3)), "gave float64"),
        (lambda: np.zeros((8, 8, 3), np.uint8), "changed size"),
        (lambda: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_a_bad_picture_is_named_and_earlier_frames_are_kept(tmp_path, render, message):
    with Recorder(Fading(), tmp_path / "a.mp4") as env:
        env.reset()
        env.unwrapped.render = render
        with pytest.raises(InputError, match=message):
            env.step(0)
    assert len(frames_of(tmp_path / "a.mp4")) == 1
