"""Wrappers that change when an environment's reward is paid."""

from numbers import Integral
from typing import Any

import gymnasium

from offbeat.errors import InputError

SCORE = "offbeat_score"
"""The key in a step's `info` of the reward that scores the episode, where the learner is given another."""

Reset = tuple[Any, dict[str, Any]]
Step = tuple[Any, Any, bool, bool, dict[str, Any]]


class AccumulateReward(gymnasium.Wrapper, gymnasium.utils.RecordConstructorArgs):
    """Pays the rewards of every `period` steps as one sum, and the remainder when the episode ends.

    Returns are unchanged. A time limit outside this wrapper is one that it must be told of, as `horizon`.
    """

    def __init__(self, env: gymnasium.Env, period: int) -> None:
        check_period(period)
        gymnasium.utils.RecordConstructorArgs.__init__(self, period=period)
        gymnasium.Wrapper.__init__(self, env)
        self.period = period
        self.horizon: int | None = None
        self._steps, self._owed = 0, 0.0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Reset:
        self._steps, self._owed = 0, 0.0
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._steps += 1
        self._owed += float(reward)
        paid = 0.0
        if terminated or truncated or self._steps % self.period == 0 or self._steps == self.horizon:
            paid, self._owed = self._owed, 0.0
        return observation, paid, terminated, truncated, info


def check_period(period: Any) -> None:
    if isinstance(period, bool) or not isinstance(period, Integral) or int(period) < 1:
        raise InputError(f"accumulate={period!r} cannot be used: give a whole number of steps, 1 or more.")
