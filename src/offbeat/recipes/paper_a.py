"""The processes of "An Empirical Study on the Effectiveness of Incorporating Offline RL As Online RL
Subroutines", at any budget."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from offbeat.envs.tasks import TASKS
from offbeat.learners.base import Learner
from offbeat.learners.calql import CalQL
from offbeat.learners.iql import IQL
from offbeat.learners.pex import PEX
from offbeat.learners.sac import SAC
from offbeat.recipes.situation import Situation
from offbeat.stages.base import Selection, Stage
from offbeat.stages.collect import Collect
from offbeat.stages.offline import Offline
from offbeat.stages.online import Online
from offbeat.stages.select import Select

PEX_WARMUP = 5_000

# The steps that the paper gives a stage, by total budget.
_BUFFER_VALIDATION = {110_000: 10_000, 1_050_000: 50_000}
_NEWDATA_VALIDATION = {120_000: 10_000, 1_100_000: 50_000}
_NEWDATA_COLLECTION = {120_000: 20_000, 1_100_000: 200_000}
_FULL = 1_500_000

_IQL_BY_FAMILY: dict[str, dict[str, Any]] = {
    "adroit": {"inverse_temperature": 0.5, "dropout": 0.1, "reward_scale": 1.0},
    "kitchen": {"inverse_temperature": 0.5, "dropout": 0.1, "reward_scale": 1.0},
    "maze": {"expectile": 0.9, "inverse_temperature": 10.0, "reward_scale": 1.0},
}
# The paper gives none of these, so they are those of Cal-QL's own code and of its later users.
_CALQL_BY_FAMILY: dict[str, dict[str, Any]] = {
    "adroit": {"conservative_weight": 1.0, "actor_hidden": (512,) * 2, "critic_hidden": (512,) * 3},
    "kitchen": {"importance_sampling": False, "actor_hidden": (512,) * 3, "critic_hidden": (512,) * 3},
    "maze": {
        "target_gap": 0.8,
        "critic_hidden": (256,) * 4,
        "reward_scale": 10.0,
        "reward_shift": -5.0,
        "failure_reward": 0.0,
    },
}


def sac(situation: Situation) -> list[Stage]:
    return [Online(SAC())]


def sac_val(situation: Situation) -> list[Stage]:
    return [Online(SAC()), _select(situation, _steps(situation.budget, _BUFFER_VALIDATION))]


def process(offline: str, data: str, finetune: bool = False) -> Callable[[Situation], list[Stage]]:
    """SAC, then `iql`, `calql` or IQL for `pex`, on the `buffer` or on `newdata`, then maybe fine-tuning."""

    def stages(situation: Situation) -> list[Stage]:
        def steps(papers: Mapping[int, int]) -> int:
            # With fine-tuning, the paper has one budget, and the earlier stages take what they do at 1M.
            return _steps(situation.budget, {_FULL: max(papers.values())} if finetune else papers)

        settings = _iql_settings(situation)
        learner: Learner = (
            CalQL(**_CALQL_BY_FAMILY.get(_family(situation), {})) if offline == "calql" else IQL(**settings)
        )
        selection: Selection = "all" if data == "buffer" else "collected"
        # Cal-QL's own code evaluates the policy before its first update too.
        learn = Offline(learner, data=selection, from_start=offline == "calql")
        if data == "buffer":
            first, middle = 1_000_000, [learn, _select(situation, steps(_BUFFER_VALIDATION))]
        else:
            select = _select(situation, steps(_NEWDATA_VALIDATION))
            first, middle = 800_000, [select, Collect(steps=steps(_NEWDATA_COLLECTION)), learn, select]
        if not finetune:
            return [Online(SAC()), *middle]
        if offline == "pex":
            last = Online(PEX(**settings), data=selection, warmup=min(PEX_WARMUP, situation.budget // 30))
        else:
            last = Online(learner, data=selection)
        return [Online(SAC(), steps=steps({_FULL: first})), *middle, last]

    return stages


def _steps(budget: int, papers: Mapping[int, int]) -> int:
    """The paper's share of the budget: interpolated in log-budget between its budgets, held outside them."""
    shares = [steps / total for total, steps in papers.items()]
    return round(budget * float(np.interp(np.log(budget), np.log(list(papers)), shares)))


def _select(situation: Situation, steps: int) -> Select:
    # At least one step, so that a tiny budget is refused rather than run without validation.
    return Select(steps=max(steps, 1), episodes=20 if _family(situation) in ("adroit", "kitchen") else 5)


def _family(situation: Situation) -> str:
    return TASKS[situation.task].family if situation.task else "locomotion"


def _iql_settings(situation: Situation) -> dict[str, Any]:
    if (situation.task or "").startswith("ant"):
        return {"reward_scale": 1.0}  # IQL's own code scales only the hopper's and the walker's rewards
    return _IQL_BY_FAMILY.get(_family(situation), {})
