from functools import cache

import gymnasium
import numpy as np
import pytest

from offbeat.envs.make import horizon_of, make_env
from offbeat.envs.tasks import TASKS
from offbeat.envs.wrappers import SCORE
from offbeat.errors import InputError

# Observations, actions and episode limit: Tables 9 and 11 of the paper.
PAPER = {
    "hopper": (11, 3, 1000),
    "walker2d": (17, 6, 1000),
    "ant": (27, 8, 1000),
    "hopper-ras30": (11, 3, 1000),
    "walker2d-ras30": (17, 6, 1000),
    "ant-ras20": (27, 8, 1000),
    "pen": (45, 24, 100),
    "hammer": (46, 26, 200),
    "door": (39, 28, 200),
    "maze-umaze": (8, 2, 300),
    "maze-medium": (8, 2, 600),
    "maze-large": (8, 2, 800),
    "kitchen-complete": (59, 9, 280),
    "kitchen-mixed": (59, 9, 280),
    "kitchen-new": (59, 9, 280),
}


@cache
def task(name):
    return make_env(name, render_mode="rgb_array")


def random_steps(env, seed, most=1000):
    env.reset(seed=seed)
    env.action_space.seed(seed)
    steps = []
    while len(steps) < most and not (steps and any(steps[-1][2:4])):
        steps.append(env.step(env.action_space.sample()))
    return steps


def test_the_tasks_are_the_papers():
    assert list(TASKS) == list(PAPER)


@pytest.mark.parametrize("name", PAPER)
def test_sizes_and_limits(name):
    observations, actions, limit = PAPER[name]
    env = task(name)
    assert isinstance(env.observation_space, gymnasium.spaces.Box)
    assert (env.observation_space.shape, env.action_space.shape) == ((observations,), (actions,))
    assert TASKS[name].horizon == horizon_of(env) == env.spec.max_episode_steps == limit
    assert env.render_mode == "rgb_array"
    assert env.observation_space.contains(env.reset(seed=0)[0])
    assert env.observation_space.contains(env.step(env.action_space.sample())[0])


@pytest.mark.parametrize(("name", "period"), [("hopper", 30), ("walker2d", 30), ("ant", 20)])
def test_delayed_tasks_pay_the_dense_rewards_late(name, period):
    dense = [step[1] for step in random_steps(task(name), 1)]
    expected = np.zeros(len(dense))
    for start in range(0, len(dense), period):
        expected[min(start + period, len(dense)) - 1] = sum(dense[start : start + period])
    assert [step[1] for step in random_steps(task(f"{name}-ras{period}"), 1)] == pytest.approx(expected)


@pytest.mark.parametrize(("name", "table_14"), [("door", -56.7), ("hammer", -274.9)])
def test_random_hand_returns_are_d4rls(name, table_14):
    # With the reach added instead of subtracted, door's return is about 11 higher and hammer's 7.
    returns = [sum(step[1] for step in random_steps(task(name), seed)) for seed in range(10)]
    assert np.mean(returns) == pytest.approx(table_14, abs=2.0)


@pytest.mark.parametrize(("angle", "bonus"), [(0.0, 0), (0.5, 2), (1.2, 10), (1.5, 20)])
def test_door_reward(angle, bonus):
    env = task("door")
    env.reset(seed=0)
    data = env.unwrapped.data
    data.joint("door_hinge").qpos[0] = angle
    seen, reward, *_ = env.step(np.zeros(28))
    cost = 0.1 * np.linalg.norm(seen[35:38]) + 0.1 * (seen[28] - 1.57) ** 2 + 1e-5 * np.sum(data.qvel**2)
    assert reward == pytest.approx(bonus - cost)


@pytest.mark.parametrize(("depth", "lift", "bonus"), [(0, 0, 0), (0, 0.3, 2), (0.075, 0, 25), (0.09, 0, 100)])
def test_hammer_reward_is_the_simulators_with_the_reach_subtracted(depth, lift, bonus):
    env = task("hammer")
    steps = []
    for stepped in (env, env.unwrapped):
        env.reset(seed=0)
        env.unwrapped.data.joint("nail_dir").qpos[0] = depth
        env.unwrapped.data.joint("OBJTy").qpos[0] = lift  # the hammer lies on its side: its y is up
        steps.append(stepped.step(np.zeros(26)))
    (seen, ours, *_), (_, theirs, *_) = steps
    reach = np.linalg.norm(seen[33:36] - seen[36:39])
    assert ours in (pytest.approx(theirs - 0.2 * reach), pytest.approx(theirs))  # by the simulator's version
    assert bonus - 2 < ours < bonus


def test_dropping_the_pen_ends_the_episode():
    episodes = [random_steps(task("pen"), seed) for seed in range(5)]
    assert any(steps[-1][2] for steps in episodes)
    for steps in episodes:
        assert all(terminated == (seen[26] < 0.075) for seen, _, terminated, *_ in steps)


@pytest.mark.parametrize(
    ("name", "cell", "free_cells"),
    [("maze-umaze", (1, 1), 7), ("maze-medium", (6, 6), 26), ("maze-large", (7, 9), 46)],
)
def test_a_maze_has_one_goal_and_starts_anywhere(name, cell, free_cells):
    env = task(name)
    starts = np.array([env.reset(seed=seed)[0] for seed in range(500)])
    cell_of = env.unwrapped.maze.cell_xy_to_rowcol
    assert (starts[:, 2:4] == starts[0, 2:4]).all()
    assert tuple(cell_of(starts[0, 2:4])) == cell
    assert len({tuple(cell_of(start[:2])) for start in starts}) == free_cells


def test_a_maze_pays_within_half_a_cell_and_never_terminates():
    env = task("maze-umaze")
    seen, _ = env.reset(seed=0)
    goal = seen[2:4]
    env.unwrapped.point_env.set_state(goal + np.array([1.0, 0.0]), np.zeros(2))
    rewards = []
    for step in range(1, 301):
        seen, reward, terminated, truncated, _ = env.step(0.5 * (goal - seen[:2]) - 0.2 * seen[6:])
        assert reward == (np.linalg.norm(seen[:2] - goal) <= 0.5)
        assert (terminated, truncated) == (False, step == 300)
        rewards.append(reward)
    assert (rewards[0], rewards[-1]) == (0, 1)


def test_kitchens_have_d4rls_subtasks():
    shared = {"microwave", "kettle", "light switch"}
    for name, own in [("complete", "slide cabinet"), ("mixed", "bottom burner"), ("new", "hinge cabinet")]:
        assert set(task(f"kitchen-{name}").reset(seed=0)[1]["tasks_to_complete"]) == shared | {own}


def finish_one_subtask_every_other_step(env):
    from gymnasium_robotics.envs.franka_kitchen.kitchen_env import OBS_ELEMENT_GOALS, OBS_ELEMENT_INDICES

    env.reset(seed=0)
    steps = []
    for subtask in ("microwave", "kettle", "light switch", "hinge cabinet"):
        steps.append(env.step(np.zeros(9)))
        env.unwrapped.data.qpos[OBS_ELEMENT_INDICES[subtask]] = OBS_ELEMENT_GOALS[subtask]
        steps.append(env.step(np.zeros(9)))
    return steps


def test_the_kitchen_pays_once_for_each_subtask():
    steps = finish_one_subtask_every_other_step(task("kitchen-new"))
    assert [step[1] for step in steps] == [0, 1, 0, 1, 0, 1, 0, 1]
    assert [step[2] for step in steps] == [False] * 7 + [True]


def test_the_accumulated_kitchen_is_scored_on_binary_rewards():
    env = make_env("kitchen-new", reward="accumulated")
    for _ in range(2):
        steps = finish_one_subtask_every_other_step(env)
        assert [step[1] for step in steps] == [0, 1, 1, 2, 2, 3, 3, 4]
        assert [step[4][SCORE] for step in steps] == [0, 1, 0, 1, 0, 1, 0, 1]
        assert not any(step[2] for step in steps)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("kitchen-new", {"reward": "acumulated"}, "did you mean 'accumulated'"),
        ("maze-umaze", {"goal": (0, 0)}, "not a free cell"),
        ("maze-umaze", {"reward_type": "dense"}, "PointMaze_UMaze-v3"),
    ],
)
def test_bad_task_arguments(name, arguments, message):
    with pytest.raises(InputError, match=message):
        make_env(name, **arguments)
