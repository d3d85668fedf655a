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


class _Inherited(dict[str, Any]):
    """A method of the study that is extended, which may name tasks that have since been dropped."""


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
        if _is_named(recipe := method.get("recipe")):
            method["recipe"] = [
                str(path.parent / name) if name.lower().endswith(".toml") else name
                for name in _listed(recipe)
            ]
    return _extended(table, path.parent, (*seen, path))


def _extended(table: Mapping[str, Any], folder: Path, seen: tuple[Path, ...] = ()) -> dict[str, Any]:
    """A study that extends another adds methods and settings, and replaces whatever else it sets."""
    if "extends" not in table:
        return dict(table)
    base = _table(_locate(read("extends", table["extends"], str), folder), seen)
    methods = [*map(_Inherited, base.get("method", [])), *_tables("method", table.get("method", []))]
    settings = _dotted("settings", base.get("settings", {})) | _dotted("settings", table.get("settings", {}))
    merged = {**base, **table, "method": methods, "settings": settings}
    if table.get("tasks") and base.get("tasks"):
        merged["tasks"] = [_as_defined(entry, _listed(base["tasks"])) for entry in _listed(table["tasks"])]
    return merged


def _as_defined(name: Any, tasks: Sequence[Any]) -> Any:
    """The table that defines this task, with its arguments and reference, or else the name itself."""
    tables = (task for task in tasks if isinstance(task, Mapping))
    return next((task for task in tables if task.get("label", task.get("env")) == name), name)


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
    for task in tasks:
        if task.reference not in task_labels:
            raise InputError(f"{task.label} is normalised by the task {task.reference!r}: add it to tasks.")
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
            _published("paper_random", entry.get("paper_random", ())),
        )


def _methods(entry: Mapping[str, Any], study: Mapping[str, Any], tasks: Sequence[Task]) -> Iterator[Method]:
    _check_keys("key of a method", entry, _METHOD_KEYS)
    given = {**study, **entry}
    for key in ("recipe", "budget"):
        if key not in given:
            raise InputError(f"A [[method]] has no {key}: add one.")
    settings = _dotted("settings", study.get("settings", {})) | _dotted("settings", entry.get("settings", {}))
    strict, labels = not isinstance(entry, _Inherited), [task.label for task in tasks]
    paper = {
        task: _published(f"the paper's value for {task}", value)
        for task, value in _mapping("paper", entry.get("paper", {})).items()
    }
    if strict:
        _check_keys("task", paper, labels)
    seeds, own = _seeds(given.get("seeds", 3)), chosen_tasks(entry.get("tasks"), tasks, strict)
    versus = tuple(_listed(entry["versus"])) if "versus" in entry else ()
    budgets = [read("budget", budget, Positive[int]) for budget in _listed(given["budget"])]
    show_budget = len(budgets) > 1 or ("budget" in entry and "label" not in entry)
    grid = itertools.product(_recipes(entry), budgets, _grid(settings))
    for (name, recipe), budget, (variant, chosen) in grid:
        at = f"@{steps_text(budget)}" if show_budget else ""
        label = f"{name}{at} {variant}".rstrip()
        yield Method(label, recipe, budget, chosen, variant, seeds, own, versus, paper)


def _recipes(entry: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Each with its name. A list of names is a grid, and any other list is one recipe's stages."""
    named = _is_named(entry["recipe"])
    recipes = _listed(entry["recipe"]) if named else [entry["recipe"]]
    for recipe in recipes:
        default = Path(recipe).stem if named else "custom"
        label = read("a method's label", entry.get("label", default), str)
        yield f"{label} {default}" if "label" in entry and len(recipes) > 1 else label, recipe


def _is_named(recipe: Any) -> bool:
    return all(isinstance(item, str | Path) for item in _listed(recipe))


def _published(name: str, value: Any) -> tuple[float, ...]:
    numbers: tuple[float, ...] = read(name, value, tuple[float, ...])
    if len(numbers) > 2 or min(numbers[1:], default=0) < 0:
        raise InputError(f"{name} must be a mean, or a mean and its standard error, not {value!r:.60}.")
    return numbers


def steps_text(steps: int) -> str:
    return f"{steps // 1000}K" if steps % 1000 == 0 else str(steps)


def _seeds(seeds: Any) -> tuple[int, ...]:
    if isinstance(seeds, list | tuple | range):
        return tuple(dict.fromkeys(read("a seed", seed, Count) for seed in _listed(list(seeds))))
    return tuple(range(read("seeds", seeds, Positive[int])))


def chosen_tasks(names: Any, tasks: Sequence[Task], strict: bool = True) -> tuple[str, ...]:
    known = [name for task in tasks for name in (task.name, task.label)]
    names = known if names is None else _listed(names)
    for name in names:
        if strict and name not in known:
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
        if not label.strip():
            raise InputError(f"A {what}'s label is empty: fill it, or leave it out.")
        if labels.count(label) > 1:
            raise InputError(f"Two {what}s are called {label!r}: give one of them a label.")
    return labels
