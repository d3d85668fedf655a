"""The fifteen named tasks, as plain data. `make_env` builds them; docs/tasks.md describes them.

Episode limits are those of Table 11 in "An Empirical Study on the Effectiveness of Incorporating Offline RL
As Online RL Subroutines", and observation sizes those of its Table 9.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal


@dataclass(frozen=True)
class Task:
    family: Literal["locomotion", "adroit", "maze", "kitchen"]
    horizon: int
    """The most steps that an episode lasts."""
    extra: str
    """The extra that installs the simulator."""
    description: str
    simulator: str
    """The Gymnasium id, or for the Adroit hand the class, that the task is built on."""
    arguments: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """Environment arguments; the user's own take their place."""


def _locomotion(simulator: str, description: str, **arguments: Any) -> Task:
    return Task("locomotion", 1000, "mujoco", description, simulator, arguments)


def _delayed(task: Task, period: int) -> Task:
    return replace(
        task,
        description=f"{task.description}, paid every {period} steps",
        arguments={**task.arguments, "accumulate": period},
    )


def _adroit(thing: str, horizon: int, description: str) -> Task:
    simulator = f"gymnasium_robotics.envs.adroit_hand.adroit_{thing}:AdroitHand{thing.title()}Env"
    return Task("adroit", horizon, "robotics", description, simulator)


def _maze(simulator: str, horizon: int, shape: str, goal: tuple[int, int]) -> Task:
    description = f"Roll a ball to a fixed goal in a {shape} maze"
    return Task("maze", horizon, "robotics", description, simulator, {"goal": goal})


def _kitchen(*subtasks: str) -> Task:
    description = f"Robot arm in a kitchen: {', '.join(subtasks)}"
    return Task("kitchen", 280, "robotics", description, "FrankaKitchen-v1", {"tasks_to_complete": subtasks})


_HOPPER = _locomotion("Hopper-v5", "Hop forward on one leg")
_WALKER = _locomotion("Walker2d-v5", "Walk forward on two legs")
# The paper's Ant has 27 observations: contact forces are neither seen nor charged for.
_ANT = _locomotion(
    "Ant-v5", "Walk forward on four legs", include_cfrc_ext_in_observation=False, contact_cost_weight=0.0
)

TASKS: dict[str, Task] = {
    "hopper": _HOPPER,
    "walker2d": _WALKER,
    "ant": _ANT,
    "hopper-ras30": _delayed(_HOPPER, 30),
    "walker2d-ras30": _delayed(_WALKER, 30),
    "ant-ras20": _delayed(_ANT, 20),
    "pen": _adroit("pen", 100, "Turn a pen in one hand to match a target"),
    "hammer": _adroit("hammer", 200, "Pick up a hammer and drive a nail"),
    "door": _adroit("door", 200, "Undo a latch and open a door"),
    "maze-umaze": _maze("PointMaze_UMaze-v3", 300, "U-shaped", goal=(1, 1)),
    "maze-medium": _maze("PointMaze_Medium-v3", 600, "medium", goal=(6, 6)),
    "maze-large": _maze("PointMaze_Large-v3", 800, "large", goal=(7, 9)),
    # D4RL's lists: the paper's Table 8 swaps the first two.
    "kitchen-complete": _kitchen("microwave", "kettle", "light switch", "slide cabinet"),
    "kitchen-mixed": _kitchen("microwave", "kettle", "bottom burner", "light switch"),
    "kitchen-new": _kitchen("kettle", "light switch", "microwave", "hinge cabinet"),
}
