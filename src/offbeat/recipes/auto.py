"""The default recipe."""

from offbeat.recipes import paper_a, paper_b
from offbeat.recipes.situation import Situation
from offbeat.stages.base import Stage


def auto(situation: Situation) -> list[Stage]:
    if situation.actions == "discrete":
        return paper_b.rainbow_val(situation)
    return paper_a.process("iql", "buffer")(situation)
