"""The recipes that have names. Listing them imports none of their code."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from offbeat.errors import unknown


@dataclass(frozen=True)
class Named:
    label: str
    """The paper's own name for it, which is accepted too."""
    summary: str
    module: str
    pick: Callable[[ModuleType], Any]
    """Finds in that module the function from a situation to stages."""

    def stages(self, situation: Any) -> list[Any]:
        return self.pick(importlib.import_module(f"offbeat.recipes.{self.module}"))(situation)


def _process(label: str, summary: str, offline: str, data: str, finetune: bool = False) -> Named:
    return Named(label, summary, "paper_a", lambda module: module.process(offline, data, finetune))


RECIPES = {
    "auto": Named(
        "",
        "The default: NormSAC, NormDQN or Rainbow, by the spaces, selection, and an offline challenger",
        "auto",
        lambda module: module.auto,
    ),
    "sac": Named("SAC", "SAC for the whole budget", "paper_a", lambda module: module.sac),
    "sac-val": Named("", "SAC, then selection among its snapshots", "paper_a", lambda module: module.sac_val),
    "iql-buffer": _process("IQL(SAC)", "SAC, IQL on its buffer, selection", "iql", "buffer"),
    "iql-newdata": _process(
        "SAC+IQL", "SAC, selection, IQL on the winner's episodes, selection", "iql", "newdata"
    ),
    "calql-buffer": _process("CalQL(SAC)", "iql-buffer with Cal-QL", "calql", "buffer"),
    "calql-newdata": _process("SAC+CalQL", "iql-newdata with Cal-QL", "calql", "newdata"),
    "iql-buffer-ft": _process("IQL(SAC)+FT[IQL]", "iql-buffer, then IQL online", "iql", "buffer", True),
    "iql-newdata-ft": _process("SAC+IQL+FT[IQL]", "iql-newdata, then IQL online", "iql", "newdata", True),
    "iql-buffer-pex": _process("IQL(SAC)+FT[PEX]", "iql-buffer, then PEX", "pex", "buffer", True),
    "iql-newdata-pex": _process("SAC+IQL+FT[PEX]", "iql-newdata, then PEX", "pex", "newdata", True),
    "calql-buffer-ft": _process(
        "CalQL(SAC)+FT[CalQL]", "calql-buffer, then Cal-QL online", "calql", "buffer", True
    ),
    "calql-newdata-ft": _process(
        "SAC+CalQL+FT[CalQL]", "calql-newdata, then Cal-QL online", "calql", "newdata", True
    ),
    "iql-buffer-auto": Named(
        "", "iql-buffer, then auto's fine-tuning, which must beat it", "auto", lambda module: module.after_iql
    ),
    "rainbow": Named("Rainbow", "Rainbow for the whole budget", "paper_b", lambda module: module.rainbow),
    "iorl": Named(
        "IORL",
        "Rounds of exploring with a fixed policy, learning offline and selection",
        "paper_b",
        lambda module: module.iorl,
    ),
}


def canonical(name: str) -> str:
    """Our name for a recipe that is given by either name, in any letter case."""
    wanted = "".join(name.lower().split()).replace("_", "-").replace("cal-ql", "calql")
    for ours, recipe in RECIPES.items():
        if wanted and wanted in (ours, recipe.label.lower()):
            return ours
    raise unknown("recipe", name, RECIPES)
