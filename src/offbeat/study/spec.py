"""A study as its author wrote it: tasks, methods and seeds, with every grid written out."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from offbeat.errors import InputError, unknown
from offbeat.recipes.toml import read_toml
from offbeat.settings import Count, Positive, read
from offbeat.study.scores import RANDOM

PRESETS = Path(__file__).with_name("presets")
MONITOR = 10_000
"""Not a share of the budget, which would make every run new whenever a longer one is added."""

_COMMON = ("seeds", "budget", "settings")
_STUDY_KEYS = (
    *("title", "about", "extends", "tasks", "method", "reference", "paper_scale", "env_args"),
    *("episodes", "monitor", "monitor_episodes", *_COMMON),
)
_TASK_KEYS = (
    "env",
    "label",
    "env_args",
    "reference",
    "paper_random",
    "episodes",
    "monitor",
    "monitor_episodes",
)
_METHOD_KEYS = ("recipe", "label", "tasks", "versus", "paper", *_COMMON)


@dataclass(frozen=True)
class Task:
    label: str
    name: str
    """The label before a grid added to it."""
    env: Any
    env_args: Mapping[str, Any]
    reference: str
    """The task on which the reference method scores 100."""
    episodes: int
    monitor: int | None
    monitor_episodes: int
    paper_random: tuple[float, ...]


@dataclass(frozen=True)
class Method:
    label: str
    recipe: Any
    budget: int
    settings: Mapping[str, Any]
    variant: str
    """Its place in a grid of settings."""
    seeds: tuple[int, ...]
    tasks: tuple[str, ...]
    versus: tuple[str, ...]
    """The methods to compare it with, if not SAC at the same budget."""
    paper: Mapping[str, tuple[float, ...]]
    """A published mean, and perhaps its standard error, by task."""


@dataclass(frozen=True)
class Study:
    name: str
    title: str
    about: str
    tasks: tuple[Task, ...]
    methods: tuple[Method, ...]
    reference: str | None
    """The method that scores 100."""
    paper_scale: str


def presets() -> dict[str, str]:
    """Each preset's name and title."""
    return {path.stem: _table(path)["title"] for path in sorted(PRESETS.glob("*.toml"))}


def load_study(source: str | Path | Mapping[str, Any]) -> Study:
    """From a preset's name, a TOML file, or a mapping with the same keys."""
    if isinstance(source, Mapping):
        return _study("study", _extended(source, Path()))
    path = _locate(str(source), Path())
    try:
        return _study(path.stem, _table(path))
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def _locate(name: str, folder: Path) -> Path:
    if name.lower().endswith(".toml"):
        return (folder / name).resolve()
    known = {path.stem: path for path in sorted(PRESETS.glob("*.toml"))}
    if name not in known:
        raise unknown("preset", name, known)
    return known[name]


def _table(path: Path, seen: tuple[Path, ...] = ()) -> dict[str, Any]:
    if path in seen:
        raise InputError(f"{path.name} extends itself: remove its extends line.")
    table = read_toml(path)
    for method in _tables("method", table.get("method", [])):
        if isinstance(recipe := method.get("recipe"), str) and recipe.lower().endswith(".toml"):
            method["recipe"] = str(path.parent / recipe)
    return _extended(table, path.parent, (*seen, path))


def _extended(table: Mapping[str, Any], folder: Path, seen: tuple[Path, ...] = ()) -> dict[str, Any]:
    """A study that extends another adds methods and settings, and replaces whatever else it sets."""
    if "extends" not in table:
        return dict(table)
    base = _table(_locate(read("extends", table["extends"], str), folder), seen)
    methods = [*base.get("method", []), *_tables("method", table.get("method", []))]
    settings = _dotted("settings", base.get("settings", {})) | _dotted("settings", table.get("settings", {}))
    return {**base, **table, "method": methods, "settings": settings}


def _study(name: str, table: Mapping[str, Any]) -> Study:
    _check_keys("key of a study", table, _STUDY_KEYS)
    if not table.get("tasks") or not table.get("method"):
        raise InputError('A study needs tasks = ["..."] and at least one [[method]] table.')
    tasks = [task for entry in _listed(table["tasks"]) for task in _tasks(entry, table)]
    entries = _tables("method", table["method"])
    methods = [method for entry in entries for method in _methods(entry, table, tasks)]
    task_labels, method_labels = _labels("task", tasks), _labels("method", methods)
    if RANDOM in method_labels:
        raise InputError(f"{RANDOM!r} stands for the random policy: give the method another label.")
    # A study that extends another may have dropped tasks for which that one has values.
    published = () if "extends" in table else (label for method in methods for label in method.paper)
    for named in (*(task.reference for task in tasks), *published):
        if named not in task_labels:
            raise unknown("task", named, task_labels)
    for label in (table.get("reference"), *(label for method in methods for label in method.versus)):
        if label is not None and label not in method_labels:
            raise unknown("method", str(label), method_labels)
    return Study(
        name,
        read("title", table.get("title", name), str),
        read("about", table.get("about", ""), str),
        tuple(tasks),
        tuple(methods),
        table.get("reference"),
        read("paper_scale", table.get("paper_scale", "normalised"), Literal["normalised", "raw"]),
    )


def _tasks(entry: Any, study: Mapping[str, Any]) -> Iterator[Task]:
    entry = entry if isinstance(entry, Mapping) else {"env": entry}
    _check_keys("key of a task", entry, _TASK_KEYS)
    env, given = entry.get("env"), {**study, **entry}
    if not (isinstance(env, str) or callable(env)):
        raise InputError(f"A task's env is a name or a factory, as workers make their own, not {env!r:.60}.")
    default = Path(env).name if isinstance(env, str) and ".py:" in env else getattr(env, "__name__", env)
    name = read("a task's label", entry.get("label", default), str)
    arguments = {
        **_mapping("env_args", study.get("env_args", {})),
        **_mapping("env_args", entry.get("env_args", {})),
    }
    for variant, env_args in _grid(arguments):
        label = f"{name} {variant}".rstrip()
        yield Task(
            label,
            name,
            env,
            env_args,
            read("a task's reference", entry.get("reference", label), str),
            read("episodes", given.get("episodes", 20), Positive[int]),
            read("monitor", given.get("monitor", MONITOR), Count) or None,
            read("monitor_episodes", given.get("monitor_episodes", 5), Positive[int]),
            read("paper_random", entry.get("paper_random", ()), tuple[float, ...]),
        )


def _methods(entry: Mapping[str, Any], study: Mapping[str, Any], tasks: Sequence[Task]) -> Iterator[Method]:
    _check_keys("key of a method", entry, _METHOD_KEYS)
    given = {**study, **entry}
    for key in ("recipe", "budget"):
        if key not in given:
            raise InputError(f"A [[method]] has no {key}: add one.")
    recipe = given["recipe"]
    default = Path(recipe).stem if isinstance(recipe, str | Path) else "custom"
    name = read("a method's label", entry.get("label", default), str)
    settings = _dotted("settings", study.get("settings", {})) | _dotted("settings", entry.get("settings", {}))
    paper = {
        task: read(f"the paper's value for {task}", value, tuple[float, ...])
        for task, value in _mapping("paper", entry.get("paper", {})).items()
    }
    budgets = [read("budget", budget, Positive[int]) for budget in _listed(given["budget"])]
    for budget, (variant, chosen) in itertools.product(budgets, list(_grid(settings))):
        at = (
            f"@{steps_text(budget)}"
            if len(budgets) > 1 or ("budget" in entry and "label" not in entry)
            else ""
        )
        seeds, own = _seeds(given.get("seeds", 3)), chosen_tasks(entry.get("tasks"), tasks)
        label = f"{name}{at} {variant}".rstrip()
        versus = tuple(_listed(entry["versus"])) if "versus" in entry else ()
        yield Method(label, recipe, budget, chosen, variant, seeds, own, versus, paper)


def steps_text(steps: int) -> str:
    return f"{steps // 1000}K" if steps % 1000 == 0 else str(steps)


def _seeds(seeds: Any) -> tuple[int, ...]:
    if isinstance(seeds, list | tuple | range):
        return tuple(dict.fromkeys(read("a seed", seed, Count) for seed in _listed(list(seeds))))
    return tuple(range(read("seeds", seeds, Positive[int])))


def chosen_tasks(names: Any, tasks: Sequence[Task]) -> tuple[str, ...]:
    known = [name for task in tasks for name in (task.name, task.label)]
    names = known if names is None else _listed(names)
    for name in names:
        if name not in known:
            raise unknown("task", str(name), known)
    return tuple(task.label for task in tasks if task.name in names or task.label in names)


def _grid(values: Mapping[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Every combination of the lists' items, each with a label that names those that vary."""
    axes = {key: _listed(value) if isinstance(value, list) else [value] for key, value in values.items()}
    for key, axis in axes.items():
        if len(set(map(_text, axis))) < len(axis):
            raise InputError(f"{key} lists a value twice. A list is a grid: write [{axis}] for one list.")
    for items in itertools.product(*axes.values()):
        chosen = dict(zip(axes, items, strict=True))
        yield " ".join(f"{key}={_text(chosen[key])}" for key in axes if len(axes[key]) > 1), chosen


def _text(value: Any) -> str:
    return Path(value).name if isinstance(value, str) and ".py:" in value else str(value)


def _dotted(name: str, table: Any) -> dict[str, Any]:
    """TOML reads `offline.updates = 5` as nested tables. A table with a `type` is one value: a part."""
    flat: dict[str, Any] = {}
    for key, value in _mapping(name, table).items():
        if isinstance(value, Mapping) and "type" not in value:
            flat |= {f"{key}.{inner}": item for inner, item in _dotted(key, value).items()}
        else:
            flat[key] = value
    return flat


def _listed(value: Any) -> list[Any]:
    if isinstance(value, list | tuple) and not value:
        raise InputError("An empty list leaves nothing to run: give it an item, or leave it out.")
    return list(value) if isinstance(value, list | tuple) else [value]


def _mapping(name: str, value: Any) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise InputError(f"{name} must be a table, not {value!r:.60}.")
    return value


def _tables(name: str, value: Any) -> list[Any]:
    if not isinstance(value, list | tuple) or not all(isinstance(item, Mapping) for item in value):
        raise InputError(f"{name} must be a list of tables: write [[{name}]] above each.")
    return list(value)


def _check_keys(what: str, table: Mapping[str, Any], known: Sequence[str]) -> None:
    for key in table:
        if key not in known:
            raise unknown(what, str(key), known)


def _labels(what: str, things: Sequence[Task | Method]) -> list[str]:
    labels = [thing.label for thing in things]
    for label in labels:
        if labels.count(label) > 1:
            raise InputError(f"Two {what}s are called {label!r}: give one of them a label.")
    return labels
