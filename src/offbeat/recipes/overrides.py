"""The user's `settings`, laid over a recipe's stages."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal

from offbeat.errors import unknown
from offbeat.nets.products import has_bfloat16
from offbeat.recipes.parts import assign, keys
from offbeat.settings import Count, Positive, Share, read
from offbeat.stages.base import Stage
from offbeat.stages.repeat import Repeat
from offbeat.stages.training import Training

FIXED_KEYS: dict[str, Any] = {
    "effort": Positive[float],
    "online.warmup": Count | None,
    "online.block": Positive[int] | Literal["episode"],
    "offline.updates": Count | None,
    "offline.sampler": Any,
    "collect.explorer": Any,
}
"""Accepted with every recipe, so that one set of settings serves a comparison of several."""


@dataclass(frozen=True)
class RunSettings:
    """The settings that belong to no one stage."""

    discount: Share | None = None
    """Sets every learner's."""
    horizon: Positive[int] | None = None
    """The most steps in an episode. By default the environment's own limit, or else 1,000."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    restarts: Count | None = None
    """How many times a failed simulator is rebuilt. By default 3, and once more for each 100 steps taken."""
    timeout: Positive[float] | None = None
    """Seconds after which a reset or a step counts as hung. It puts the simulator in its own process."""

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> RunSettings:
        given = [field for field in fields(cls) if field.name in settings]
        return cls(**{field.name: read(field.name, settings[field.name], field.type) for field in given})

    @property
    def bfloat16(self) -> bool:
        return has_bfloat16() if self.precision == "auto" else self.precision == "bfloat16"


def stage_names(stages: Sequence[Stage]) -> list[str]:
    """Each is named after its kind, and an `Online` after the first is `finetune`."""
    names: list[str] = []
    for stage in stages:
        name = type(stage).__name__.lower()
        names.append("finetune" if name == "online" and name in names else name)
    return names


def override(
    recipe: Sequence[Stage | Repeat], settings: Mapping[str, Any], kind: str
) -> tuple[list[Stage], list[str]]:
    """The stages written out, with the settings applied; and a notice for each fixed key that is not used."""
    run_keys = [field.name for field in fields(RunSettings)]
    if any(isinstance(part, Repeat) for part in recipe):
        run_keys.append("repeat.rounds")
    stages = list(_written_out(recipe, settings.get("repeat.rounds"), kind))
    names, notices = _all_names(stages), []
    if (discount := RunSettings.of(settings).discount) is not None:
        learning = (
            name
            for name, stage in zip(stage_names(stages), stages, strict=True)
            if isinstance(stage, Training)
        )
        settings = {f"{name}.learner.discount": discount for name in learning} | dict(settings)
    # A part is replaced before its own settings are set, and the narrower name has the last word.
    for key in sorted(
        settings.keys() - set(run_keys), key=lambda key: (key.count("."), "_" in key.split(".")[0], key)
    ):
        owner, _, setting = key.partition(".")
        places = [at for at, stage in enumerate(stages) if owner in names[at] and setting in keys(stage)]
        for at in places:
            stages[at] = assign(stages[at], setting, settings[key], owner, kind)
        if not places and key in FIXED_KEYS:
            read(key, settings[key], FIXED_KEYS[key])
            notices.append(f"The setting {key} has no effect, as this recipe has no use for it.")
        elif not places:
            known = [
                f"{name}.{key}"
                for at, stage in enumerate(stages)
                for name in names[at]
                for key in keys(stage)
            ]
            raise unknown("setting", key, [*run_keys, *FIXED_KEYS, *known])
    return stages, notices


def _written_out(recipe: Sequence[Stage | Repeat], rounds: Any, kind: str) -> Iterator[Stage]:
    for part in recipe:
        if isinstance(part, Repeat):
            repeat = part if rounds is None else assign(part, "rounds", rounds, "repeat", kind)
            for _ in range(repeat.rounds):
                yield from _written_out(repeat.stages, None, kind)
        else:
            yield part


def _all_names(stages: Sequence[Stage]) -> list[set[str]]:
    """A `select` or `collect` also answers to the stage that trained its policy, as in `online_select`."""
    names, trained = [], "start"
    for stage, name in zip(stages, stage_names(stages), strict=True):
        trained = name if isinstance(stage, Training) else trained
        names.append({name, f"{trained}_{name}"} if name in ("select", "collect") else {name})
    return names
