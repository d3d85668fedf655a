from offbeat.cli import text
from offbeat.envs.tasks import TASKS
from offbeat.recipes.named import RECIPES


def recipes(*, as_json: text.Json = False) -> None:
    """List the named recipes."""
    rows = [
        {"recipe": name, "label": recipe.label, "stages": recipe.summary} for name, recipe in RECIPES.items()
    ]
    (text.show_json if as_json else text.show_table)(rows)


def tasks(*, as_json: text.Json = False) -> None:
    """List the named tasks."""
    rows = [
        {"task": name, "horizon": task.horizon, "extra": task.extra, "description": task.description}
        for name, task in TASKS.items()
    ]
    (text.show_json if as_json else text.show_table)(rows)
