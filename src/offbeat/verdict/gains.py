"""How much more a policy would earn than the logged actions did, by fitted Q evaluation.

By the performance difference lemma (Kakade and Langford, 2002), that is the sum along a logged episode of
Q(s, the policy's action) - Q(s, the logged action), where Q is the policy's own. Both terms come from one
network at one observation, so whatever error it has in the level of that observation's value cancels.
"""

from collections.abc import Sequence

import numpy as np
from gymnasium.spaces import Box

from offbeat.data.dataset import Dataset
from offbeat.events import Events
from offbeat.learners.fqe import FQE
from offbeat.spaces import Spaces
from offbeat.verdict.dynamics import Model
from offbeat.verdict.fitting import Fitter, Following, Paired
from offbeat.verdict.proposals import Proposals


def fitting_discount(data: Dataset, horizon: int | None = None) -> float:
    """Looks ahead by half a time-limited episode, or twice one that can terminate; by 10 to 100 steps."""
    steps = (horizon or int(data.lengths.max())) * (2 if data.terminated.any() else 0.5)
    return 1 - 1 / float(np.clip(round(steps, -1), 10, 100))


def with_changes(data: Dataset) -> Dataset:
    """The same steps, with each observation's last change beside it.

    Where something is not observed, a value would read it off whatever goes with it in the logs, such as the
    hour off a room's warmth. An action that moves the room would then seem to move the hour.
    """
    steps, rows = data.steps, data.rows
    seen = data.rows_with_resets()
    now, before = (
        data.spaces.observation.encode(steps.observations(at)) for at in (seen, steps.previous[seen])
    )
    both = np.concatenate([now, now - before], axis=-1, dtype=np.float32)
    spaces = Spaces(Box(-np.inf, np.inf, both.shape[1:]), data.spaces.action.space)
    actions, rewards = steps.action[rows], steps.reward[rows]
    return Dataset.from_arrays(spaces, [both], actions, rewards, data.lengths, data.terminated, data.unseen)


class Gains:
    def __init__(self, fqe: FQE, data: Dataset, updates: int, events: Events) -> None:
        if not data.spaces.observation.images and Model(data, updates, [0], events, None).lacks_state:
            data = with_changes(data)
        self._fitter = Fitter(fqe, data, updates, events, values=True)
        self.reward_spread = 0.0
        """The size of a step's reward, terminations included; known after a fit."""

    def of(self, policy: Proposals, seed: Sequence[int], copies: np.ndarray | None = None) -> np.ndarray:
        """The gain at each step, in the user's units, from `copies` of each episode.

        Fits to the same data differ by their seeds alone about as much as by their data, so two are averaged.
        """
        kind = Following if policy.next.ndim == 1 else Paired
        states = [self._fitter.fit(policy.next, [*seed, fit], copies, kind) for fit in range(2)]
        self.reward_spread = float(states[0].values.std)
        gains = [self._fitter.read(state, policy.here) for state in states]
        return np.add(*gains, dtype=np.float64) / 2 * self.reward_spread
