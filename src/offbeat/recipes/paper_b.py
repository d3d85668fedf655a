"""The methods of "Active Learning for Iterative Offline Reinforcement Learning", at any budget."""

from dataclasses import replace

from offbeat.data.samplers import ByReturn
from offbeat.explorers.least_seen import LeastSeen
from offbeat.learners.base import Learner
from offbeat.learners.discrete_cql import DiscreteCQL
from offbeat.learners.iql import IQL
from offbeat.learners.rainbow import Rainbow
from offbeat.learners.sac import SAC
from offbeat.nets.torso import is_large
from offbeat.recipes.situation import Situation
from offbeat.stages.base import Stage
from offbeat.stages.collect import Collect
from offbeat.stages.keep import AboveMean
from offbeat.stages.offline import Offline
from offbeat.stages.online import Online
from offbeat.stages.repeat import Repeat
from offbeat.stages.select import Select

ROUNDS = 5
"""The paper's. It gives no split of the steps and no number of updates, so the rest are ours."""
FIRST_DATA_SHARE = 0.25
VALIDATION_SHARE = 0.2
MOST_UPDATES_A_ROUND = 100_000
LEAST_BUDGET_A_ROUND = 400
ROUND_WEIGHT = 0.3
"""CQL's, once there is a policy to fall back on. With 32 quantiles, 1 buries what exploring finds."""


def rainbow(situation: Situation) -> list[Stage]:
    return [_rainbow(situation)]


def iorl(situation: Situation) -> list[Stage | Repeat]:
    """A first policy from the data, then rounds that each collect with the best policy and learn again."""
    budget, discrete = situation.budget, situation.actions == "discrete"
    first_steps = 0 if situation.given_steps else round(FIRST_DATA_SHARE * budget)
    validation = round(VALIDATION_SHARE * budget)
    # Only whole episodes are kept, so each collection needs room for the longest.
    room = (budget - first_steps - validation) // situation.horizon
    rounds = max(1, min(ROUNDS, room, budget // LEAST_BUDGET_A_ROUND))

    learner: Learner = DiscreteCQL.for_images(situation.images) if discrete else IQL()
    updates = min((situation.given_steps + budget) // 4, MOST_UPDATES_A_ROUND)
    first = again = Offline(learner, updates=updates, sampler=ByReturn())
    if discrete and not any(map(is_large, situation.images)):
        again = replace(
            first, learner=DiscreteCQL.for_images(situation.images, conservative_weight=ROUND_WEIGHT)
        )
    select = Select(steps=max(1, validation // (rounds + 1)), defend=True, halving=True)
    collect = Collect(explorer=LeastSeen(), keep=AboveMean())
    loop: list[Stage | Repeat] = [first, select, Repeat(rounds, [collect, again, select])]
    if situation.given_steps:
        return loop
    if situation.inherited:
        return [Collect(steps=first_steps, explorer=LeastSeen()), *loop]
    return [_rainbow(situation, first_steps) if discrete else Online(SAC(), steps=first_steps), *loop]


def _rainbow(situation: Situation, steps: int | None = None) -> Online:
    learner = Rainbow.for_images(situation.images)
    return Online(learner, steps=steps, updates_per_step=Rainbow.updates_per_step(situation.images))
