"""Small logs whose true returns are known, for the tests of verdicts, rounds and deployment."""

import numpy as np
from gymnasium.spaces import Box, Discrete

from offbeat.data.dataset import Dataset
from offbeat.spaces import Spaces

LENGTH = 10
CONTINUOUS = Spaces(Box(-np.inf, np.inf, (2,)), Box(-1, 1, (1,)))
DISCRETE = Spaces(Box(-np.inf, np.inf, (2,)), Discrete(3, start=-1))
QUICK = {"verdict.refits": 5, "verdict.updates": 400, "verdict.hidden": (16,)}


def move(position, action):
    """A point that is paid for being near 0, so that an action's worth shows only in later steps."""
    return position + 0.5 * float(np.ravel(action)[0]), -abs(position)


def observe(position):
    return np.array([position, 7], np.float32)


def logged(policy, spaces=CONTINUOUS, episodes=60, seed=0, notes=None):
    rng, observations, actions, rewards = np.random.default_rng(seed), [], [], []
    for _ in range(episodes):
        observations.append(observe(position := rng.uniform(-2, 2)))
        getattr(policy, "reset", lambda: None)()
        for _ in range(LENGTH):
            actions.append(spaces.action.conform(policy(observations[-1])))
            position, reward = move(position, actions[-1])
            observations.append(observe(position))
            rewards.append(reward)
    lengths, ends = np.full(episodes, LENGTH), np.zeros(episodes, bool)
    return Dataset.from_arrays(
        spaces, [np.array(observations)], np.array(actions), np.array(rewards), lengths, ends, notes=notes
    )


def true_return(policy, spaces=CONTINUOUS):
    return logged(policy, spaces, 200, seed=99).returns.mean()


def steer(gain, noise=0.0, seed=0):
    rng = np.random.default_rng(seed)
    return lambda observation: np.clip(-gain * observation[:1] + noise * rng.standard_normal(), -1, 1)


def switch(sign, epsilon=0.0, seed=0):
    rng = np.random.default_rng(seed)

    def policy(observation):
        best = int(np.clip(np.round(-2 * sign * observation[0]), -1, 1))
        return rng.integers(-1, 2) if rng.random() < epsilon else best

    return policy


def quick(**settings):
    return QUICK | {"offline.updates": 400, "offline.learner.hidden": (16,)} | settings


def drive(agent, episodes, unit=None, seed=0):
    """Play whole episodes, and return the actions that the agent gave."""
    rng, actions = np.random.default_rng(seed), []
    for _ in range(episodes):
        action = agent.reset(observe(position := rng.uniform(-2, 2)), unit=unit)
        for step in range(1, LENGTH + 1):
            actions.append(action)
            position, reward = move(position, action)
            action = agent.step(observe(position), reward, False, step == LENGTH, unit=unit)
        assert action is None
    return np.array(actions)
