"""What a policy would have done at each logged observation."""

from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Box

from offbeat.data.dataset import Dataset
from offbeat.policy.frozen import Policy
from offbeat.policy.players import AnyPolicy, Player, as_policy
from offbeat.spaces import UNBOUNDED, Spaces

_AT_ONCE = 1024


class Proposals(NamedTuple):
    """Encoded actions, with an entry for each of the data's steps."""

    here: np.ndarray
    """At the observation that the step was taken from."""
    next: np.ndarray
    """At the one that it led to."""
    wanted: np.ndarray
    """`here` before it was clipped to the bounds, which may be no more than the logged actions' own."""


def propose(policy: AnyPolicy, data: Dataset, role: str = "policy") -> Proposals:
    """A function sees each episode's observations in order, so a controller with a memory works too."""
    policy, steps, spaces = as_policy(policy), data.steps, data.spaces
    player = Player(policy, spaces if isinstance(policy, Policy) else unbounded(spaces), role)
    rows = data.rows_with_resets()
    first = data.starts + np.arange(len(data.starts))
    if isinstance(player.policy, Policy):
        blocks = (steps.observations(rows[at : at + _AT_ONCE]) for at in range(0, len(rows), _AT_ONCE))
        actions = np.concatenate([player.policy(spaces.observation.join(block)) for block in blocks])
    else:
        taken = []
        for episode in np.split(rows, first[1:]):
            act, leaves = player.episode(), steps.observations(episode)
            taken += [act(spaces.observation.join(arrays)) for arrays in zip(*leaves, strict=True)]
        actions = np.array(taken)
    wanted, last = spaces.action.encode(actions), first + data.lengths
    encoded = wanted.clip(-1, 1) if spaces.action.kind == "continuous" else wanted
    return Proposals(np.delete(encoded, last, 0), np.delete(encoded, first, 0), np.delete(wanted, last, 0))


def unbounded(spaces: Spaces) -> Spaces:
    """Spaces in which a controller's action stays as it is, so that clipping it can be noticed."""
    space: Any = spaces.action.space
    if not isinstance(space, Box) or space.dtype not in (np.float32, np.float64):
        return spaces
    wide = Box(-UNBOUNDED / 2, UNBOUNDED / 2, space.shape, space.dtype.type)
    return Spaces(spaces.observation.space, wide, spaces.frames)
