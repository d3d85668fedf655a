"""What makes a run the same run, so that a command resumes its own folder and overwrites no other."""

import re
import time
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import astuple, replace
from pathlib import Path
from typing import Any

from offbeat.errors import InputError
from offbeat.policy.frozen import Policy
from offbeat.recipes.fingerprint import code_fingerprint, digest, fingerprint
from offbeat.recipes.parts import build, describe, is_ours
from offbeat.recipes.plan import Plan

_MAY_CHANGE = ("recipe", "settings")
"""These only lead to the plan, which is compared itself."""


def settings_digest(settings: Mapping[str, Any], own_plan: Plan | None) -> str | None:
    """Stands for all that shapes the plan besides a recipe's name. How failures are handled does not."""
    if own_plan is not None:
        return digest(own_plan.to_json())
    shaping = {key: describe(value) for key, value in settings.items() if key not in ("restarts", "timeout")}
    return digest(shaping) if shaping else None


def function_digest(given: Any, function: Any) -> str | None:
    """Stands for a baseline or a guard: `given` is the argument, and `function` what it led to."""
    if function is None:
        return None
    if isinstance(function, Policy):
        return fingerprint(astuple(function.actor))
    return file_digest(given) or code_fingerprint(function)


def file_digest(given: Any) -> str | None:
    """Stands for `file.py:name` as it is now; None for anything else."""
    file, _, name = given.rpartition(":") if isinstance(given, str) else ("", "", "")
    return digest(name, Path(file).read_bytes()) if file.endswith(".py") else None


def default_folder(request: Mapping[str, Any], names: list[str] | None) -> Path:
    """Under `runs/`. The same arguments give the same folder, if the code among them is given by `names`."""
    name = re.sub(r"[^\w.-]+", "-", f"{Path(request['env'] or 'env').name}-{request['recipe'] or 'custom'}")
    name = f"{name}-{request['budget']}-seed{request['seed']}"
    if names is None:
        return Path("runs", f"{name}-{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:4]}")
    plain = request["recipe"] and request["envs"] == 1 and ":" not in request["env"]
    extras = any(request[key] for key in ("settings", "env_args", "data", "start", "baseline", "guard"))
    return Path("runs", name if plain and not extras else f"{name}-{digest(request, names)[:6]}")


def stored_plan(folder: Path, stored: Mapping[str, Any], header: Mapping[str, Any], plan: Plan) -> Plan:
    """The plan to resume with, or a refusal that names the first thing that differs."""
    old, new = ({**found["request"], "spaces": found["spaces"]} for found in (stored, header))
    if new["recipe"] and old == new and is_ours(stored["plan"]):
        # A named recipe may resolve differently in a later release, and a run keeps the plan it began with.
        stages = (build("stage", stage, plan.situation.actions) for stage in stored["plan"])
        return replace(plan, stages=tuple(stages))
    if None in (old["env"], new["env"]):
        old["env"] = new["env"]  # a factory or an instance is known only by its spaces
    for found, side in ((stored, old), (header, new)):
        side.update(dict.fromkeys(_MAY_CHANGE))
        side["recipe"] = ", ".join(found["names"])
        side.update({f"{name} (stage {at + 1})": found["plan"][at] for at, name in enumerate(found["names"])})
    for key, before, now in _differences(old, new):
        if key.endswith(".code"):
            what = f"other code for its {key.removesuffix('.code')}"
        elif key.startswith(("spaces", "data", "start")):
            what = f"other {key.partition('.')[0]}"
        else:
            what = f"{key} = {before}, not {now}"
        raise InputError(
            f"{folder} holds a run with {what}: repeat its arguments to resume it, or choose another folder "
            "and pass this one as start= to go on from its learner or as data= to reuse its episodes."
        )
    return plan


def changed_functions(
    folder: Path, stored: Mapping[str, Any], header: Mapping[str, Any], finished: bool
) -> list[str]:
    """A notice for each piece of code that was replaced. Mending one must not cost the paid steps."""
    old = stored["functions"]
    roles = [role for role, now in header["functions"].items() if now and old[role] and now != old[role]]
    if roles and finished:
        raise InputError(
            f"{folder} holds a finished run with another {roles[0]}: choose another folder, and pass this "
            "one as start= to go on from its learner or as data= to reuse its episodes."
        )
    return [f"The {role} was changed part-way through this run." for role in roles]


def _differences(old: Any, new: Any, key: str = "") -> Iterator[tuple[str, Any, Any]]:
    if isinstance(old, dict) and isinstance(new, dict):
        for name in {**old, **new}:
            yield from _differences(old.get(name), new.get(name), f"{key}.{name}" if key else name)
    elif old != new:
        yield key, old, new
