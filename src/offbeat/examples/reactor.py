"""A small chemical plant, with the PID controller that runs it today and a guard for its limits.

A stirred tank turns feed into product, faster when it is hot, and the reaction gives off heat. At its working
point it is unstable: left alone, it goes out or runs away. The equations and constants are the textbook
exothermic stirred-tank reactor's, in minutes and kelvin.
"""

import math
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box

SHIFT_STEPS = 100
STEP_MINUTES = 0.1
TRIP_KELVIN = 375.0
"""The plant shuts down here, and earns nothing for the rest of the shift."""
SAFE_COOLANT = 320.0
"""Warmer coolant is a violation: the valve can deliver it, and the operators forbid it."""


class Reactor(gymnasium.Env):
    """Sees the feed left in the tank (mol/L) and the tank's and the feed's temperatures; sets the coolant's.

    The reward is the share of the feed that is converted, less a charge for hard use of the coolant.
    `fouling` is the share of the jacket's heat transfer that deposits have taken away.
    """

    def __init__(self, fouling: float = 0.0) -> None:
        self.observation_space = Box(np.float32([0, 250, 300]), np.float32([1, 600, 400]))  # type: ignore[arg-type]
        self.action_space = Box(270, 330, (1,))
        self.cooling = 2.09 * (1 - fouling)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.left, self.kelvin, self.feed = self.np_random.uniform(
            [0.55, 342, 347], [0.61, 348, 353]
        ).tolist()
        return self._observe(), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        coolant, minutes = float(action[0]), STEP_MINUTES / 5
        for _ in range(5):
            reaction = 7.2e10 * math.exp(-8750 / min(self.kelvin, TRIP_KELVIN)) * self.left
            self.left += minutes * (1 - self.left - reaction)
            heating = self.feed - self.kelvin + 209 * reaction + self.cooling * (coolant - self.kelvin)
            self.kelvin += minutes * heating
        self.feed += 0.05 * (350 - self.feed) + self.np_random.normal()
        tripped = self.kelvin >= TRIP_KELVIN
        reward = 1 - self.left - 0.1 * ((coolant - 300) / 30) ** 2
        return (
            self._observe(),
            reward,
            tripped,
            False,
            {"tripped": tripped, "violations": coolant > SAFE_COOLANT},
        )

    def _observe(self) -> np.ndarray:
        return np.array([self.left, self.kelvin, self.feed], np.float32)


def make(fouling: float = 0.0) -> gymnasium.Env:
    return gymnasium.wrappers.TimeLimit(Reactor(fouling), SHIFT_STEPS)


class PID:
    """Holds the tank at a set temperature."""

    def __init__(self, setpoint: float = 350.0) -> None:
        self.setpoint = setpoint
        self.reset()

    def reset(self) -> None:
        self.integral, self.last_error = 0.0, math.nan

    def __call__(self, observation: np.ndarray) -> list[float]:
        error = self.setpoint - float(observation[1])
        slope = 0.0 if math.isnan(self.last_error) else (error - self.last_error) / STEP_MINUTES
        self.integral, self.last_error = self.integral + error * STEP_MINUTES, error
        return [min(max(300 + 6 * error + 2 * self.integral + 0.1 * slope, 270), SAFE_COOLANT)]


controller = PID()


def guard(observation: np.ndarray, action: np.ndarray) -> np.ndarray:
    """Never too warm a coolant, and full cooling near the trip."""
    return np.minimum(action, 270 if observation[1] > TRIP_KELVIN - 5 else SAFE_COOLANT)
