"""Our own recipe. Everything in it follows from the spaces, the horizon, the budget and the effort."""

from dataclasses import replace
from typing import Any

from offbeat.data.samplers import ByReturn
from offbeat.learners.base import Learner
from offbeat.learners.norm_dqn import NormDQN
from offbeat.learners.norm_iql import NormIQL
from offbeat.learners.norm_sac import NormSAC
from offbeat.learners.rainbow import Rainbow
from offbeat.nets.torso import is_large
from offbeat.recipes import paper_a
from offbeat.recipes.situation import Situation
from offbeat.stages.base import Stage
from offbeat.stages.offline import Offline
from offbeat.stages.online import Online
from offbeat.stages.select import Select

MOST_CATCHING_UP = 8
MOST_OFFLINE_UPDATES = 20_000
MOST_CLOSING_UPDATES = 100_000
LEAST_DUEL = 6
"""Episodes each, for the closing offline policy and the online one."""
CANDIDATES = 4
LEAST_WINDOW = 200
"""If candidates cannot each play this much of an episode, the steps go to learning instead."""

_FOR_SMALL_IMAGES: dict[str, Any] = {
    "batch_size": 32,
    "hidden": (128,),
    "learning_rate": 5e-4,
    "target_rate": 0.01,
    "n_step": 3,
    "hold": 0.0,
}


def auto(situation: Situation) -> list[Stage]:
    """Learn online, with an offline stage before or after, and hand back the best policy of either."""
    continuous = situation.actions == "continuous"
    online = _continuous(situation) if continuous else _discrete(situation)
    offline = _offline(situation, online.learner)
    closing = _closing(situation) if continuous and not offline else []
    percent, episodes = (5 if closing else 8, 25) if continuous else (10, 50)
    select = _select(situation, percent, episodes, defend=bool(offline))
    if select is None:
        return [*offline, online]
    snapshots = CANDIDATES
    if offline or situation.inherited:  # the more challengers on few episodes, the likelier a lucky one
        room = select.pool_steps(situation.baseline) // situation.horizon
        snapshots = min(max(room // 3 - 1, 1), CANDIDATES - 1)
    return [*offline, replace(online, snapshots=snapshots, late=0.3), select, *closing]


def after_iql(situation: Situation) -> list[Stage]:
    """`iql-buffer`, and then what `auto` would do with that run as its `start` and its `data`."""
    first = max(situation.budget * 11 // 15, 1)  # 110K of 150K, or Paper A's 1100K of 1500K
    sac, iql, pooling = paper_a.process("iql", "buffer")(replace(situation, budget=first))
    online, select, *closing = auto(
        replace(
            situation, budget=max(situation.budget - first, 1), given_steps=first, inherited=("SAC", "IQL")
        )
    )
    assert isinstance(sac, Online) and isinstance(pooling, Select) and isinstance(select, Select)
    return [
        replace(sac, steps=max(first - (pooling.steps or 0), 0)),
        iql,
        pooling,
        online,
        replace(select, defend=True),
        *closing,
    ]


def _continuous(situation: Situation) -> Online:
    learner = NormSAC(discount=_discount(situation.horizon / 2), n_step=_return_steps(situation))
    return _online(situation, learner, most_warmup=2_000, updates=2)


def _discrete(situation: Situation) -> Online:
    if any(map(is_large, situation.images)) or "Rainbow" in situation.inherited:
        updates = Rainbow.updates_per_step(situation.images)
        return _online(situation, Rainbow.for_images(situation.images), most_warmup=10_000, updates=updates)
    learner = NormDQN(discount=_discount(situation.horizon))
    if situation.images:
        learner = replace(learner, **_FOR_SMALL_IMAGES)
    if situation.baseline:  # it has shown the way, and its owner has equipment to lose
        learner = replace(learner, first_epsilon=0.2, hold=0.0)
    online = _online(situation, learner, most_warmup=1_000, updates=0.5 if situation.images else 1)
    # The values of an offline stage, which keep to its data, would stop it exploring.
    return replace(online, fresh=True) if situation.given_steps and not situation.inherited else online


def _discount(steps_ahead: float) -> float:
    return min(max(1 - 1 / steps_ahead, 0.9), 0.99)


def _return_steps(situation: Situation) -> int:
    """Longer returns carry news faster, which pays for a body with many joints, in long episodes above all.

    They also blame an action for the exploring ones after it, which keeps a regulator from getting precise.
    """
    return 3 if situation.action_size >= (3 if situation.horizon >= 500 else 12) else 1


def _online(situation: Situation, learner: Learner, most_warmup: int, updates: float) -> Online:
    budget, given = situation.budget, situation.given_steps
    warmup = min(budget // 10, most_warmup)
    # A policy that we already have warms up too: its learner would forget on a handful of new steps.
    if situation.inherited or given:
        warmup = max(warmup // 2 - given, min(warmup // 2, situation.horizon))
    # Given steps are owed their updates too. Spreading them out lets new steps correct what they get wrong.
    updates *= situation.effort * min(round(1 + given / budget), MOST_CATCHING_UP)
    stranger = bool(situation.inherited) and type(learner).__name__ not in situation.inherited
    return Online(learner, warmup=warmup, updates_per_step=updates, fresh=stranger)


def _offline(situation: Situation, learner: Learner) -> list[Stage]:
    """A first policy from given data, unless there is one already."""
    if not situation.given_steps or situation.inherited or not isinstance(learner, NormSAC | NormDQN):
        return []
    updates = round(situation.effort * min(situation.given_steps, MOST_OFFLINE_UPDATES))
    imitating = replace(learner, imitation=5.0 if isinstance(learner, NormSAC) else 1.0)
    return [Offline(imitating, updates=updates, sampler=ByReturn(temperature=0.2))]


def _closing(situation: Situation) -> list[Stage]:
    """An offline policy from the run's own best episodes, if there are steps to tell whether it is better."""
    episodes = min(situation.budget * 3 // 100 // situation.horizon, 50)
    if episodes < LEAST_DUEL or situation.baseline:  # a second Select would pay for its verdict again
        return []
    steps = situation.given_steps + situation.budget
    updates = max(1, round(situation.effort * min(steps // 4, MOST_CLOSING_UPDATES)))
    return [
        Offline(NormIQL(), updates=updates, sampler=ByReturn(temperature=0.5), snapshots=1, fresh=True),
        # Only halving asks a challenger for a clear lead, which a policy that the user has deserves.
        Select(
            steps=2 * episodes * situation.horizon,
            episodes=episodes,
            defend=True,
            halving=bool(situation.inherited),
        ),
    ]


def _select(situation: Situation, percent: int, episodes: int, defend: bool) -> Select | None:
    budget, horizon = situation.budget, situation.horizon
    steps = min(budget * percent // 100, CANDIDATES * episodes * horizon)
    if situation.baseline or situation.inherited or defend:  # what the user has must be tested against
        steps = max(steps, min(budget // 4, (20 if situation.baseline else 10) * horizon), 1)
    elif steps < CANDIDATES * min(horizon, LEAST_WINDOW):
        return None
    return Select(steps=steps, episodes=episodes, defend=defend, halving=True)
