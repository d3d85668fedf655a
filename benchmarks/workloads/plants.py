"""Environments of every kind of space, whose steps cost next to nothing, and logs of any size."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

HORIZON = 130


def spaces(size):
    """Pairs of an observation and an action space. Many have the same widths, and are compiled only once."""
    part, bits, side = {"small": (3, 3, 13), "large": (150, 8, 96)}[size]
    box, push = Box(-9, 9, (4 * part,)), Box(-2, 5, (bits // 2, 2), np.float64)
    sensors = {f"sensor{at}": Box(-9, 9, (3,)) for at in range(part // 3)}
    nested = Dict(
        sensors=Dict(sensors), mode=Discrete(part), rest=Tuple([MultiBinary(part), Box(0, 1, (part,))])
    )
    return {
        "Box": (box, push),
        "Discrete": (Discrete(4 * part, start=-2), push),
        "MultiDiscrete": (MultiDiscrete([4] * part), push),
        "MultiBinary": (MultiBinary(4 * part), push),
        "Tuple": (Tuple([Box(-9, 9, (3 * part,)), Discrete(part)]), push),
        "nested Dict": (nested, push),
        "Discrete actions": (box, Discrete(2**bits, start=1)),
        "MultiDiscrete actions": (box, MultiDiscrete([4] + [2] * (bits - 2))),
        "MultiBinary actions": (box, MultiBinary(bits)),
        "image": (Box(0, 255, (side, side, 3), np.uint8), Discrete(5)),
    }


class Plant(gymnasium.Env):
    """Shows observations that were drawn beforehand."""

    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space
        observation_space.seed(0)
        self.observations = [observation_space.sample() for _ in range(HORIZON + 1)]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.observations[0], {}

    def step(self, action):
        self.steps += 1
        return self.observations[self.steps], self.np_random.random(), False, self.steps == HORIZON, {}


def plant(size, kind):
    return gymnasium.wrappers.TimeLimit(Plant(*spaces(size)[kind]), HORIZON)


def log(episodes, sensors):
    """Columns with the usual names: a noisy controller on a noisy linear system, with two valves."""
    rng = np.random.default_rng(0)
    effect, states, actions = rng.normal(0, 0.3, (2, sensors)), [rng.normal(size=(episodes, sensors))], []
    for _ in range(HORIZON):
        actions.append(np.tanh(rng.normal(0, 0.5, (episodes, 2)) - states[-1] @ effect.T / sensors))
        states.append(0.9 * states[-1] + actions[-1] @ effect + rng.normal(0, 0.1, (episodes, sensors)))
    seen, taken = (
        np.stack(steps[:HORIZON], 1).reshape(episodes * HORIZON, -1) for steps in (states, actions)
    )
    episode, step = np.divmod(np.arange(len(seen)), HORIZON)
    return {
        "episode": episode,
        "step": step,
        **{f"obs_{at}": column.round(5) for at, column in enumerate(seen.T)},
        **{f"action_{at}": column.round(5) for at, column in enumerate(taken.T)},
        "reward": -np.mean(seen**2, axis=1).round(5),
        "truncated": step == HORIZON - 1,
    }
