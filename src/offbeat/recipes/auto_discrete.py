"""What `auto` does with discrete actions."""

from offbeat.learners.norm_dqn import NormDQN
from offbeat.recipes import paper_b
from offbeat.recipes.situation import Situation
from offbeat.stages.base import Stage
from offbeat.stages.online import Online
from offbeat.stages.select import Select

MOST_WARMUP = 1_000
MOST_UPDATES_PER_STEP = 8
CANDIDATES = 4
MOST_EPISODES = 50


def discrete(situation: Situation) -> list[Stage]:
    if situation.images or "Rainbow" in situation.inherited:
        return paper_b.rainbow_val(situation)
    budget, horizon, given = situation.budget, situation.horizon, situation.given_steps
    online = Online(
        NormDQN(discount=min(max(1 - 1 / horizon, 0.9), 0.99)),
        warmup=0 if situation.inherited else max(min(budget // 10, MOST_WARMUP) - given, 0),
        updates_per_step=min(round(1 + given / budget), MOST_UPDATES_PER_STEP),
        snapshots=CANDIDATES,
        late=0.3,
    )
    steps = min(budget // 10, CANDIDATES * MOST_EPISODES * horizon)
    verdict = min(budget // 4, 20 * horizon) if situation.baseline else 1
    return [online, Select(steps=max(steps, verdict), episodes=MOST_EPISODES)]
