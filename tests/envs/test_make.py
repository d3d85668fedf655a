import copy
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.classic_control import CartPoleEnv
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.wrappers import FrameStackObservation, TimeLimit

from offbeat.envs.make import horizon_of, make_env
from offbeat.errors import InputError

RIG = """
import gymnasium

def make(steps=5):
    return gymnasium.make("CartPole-v1", max_episode_steps=steps)

def nothing():
    pass

def broken():
    raise OSError("port closed")

SIZE = 3
"""
MINATAR = [f"MinAtar/{game}-v1" for game in ("Asterix", "Breakout", "Freeway", "Seaquest", "SpaceInvaders")]


@pytest.fixture
def rig(tmp_path):
    (tmp_path / "rig.py").write_text(RIG)
    return tmp_path / "rig.py"


def play(env, seed, steps):
    env.action_space.seed(seed)
    record = [copy.deepcopy(env.reset(seed=seed)[0])]
    for _ in range(steps):
        observation, reward, terminated, truncated, _ = env.step(env.action_space.sample())
        record.append((copy.deepcopy(observation), float(reward), bool(terminated), bool(truncated)))
        if terminated or truncated:
            break
    return record


@pytest.mark.parametrize(
    "name",
    ["hopper", "ant-ras20", "pen", "hammer", "door", "maze-umaze", "kitchen-new", "ALE/Breakout-v5"],
)
def test_a_seed_decides_the_episode_whatever_came_before(name):
    env = make_env(name)
    first = play(env, 2**40, 50)
    assert not data_equivalence(first, play(env, 1, 33), exact=True)
    assert data_equivalence(first, play(env, 2**40, 50), exact=True)


@pytest.mark.parametrize("name", MINATAR)
def test_minatar_forgets_the_episode_before(name):
    env = make_env(name, sticky_action_prob=0.5)
    seeds = range(2**40, 2**40 + 12)
    forward = [play(env, seed, 60) for seed in seeds]
    backward = [play(env, seed, 60) for seed in reversed(seeds)]
    assert data_equivalence(forward, backward[::-1], exact=True)


def test_minatar_has_a_limit_and_draws_bytes():
    env = make_env("MinAtar/Freeway-v1", render_mode="rgb_array")
    assert horizon_of(env) == 5000
    assert play(env, 0, 5000)[-1][2:] == (True, False)
    assert (env.render().shape, env.render().dtype) == ((320, 320, 3), np.uint8)


def test_minatar_with_all_its_actions_is_not_called_out_of_date(recwarn):
    assert make_env("MinAtar/Breakout-v0").action_space.n == 6
    assert not [warning for warning in recwarn if "out of date" in str(warning.message)]


def test_atari_is_preprocessed_as_in_dopamine():
    env = make_env("ALE/SpaceInvaders-v5")
    assert isinstance(env, FrameStackObservation)
    assert env.observation_space == gymnasium.spaces.Box(0, 255, (4, 84, 84), np.uint8)
    assert horizon_of(env) == env.spec.max_episode_steps == 27_000
    ale = env.unwrapped.ale
    assert ale.getFloat("repeat_action_probability") == 0.25
    start, *steps = play(env, 0, 150)
    assert (start == start[0]).all()
    assert ale.getEpisodeFrameNumber() == 4 * len(steps)
    assert max(reward for _, reward, *_ in steps) > 1


def test_an_atari_limit_counts_agent_steps():
    _, *steps = play(make_env("ale_py:ALE/Pong-v5", max_episode_steps=7), 0, 50)
    assert len(steps) == 7
    assert steps[-1][0].shape == (4, 84, 84)


@pytest.mark.parametrize(
    ("name", "horizon"),
    [("CartPole-v1", 500), ("CartPole", 500), ("gymnasium.envs:Pendulum-v1", 200), ("FetchReach-v4", 50)],
)
def test_gymnasium_ids(name, horizon):
    assert horizon_of(make_env(name)) == horizon


def test_a_module_registers_its_own_ids(tmp_path, monkeypatch):
    entry = "gymnasium.envs.classic_control:CartPoleEnv"
    (tmp_path / "own_ids.py").write_text(f"import gymnasium\ngymnasium.register('Own-v0', {entry!r})")
    monkeypatch.syspath_prepend(tmp_path)
    assert make_env("own_ids:Own-v0").spec.id == "Own-v0"
    del gymnasium.registry["Own-v0"]


def test_factories_take_arguments_and_accumulate(rig):
    _, *steps = play(make_env(f"{rig}:make", steps=7, accumulate=3), 0, 50)
    assert [reward for _, reward, *_ in steps] == [0, 0, 3, 0, 0, 3, 1]
    assert isinstance(make_env("gymnasium.envs.classic_control:CartPoleEnv"), CartPoleEnv)


def test_arguments_replace_a_tasks_own():
    env = make_env("hopper-ras30", accumulate=2, max_episode_steps=5)
    assert [reward != 0 for _, reward, *_ in play(env, 0, 50)[1:]] == [False, True, False, True, True]


def test_the_horizon_is_the_smallest_limit():
    assert horizon_of(CartPoleEnv()) is None
    assert horizon_of(TimeLimit(CartPoleEnv(), 9)) == 9
    assert horizon_of(TimeLimit(gymnasium.make("CartPole-v1"), 9000)) == 500
    assert horizon_of(TimeLimit(gymnasium.make("CartPole-v1"), 9)) == 9
    assert horizon_of(gymnasium.make("CartPole-v1", max_episode_steps=9000)) == 9000
    declared = CartPoleEnv()
    declared.spec = gymnasium.spec("CartPole-v1")
    assert horizon_of(declared) == 500


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("hoper", {}, "did you mean 'hopper'"),
        ("CartPole-v9", {}, "did you mean 'CartPole-v1'"),
        ("ALE/Brekout-v5", {}, "did you mean 'ALE/Breakout-v5'"),
        ("", {}, "Unknown environment"),
        ("no_such_module:Thing-v0", {}, "No module named 'no_such_module'"),
        ("hopper", {"colour": 1}, "hopper takes no argument 'colour'"),
        ("hopper", {"accumulate": 0}, "accumulate=0"),
        ("hopper", {"max_episode_steps": "ten"}, "max_episode_steps"),
        ("ALE/Pong-v5", {"obs_type": "ram"}, "four grey frames"),
        ("{rig}:make", {"step": 3}, "takes no argument 'step'"),
        ("{rig}:mak", {}, "did you mean 'make'"),
        ("{rig}:nothing", {}, "returned NoneType"),
        ("{rig}:broken", {}, "OSError: port closed"),
        ("{rig}:SIZE", {}, "cannot be called"),
    ],
)
def test_mistakes_get_one_line(rig, name, arguments, message):
    with pytest.raises(InputError, match=message) as caught:
        make_env(name.format(rig=rig), **arguments)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [
        ("hopper", "mujoco", "mujoco"),
        ("Hopper-v5", "mujoco", "mujoco"),
        ("door", "gymnasium_robotics", "robotics"),
        ("FetchReach-v4", "gymnasium_robotics", "robotics"),
        ("ALE/Pong-v5", "ale_py", "atari"),
        ("ALE/Pong-v5", "cv2", "atari"),
        ("MinAtar/Breakout-v1", "minatar", "minatar"),
    ],
)
def test_a_missing_extra_is_named(monkeypatch, name, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=f"needs the '{extra}' extra"):
        make_env(name)


def test_importing_is_light_and_making_is_quiet():
    script = """
import sys
import offbeat.envs.tasks
assert "gymnasium" not in sys.modules
from offbeat.envs.make import make_env
assert not {"jax", "mujoco", "ale_py"} & set(sys.modules)
for name in ("door", "ALE/Pong-v5"):
    env = make_env(name)
    env.reset(seed=0)
    env.step(env.action_space.sample())
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
