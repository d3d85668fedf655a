"""Resolves a recipe to a plan: a flat list of stages with every number filled in."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from offbeat.errors import InputError
from offbeat.recipes.named import RECIPES, canonical
from offbeat.recipes.overrides import override, stage_names
from offbeat.recipes.parts import build, describe
from offbeat.recipes.situation import Situation
from offbeat.recipes.toml import read_stages
from offbeat.settings import Positive, read
from offbeat.stages.base import Stage
from offbeat.stages.collect import Collect
from offbeat.stages.offline import Offline
from offbeat.stages.online import Online
from offbeat.stages.repeat import Repeat
from offbeat.stages.select import LEAST_CANDIDATES, Select
from offbeat.stages.training import Training
from offbeat.stages.trials import race_quotas

Recipe = str | Path | Sequence[Stage | Repeat]
"""A name, a TOML file, or a list of stages."""

MOST_WARMUP = 10_000
MOST_OFFLINE_UPDATES = 500_000
LEAST_STEPS = 20
"""For a stage that takes the rest of the budget."""
LEAST_WINDOW = 5
"""The shortest stretch of an episode that candidates are compared on."""


class _TooSmallError(InputError):
    def __init__(self, cause: str, way_out: str) -> None:
        super().__init__(cause)
        self.way_out = way_out
        """For when a larger budget is none."""


@dataclass(frozen=True)
class Plan:
    stages: tuple[Stage, ...]
    situation: Situation
    notices: tuple[str, ...] = ()

    @property
    def names(self) -> list[str]:
        return stage_names(self.stages)

    @property
    def updates(self) -> int:
        return sum(stage.planned_updates for stage in self.stages if isinstance(stage, Training))

    def to_json(self) -> list[dict[str, Any]]:
        return describe(self.stages)

    def rows(self) -> list[dict[str, Any]]:
        """What each stage will do: its most steps, its updates, and its candidates."""
        rows: list[dict[str, Any]] = []
        for at, (name, stage) in enumerate(zip(self.names, self.stages, strict=True)):
            row: dict[str, Any] = {"stage": name, "steps": steps_of(stage)}
            if isinstance(stage, Training):
                learner = type(stage.learner).__name__
                row |= {"learner": learner, "updates": stage.planned_updates, "candidates": stage.snapshots}
            elif isinstance(stage, Select) and stage.steps:
                entrants = _entrants(self.stages, at, self.situation)
                episodes, length = stage.quota(entrants, self.situation.horizon, self.situation.baseline)
                row |= {"candidates": entrants, "episodes": episodes, "episode_steps": length}
                if stage.halving:
                    holders, steps = (
                        _standing(stage, self.situation),
                        stage.pool_steps(self.situation.baseline),
                    )
                    quotas = race_quotas(entrants, holders, stage.episodes, length, steps)
                    row |= {"episodes": quotas[0], "finalist_episodes": sum(quotas)}
            rows.append(row)
        return rows


def steps_of(stage: Stage) -> int:
    return getattr(stage, "steps", 0) or 0


def recipe_name(recipe: Recipe) -> str | None:
    """Our name for the recipe, or None if it is the user's own."""
    own = not isinstance(recipe, str) or recipe.lower().endswith(".toml")
    return None if own else canonical(str(recipe))


def resolve(recipe: Recipe, situation: Situation, settings: Mapping[str, Any]) -> Plan:
    try:
        return _resolve(recipe, situation, settings)
    except _TooSmallError as error:
        budget = situation.budget
        for _ in range(100):
            budget += max(1, budget // 4)
            try:
                _resolve(recipe, replace(situation, budget=(budget := _round_up(budget))), settings)
            except _TooSmallError:
                continue
            way_out = f"give it {budget:,} or more"
            raise InputError(
                f"A budget of {situation.budget:,} is too small, as {error}: {way_out}."
            ) from None
        raise InputError(f"No budget suits these settings, as {error}: {error.way_out}.") from None


def _round_up(number: int) -> int:
    unit = 10 ** max(0, len(str(number)) - 2)
    return -(-number // unit) * unit


def _resolve(recipe: Recipe, situation: Situation, settings: Mapping[str, Any]) -> Plan:
    if name := recipe_name(recipe):
        if RECIPES[name].module == "auto":
            settings = dict(settings)
            situation = replace(situation, effort=read("effort", settings.pop("effort", 1), Positive[float]))
        parts: Sequence[Any] = RECIPES[name].stages(situation)
    else:
        parts = read_stages(Path(recipe)) if isinstance(recipe, str | Path) else recipe
    if not isinstance(parts, Sequence) or not parts:
        raise InputError(f"A recipe is a name, a TOML file or a list of stages, not {recipe!r:.60}.")
    built = [build("stage", part, situation.actions) for part in parts]
    if name == "auto" and isinstance(built[0], Offline) and "online.learner" not in settings:
        # Its two stages train one learner.
        shared = (key for key in settings if key.startswith("online.learner."))
        settings = {key.replace("online", "offline", 1): settings[key] for key in shared} | dict(settings)
    stages, notices = override(built, settings, situation.actions)
    if name and RECIPES[name].module == "auto":
        match stages[-2:]:
            # The closing stage goes with its duel: else its policy would win untested, or play untrained.
            case [Offline(), Select(steps=0)] | [Offline(updates=0), Select()]:
                del stages[-2:]
    stages = _with_defaults(_with_steps(stages, situation.budget), situation)
    last = [stage for stage in stages if isinstance(stage, Training) or _validates(stage)][-1:]
    rival = "baseline" if situation.baseline else "policy that it starts from" if situation.inherited else ""
    if rival and not any(map(_validates, last)):
        notices.append(
            f"This recipe does not end with a Select, so its policy is not tested: keep the {rival} "
            "unless evaluate shows this one to be better."
        )
    return Plan(tuple(stages), situation, tuple(notices))


def _validates(stage: Stage) -> bool:
    return isinstance(stage, Select) and bool(stage.steps)


def _with_steps(stages: list[Any], budget: int) -> list[Stage]:
    """The stages that ask for no number of steps share what is left, the last taking the odd ones."""
    rest = budget - sum(map(steps_of, stages))
    takers = [at for at, stage in enumerate(stages) if getattr(stage, "steps", 0) is None]
    if rest < LEAST_STEPS * len(takers):
        totals = Counter[str]()
        for name, stage in zip(stage_names(stages), stages, strict=True):
            totals[name] += steps_of(stage)
        ((name, steps),) = totals.most_common(1)
        count = stage_names(stages).count(name)
        raise _TooSmallError(
            f"the recipe's stages need {budget - rest + LEAST_STEPS * len(takers):,} steps",
            f"lower {name}.steps" + (f", as {count} such stages take {steps:,} of them" if count > 1 else ""),
        )
    for order, at in enumerate(takers):
        share = rest // (len(takers) - order)
        stages[at], rest = replace(stages[at], steps=share), rest - share
    return stages


def _with_defaults(stages: list[Stage], situation: Situation) -> list[Stage]:
    """Fill in what follows from the stages before, and refuse an order that cannot work."""
    learners = dict.fromkeys(situation.inherited, True)
    data = {"all": situation.given_steps, "collected": situation.given_steps, "none": 0}
    spent = situation.given_steps
    for at, (name, stage) in enumerate(zip(stage_names(stages), stages, strict=True)):
        if isinstance(stage, Training):
            _check_learner(stage, name, situation, learners)
            stage = replace(stage, snapshots=stage.snapshots or _snapshots(stages, at, situation))
        elif isinstance(stage, Select | Collect) and not learners:
            raise InputError(f"The {name} stage has no policy yet: put an Online or Offline stage before it.")

        if isinstance(stage, Online):
            default = (
                0
                if stage.inherited(learners)
                else min(MOST_WARMUP, situation.budget // 10, steps_of(stage) // 2)
            )
            warmup = min(default if stage.warmup is None else stage.warmup, steps_of(stage))
            whole = stage.learner.needs.return_to_go is not None
            stage = replace(stage, warmup=warmup, block="episode" if whole else stage.block)
            data["all"] += steps_of(stage)
        elif isinstance(stage, Offline):
            if not data[stage.data]:
                raise InputError(
                    f"The offline stage would find no {stage.data!r} data: "
                    "put a stage that gathers some before it, or pass data=."
                )
            updates = min(spent // 2, MOST_OFFLINE_UPDATES) if stage.updates is None else stage.updates
            stage = replace(stage, updates=updates)
        elif isinstance(stage, Collect):
            data["all"], data["collected"] = (
                data["all"] + steps_of(stage),
                data["collected"] + steps_of(stage),
            )
        elif isinstance(stage, Select) and stage.steps:
            entrants = max(_entrants(stages, at, situation), LEAST_CANDIDATES)
            if stage.quota(entrants, situation.horizon, situation.baseline)[1] < min(
                LEAST_WINDOW, situation.horizon
            ):
                raise _TooSmallError(
                    f"{stage.steps:,} steps of validation cannot tell {entrants} candidates apart",
                    "raise select.steps",
                )

        if isinstance(stage, Training):
            learners[type(stage.learner).__name__] = True
        stages[at], spent = stage, spent + steps_of(stage)
    return stages


def _check_learner(stage: Training, name: str, situation: Situation, earlier: Mapping[str, bool]) -> None:
    learner, cls = stage.learner, type(stage.learner).__name__
    if situation.actions not in learner.actions:
        raise InputError(
            f"{cls} takes {' or '.join(learner.actions)} actions, and this environment's are "
            f"{situation.actions}: choose another recipe or learner."
        )
    if learner.builds_on and not stage.inherited(earlier):
        raise InputError(
            f"{cls} takes over from {learner.builds_on}: put a stage with that learner before it."
        )
    if name == "online" and situation.inherited and not stage.fresh and not stage.inherited(earlier):
        raise InputError(
            f"The run to start from trained {' and '.join(situation.inherited)}, which {cls} cannot take "
            "over: use that run's recipe, or pass the run as data=."
        )


def _snapshots(stages: Sequence[Stage], at: int, situation: Situation) -> int:
    """As many as the `Select` that follows can try beside its other entrants."""
    for stage in stages[at + 1 :]:
        if isinstance(stage, Training):
            break
        if isinstance(stage, Select) and stage.steps:
            return stage.room(situation.horizon, situation.baseline) - _standing(stage, situation)
    return 1


def _standing(select: Select, situation: Situation) -> int:
    return select.defend + bool(situation.inherited)


def _entrants(stages: Sequence[Stage], at: int, situation: Situation) -> int:
    select = stages[at]
    assert isinstance(select, Select)
    snapshots = [stage.snapshots or 1 for stage in stages[:at] if isinstance(stage, Training)]
    return sum(snapshots[-1:]) + _standing(select, situation)
