"""D4RL's hand, maze and kitchen tasks, on the simulators of Gymnasium-Robotics."""

import contextlib
import io
import math
import operator
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from numpy.linalg import norm

from offbeat.envs.wrappers import SCORE, Reset, Step
from offbeat.errors import InputError, require, unknown


def register(name: str) -> None:
    """Add the ids of Gymnasium-Robotics to Gymnasium's registry, for the sake of the environment `name`."""
    # Importing it prints a notice about the rewards of these ids. Our tasks compute their own.
    concerned = name.startswith(("AdroitHandDoor", "AdroitHandHammer", "AdroitHandRelocate"))
    with contextlib.nullcontext() if concerned else contextlib.redirect_stderr(io.StringIO()):
        require("gymnasium_robotics", "robotics", name)


def make_adroit(simulator: str, **arguments: Any) -> gymnasium.Env:
    # Named by class, because the ids' version numbers follow changes to rewards that are replaced here.
    name = simulator.rpartition(":")[2]
    env = gymnasium.make(EnvSpec(name, entry_point=simulator), **arguments)
    if name == "AdroitHandPenEnv":
        return EndOnDrop(env)
    if env.get_wrapper_attr("sparse_reward"):
        return env
    return RewardFromState(env, door_reward if name == "AdroitHandDoorEnv" else hammer_reward)


# Gymnasium-Robotics 1.2.1 to 1.4.2 add the distance from the palm, which D4RL subtracts. Computing the whole
# reward is right on every version, where a correction would be right on those alone.
def door_reward(data: Any) -> float:
    angle = data.joint("door_hinge").qpos[0]
    reach = norm(data.site("S_grasp").xpos - data.site("S_handle").xpos)
    bonus = 2 * (angle > 0.2) + 8 * (angle > 1.0) + 10 * (angle > 1.35)
    return float(bonus - 0.1 * reach - 0.1 * (angle - 1.57) ** 2 - 1e-5 * (data.qvel @ data.qvel))


def hammer_reward(data: Any) -> float:
    handle, head, nail = data.body("Object").xpos, data.site("tool").xpos, data.site("S_target").xpos
    reach = norm(data.site("S_grasp").xpos - handle)
    depth_left = norm(nail - data.site("nail_goal").xpos)
    bonus = 2 * (min(handle[2], head[2]) > 0.04) + 25 * (depth_left < 0.02) + 75 * (depth_left < 0.01)
    return float(bonus - 0.1 * reach - norm(head - nail) - 10 * depth_left - 0.01 * norm(data.qvel))


class RewardFromState(gymnasium.RewardWrapper):
    """Replaces the reward with a function of MuJoCo's state."""

    def __init__(self, env: gymnasium.Env, function: Callable[[Any], float]) -> None:
        super().__init__(env)
        self._function = function
        self._hand = cast(Any, env.unwrapped)

    def reward(self, reward: Any) -> float:
        return self._function(self._hand.data)


class EndOnDrop(gymnasium.Wrapper):
    """Terminates the episode when the pen falls, as D4RL does."""

    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env)
        self._hand = cast(Any, env.unwrapped)

    def step(self, action: Any) -> Step:
        observation, reward, _, truncated, info = self.env.step(action)
        return observation, reward, bool(self._hand.data.body("Object").xpos[2] < 0.075), truncated, info


def make_maze(simulator: str, goal: tuple[int, int], **arguments: Any) -> gymnasium.Env:
    for fixed in sorted({"reward_type", "continuing_task", "reset_target"} & arguments.keys()):
        raise InputError(f"The maze tasks fix {fixed}: leave it out, or use the Gymnasium id {simulator}.")
    env = gymnasium.make(simulator, **arguments)
    Path(env.get_wrapper_attr("tmp_xml_file_path")).unlink(missing_ok=True)  # PointMaze never removes it
    return FixedGoal(env, goal)


class FixedGoal(gymnasium.Wrapper):
    """D4RL's maze2d: one goal, a start in any free cell, and 1 for each step within 0.5 of the goal.

    The observation is PointMaze's, flattened: position, goal, position again and velocity.
    """

    # D4RL's ball hangs from (1.2, 1.2) and its walls from (1, 1), so its starts and goal lie 0.2 of a cell
    # toward the next column (+x here) and the next row (-y).
    OFF_CENTRE = (0.2, -0.2)

    def __init__(self, env: gymnasium.Env, goal: tuple[int, int]) -> None:
        super().__init__(env)
        self._simulator = cast(Any, env.unwrapped)
        maze = self._simulator.maze
        free = [(r, c) for r, row in enumerate(maze.maze_map) for c, cell in enumerate(row) if cell != 1]
        if tuple(goal) not in free:
            raise InputError(f"goal={goal!r} is not a free cell: give a (row, column) such as {free[0]}.")
        self._starts = np.array([maze.cell_rowcol_to_xy(cell) for cell in free]) + self.OFF_CENTRE
        self._goal = self._starts[free.index((goal[0], goal[1]))]
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (8,), np.float64)
        # From above: PointMaze's own camera leaves the large maze's goal out of the picture.
        camera = {"distance": 1.4 * max(maze.map_length, maze.map_width), "elevation": -90.0}
        self._simulator.point_env.mujoco_renderer.default_cam_config = camera

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Reset:
        self.env.reset(seed=seed)
        self._simulator.goal = self._goal.copy()
        self._simulator.update_target_site_pos()
        position = self.np_random.choice(self._starts) + self.np_random.uniform(-0.1, 0.1, 2)
        velocity = self.np_random.normal(0.0, 0.1, 2)
        self._simulator.point_env.set_state(position, velocity)
        return np.concatenate([position, self._goal, position, velocity]), {}

    def step(self, action: Any) -> Step:
        seen, _, _, truncated, _ = self.env.step(action)
        position = seen["achieved_goal"]
        arrived = math.dist(position, self._goal) <= 0.5
        observation = np.concatenate([position, self._goal, seen["observation"]])
        return observation, float(arrived), False, truncated, {"success": arrived}


def make_kitchen(simulator: str, reward: str = "binary", **arguments: Any) -> gymnasium.Env:
    if reward not in ("binary", "accumulated"):
        raise unknown("kitchen reward", str(reward), ("binary", "accumulated"))
    # If the last subtask ended a stream of accumulated rewards, it would pay to leave it undone.
    arguments.setdefault("terminate_on_tasks_completed", reward == "binary")
    env = gymnasium.make(simulator, **arguments)
    env = gymnasium.wrappers.TransformObservation(
        env, operator.itemgetter("observation"), env.get_wrapper_attr("observation_space")["observation"]
    )
    return env if reward == "binary" else SubtasksSoFar(env)


class SubtasksSoFar(gymnasium.Wrapper):
    """Pays the number of subtasks done so far at every step, and is scored on each subtask once."""

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        so_far = float(len(info["episode_task_completions"]))
        return observation, so_far, terminated, truncated, {**info, SCORE: reward}
