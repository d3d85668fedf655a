"""Our own recipe. Everything in it follows from the spaces, the horizon and the budget."""

from dataclasses import replace

from offbeat.learners.base import Learner
from offbeat.learners.norm_dqn import NormDQN
from offbeat.learners.norm_sac import NormSAC
from offbeat.recipes import paper_b
from offbeat.recipes.situation import Situation
from offbeat.stages.base import Stage
from offbeat.stages.online import Online
from offbeat.stages.select import Select

MOST_CATCHING_UP = 8
CANDIDATES = 4
LEAST_WINDOW = 200
"""If candidates cannot each play this much of an episode, the steps go to learning instead."""


def auto(situation: Situation) -> list[Stage]:
    if situation.actions == "continuous":
        sac = NormSAC(discount=_discount(situation.horizon / 2), n_step=_return_steps(situation))
        online = _online(situation, sac, most_warmup=2_000, updates=2)
        return _stages(online, _select(situation, percent=8, episodes=25))
    if situation.images or "Rainbow" in situation.inherited:
        return paper_b.rainbow_val(situation)
    learner = NormDQN(discount=_discount(situation.horizon))
    if situation.baseline:  # it has shown the way, and its owner has equipment to lose
        learner = replace(learner, first_epsilon=0.2, hold=0.0)
    online = _online(situation, learner, most_warmup=1_000, updates=1)
    return _stages(online, _select(situation, percent=10, episodes=50))


def _stages(online: Online, select: Select | None) -> list[Stage]:
    return [replace(online, snapshots=CANDIDATES, late=0.3), select] if select else [online]


def _discount(steps_ahead: float) -> float:
    return min(max(1 - 1 / steps_ahead, 0.9), 0.99)


def _return_steps(situation: Situation) -> int:
    """Longer returns carry news faster, which pays in long episodes of a body with many joints.

    They also blame an action for the exploring ones after it, which keeps a regulator from getting precise.
    """
    return 3 if situation.horizon >= 500 and situation.action_size >= 3 else 1


def _online(situation: Situation, learner: Learner, most_warmup: int, updates: int) -> Online:
    budget, given = situation.budget, situation.given_steps
    # A learner that is handed over warms up too, with its own policy: it would forget on a handful of steps.
    warmup = min(budget // 10, most_warmup) // (2 if situation.inherited else 1)
    # Given steps are owed their updates too. Spreading them out lets new steps correct what they get wrong.
    updates_per_step = updates * min(round(1 + given / budget), MOST_CATCHING_UP)
    least = min(warmup, situation.horizon) if situation.baseline else 0
    return Online(learner, warmup=max(warmup - given, least), updates_per_step=updates_per_step)


def _select(situation: Situation, percent: int, episodes: int) -> Select | None:
    budget, horizon = situation.budget, situation.horizon
    steps = min(budget * percent // 100, CANDIDATES * episodes * horizon)
    if situation.baseline or situation.inherited:  # what the user has must be tested against
        steps = max(
            steps, min(budget // 4, 20 * horizon if situation.baseline else (CANDIDATES + 1) * horizon), 1
        )
    elif steps < CANDIDATES * min(horizon, LEAST_WINDOW):
        return None
    return Select(steps=steps, episodes=episodes)
