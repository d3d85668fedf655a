"""Tiny environments, which keep their own count of what is done to them.

Many processes import this file, so it stays free of JAX.
"""

import os
import signal
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.spaces import Box


class Slide(gymnasium.Env):
    """Push a point toward 0. An episode ends after `length` steps, or at a random step if `ragged`.

    Each call of `step` adds a byte to the file `tally`, so the count survives kills and spans processes.
    `fault` strikes at the call numbers in `at`, counted over that file if there is one.
    """

    def __init__(self, length=10, ragged=False, tally=None, fault=None, at=()):
        self.observation_space, self.action_space = Box(-5, 5, (2,)), Box(-1, 1, (1,))
        self.length, self.ragged, self.tally, self.fault, self.at = length, ragged, tally, fault, at
        self.calls, self.closed, self.actions = 0, False, []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.steps = self.np_random.uniform(-2, 2), 0
        self.end = self.np_random.integers(1, self.length + 1) if self.ragged else self.length
        return self._observe(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.calls += 1
        if self.tally:
            with Path(self.tally).open("ab") as file:
                file.write(b".")
                self.calls = file.tell()
        self.actions.append(action.copy())
        self.position = float(np.clip(self.position + 0.5 * action[0], -5, 5))
        self.steps += 1
        observation, reward, done = self._observe(), -abs(self.position), self.steps == self.end
        match self.fault if self.calls in self.at else None:
            case "raise":
                raise ConnectionError("the rig is gone")
            case "nan-reward":
                reward = np.nan
            case "nan-observation":
                observation[0] = np.nan
            case "hang":
                signal.pause()
            case "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            case "interrupt":
                signal.raise_signal(signal.SIGINT)
        info = {"near": abs(self.position) < 0.5, "label": "ignored"}
        return observation, reward, done and self.ragged, done and not self.ragged, info

    def close(self):
        self.closed = True

    def _observe(self):
        return np.array([self.position, self.steps / self.length], np.float32)


def slide(length=10, **arguments):
    """A `Slide` that states its time limit."""
    return gymnasium.wrappers.TimeLimit(Slide(length, **arguments), length)


class Flaky(gymnasium.Wrapper):
    """Fails at random on one step in `every`, by raising or by returning NaN."""

    def __init__(self, every, tally):
        super().__init__(slide(40, tally=tally))
        self.every, self.broken = every, False

    def step(self, action):
        assert not self.broken
        observation, reward, *rest = self.env.step(action)
        self.broken = self.np_random.integers(self.every) == 0
        if self.broken and self.np_random.integers(2):
            raise RuntimeError("the solver diverged")
        return observation, np.nan if self.broken else reward, *rest


def toward_zero(observation):
    return np.clip(-2 * observation[:1], -1, 1)


def policy_bytes(run):
    return (run.folder / "policy").read_bytes()
