"""A tiny environment with discrete actions, and datasets made to order."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete
from tiny_learners import SMALL
from toys import slide

from offbeat import BC, Dataset, DiscreteCQL, LeastSeen, Rainbow
from offbeat.data.steps import TERMINATED
from offbeat.spaces import Spaces

TINY_RAINBOW, TINY_CQL = Rainbow(**SMALL), DiscreteCQL(**SMALL)
TINY_BC = BC(**SMALL, l2=1e-4, learning_rate=0.01)
TINY_LEAST_SEEN = LeastSeen(learner=TINY_BC, updates=200, refit_updates=50)

DISCRETE = Spaces(Box(-5, 5, (2,)), Discrete(3, start=-1))
CONTINUOUS = Spaces(Box(-5, 5, (2,)), Box(0, 100, (1,)))


def steer(**arguments):
    """`slide`, with the actions -1, 0 and 1."""
    return gymnasium.wrappers.TransformAction(
        slide(**arguments), lambda action: np.float32([action]), DISCRETE.action.space
    )


def steer_to_zero(observation):
    return -int(np.sign(observation[0]))


def logged(rewards, actions=None, positions=None, spaces=DISCRETE, cut=()):
    """An episode for each list of rewards. `actions` and `positions` have an entry for each step."""
    lengths = np.array([len(episode) for episode in rewards])
    observations = np.zeros((lengths.sum() + len(lengths), 2), np.float32)
    if positions is not None:
        observations[:, 0] = np.insert(positions, np.cumsum(lengths), 0)
    actions = np.zeros(lengths.sum()) if actions is None else np.asarray(actions)
    actions = actions.reshape(-1, *spaces.action.leaf.shape)
    ends = np.ones(len(lengths), bool)
    data = Dataset.from_arrays(spaces, [observations], actions, np.concatenate(rewards), lengths, ends)
    data.steps.flags[data.rows[(data.starts + lengths - 1)[list(cut)]]] &= ~np.uint8(TERMINATED)
    return data
