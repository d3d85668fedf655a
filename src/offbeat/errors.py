"""The errors that offbeat raises on purpose. Each is one sentence: the thing, the place and the way out."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class OffbeatError(Exception):
    """Base of every error that the command prints as a sentence, without a traceback."""


class InputError(OffbeatError, ValueError):
    """Something that the user gave cannot be used."""


class RunError(OffbeatError, RuntimeError):
    """The environment, the learner or the disk failed part-way. Every paid step is kept."""


class EnvironmentFailedError(RunError):
    """It failed and cannot be rebuilt. The learner is sound, so what it has learned can be saved."""


def unknown(what: str, name: str, known: Iterable[str]) -> InputError:
    """An error for a name that does not exist, suggesting the nearest that does."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    nearest = difflib.get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.5)
    if nearest:
        return InputError(f"Unknown {what} {name!r}: did you mean {by_lower_case[nearest[0]]!r}?")
    names = list(by_lower_case.values())
    listed = ", ".join(names[:20]) + (", ..." if len(names) > 20 else "")
    return InputError(f"Unknown {what} {name!r}: choose from {listed}.")


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say which extra installs it."""
    try:
        found = importlib.import_module(module)
        if found.__file__ is None:  # only a folder of that name, in the working directory
            raise ModuleNotFoundError(name=module)
        return found
    except ModuleNotFoundError as error:
        raise InputError(
            f"{purpose} needs the '{extra}' extra ({error.name} is missing): "
            f'run pip install ".[{extra}]" in your copy of offbeat.'
        ) from error
