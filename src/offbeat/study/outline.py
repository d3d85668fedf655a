"""What a report needs to know of a study besides its scores, as JSON."""

from collections.abc import Sequence
from typing import Any

from offbeat.recipes.plan import recipe_name
from offbeat.study.spec import Method, Study

_ONLINE_ONLY = ("sac", "rainbow")


def outline(study: Study) -> dict[str, Any]:
    controls = [method for method in study.methods if recipe_name(method.recipe) in _ONLINE_ONLY]
    reference = study.reference or (controls or study.methods)[0].label
    controls += [method for method in study.methods if method.label == reference]
    return {
        "title": study.title,
        "about": study.about,
        "reference": reference,
        "paper_scale": study.paper_scale,
        "tasks": [
            {key: getattr(task, key) for key in ("label", "reference", "episodes", "paper_random")}
            for task in study.tasks
            if any(task.label in method.tasks for method in study.methods)
        ],
        "methods": [
            {
                "label": method.label,
                "budget": method.budget,
                "versus": method.versus or _control(method, controls),
                "paper": method.paper,
            }
            for method in study.methods
        ],
    }


def _control(method: Method, controls: Sequence[Method]) -> list[str]:
    """The first with the same budget and a task in common, from the same place in a grid if there is one."""
    equal = [one for one in controls if one.budget == method.budget and set(one.tasks) & set(method.tasks)]
    equal.sort(key=lambda other: not set(other.variant.split()) <= set(method.variant.split()))
    return [other.label for other in equal[:1] if other is not method]
