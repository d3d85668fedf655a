"""Which logged steps stand for the policy to beat."""

import numpy as np

from offbeat.data.dataset import Dataset
from offbeat.data.steps import EXPLORED, GUARDED
from offbeat.verdict.proposals import Proposals

LEAST_EPISODES = 5
_ROUNDING = 5e-3
"""In half-ranges: logs keep only so many digits."""


def standing(data: Dataset, baseline: Proposals | None) -> np.ndarray | None:
    """What each step counts for. None if too few episodes are the baseline's own, so that it needs a fit too.

    The policy to beat does not explore, and to beat it while it does would prove nothing. So only episodes
    without exploration count; if they are too few, the steps without it do.
    """
    flags = data.steps.flags[data.rows]
    explored = flags & EXPLORED > 0
    deployed = np.array([note.get("purpose") == "deployment" for note in data.notes])
    unexplored = np.add.reduceat(~explored, data.starts, dtype=int)
    clean = unexplored == data.lengths
    if baseline is None:
        # Logs may mix several policies. The user's own controller is the one to beat, best as it ran lately.
        lately = deployed & np.array([note.get("policy") == "baseline" for note in data.notes])
        enough = (own for own in (lately, lately | ~deployed) if own.sum() >= 2 * LEAST_EPISODES)
        own = next(enough, np.ones_like(deployed))
    else:
        apart = np.abs(data.spaces.action.encode(data.steps.action[data.rows]) - baseline.here)
        alike = (apart.reshape(len(apart), -1).max(1) <= _ROUNDING) | (flags & (EXPLORED | GUARDED) > 0)
        own = np.logical_and.reduceat(alike, data.starts)
        # The episodes in which another policy agrees by chance are the short ones, and no fair sample.
        own &= deployed | own[~deployed].all()
    if np.count_nonzero(own & clean) >= LEAST_EPISODES:
        return np.repeat(own & clean, data.lengths).astype(float)
    if baseline is None:
        return ~explored * np.repeat(own * data.lengths / np.maximum(unexplored, 1), data.lengths)
    return None
