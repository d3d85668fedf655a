"""Our own recipe. Everything in it follows from the spaces, the horizon and the budget."""

from offbeat.learners.norm_sac import NormSAC
from offbeat.recipes.auto_discrete import discrete
from offbeat.recipes.situation import Situation
from offbeat.stages.base import Stage
from offbeat.stages.online import Online
from offbeat.stages.select import Select

MOST_WARMUP = 2_000
MOST_UPDATES_PER_STEP = 8
CANDIDATES = 4
MOST_EPISODES = 25


def auto(situation: Situation) -> list[Stage]:
    return discrete(situation) if situation.actions == "discrete" else continuous(situation)


def continuous(situation: Situation) -> list[Stage]:
    budget, horizon = situation.budget, situation.horizon
    learner = NormSAC(discount=min(max(1 - 2 / horizon, 0.9), 0.99))
    # A learner that is handed over warms up too, with its own policy: it would forget on a handful of steps.
    usual = min(budget // 10, MOST_WARMUP) // (2 if situation.inherited else 1)
    warmup = max(usual - situation.given_steps, 0)
    # Given steps are owed their updates too. Spreading them out lets new steps correct what they get wrong.
    updates_per_step = min(round(1 + situation.given_steps / budget), MOST_UPDATES_PER_STEP)
    validation = min(budget * 8 // 100, CANDIDATES * MOST_EPISODES * horizon)
    if situation.baseline:  # enough for a verdict on it too
        validation = max(validation, min(budget // 4, 20 * horizon))
    return [
        Online(learner, warmup=warmup, updates_per_step=updates_per_step, snapshots=CANDIDATES, late=0.3),
        Select(steps=max(validation, 1), episodes=MOST_EPISODES),
    ]
