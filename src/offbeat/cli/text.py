"""Reading options and printing results."""

import ast
import contextlib
import json
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Any

from cyclopts import Parameter

from offbeat.errors import InputError

Json = Annotated[bool, Parameter(name="--json", help="Print the result as JSON.")]
Settings = Annotated[
    list[str] | None,
    Parameter(name="--set", consume_multiple=True, help="KEY=VALUE settings, such as offline.updates=20k."),
]
EnvArgs = Annotated[
    list[str] | None,
    Parameter(name="--env-arg", help="KEY=VALUE for the environment's constructor or factory."),
]


def pairs(items: Sequence[str] | None, option: str, value: Callable[[str], Any] = str) -> dict[str, Any]:
    found = {}
    for item in items or ():
        key, equals, text = item.partition("=")
        if not (key.strip() and equals):
            raise InputError(f"{option} takes KEY=VALUE, not {item!r}.")
        found[key.strip()] = value(text.strip())
    return found


def env_args(items: Sequence[str] | None) -> dict[str, Any]:
    return pairs(items, "--env-arg", _literal)


def _literal(text: str) -> Any:
    """A number, a flag or a list where the text is one, and otherwise the text."""
    try:
        return ast.literal_eval(text.capitalize() if text.lower() in ("true", "false", "none") else text)
    except ValueError, SyntaxError:
        return text


@contextlib.contextmanager
def only_results_on_stdout() -> Iterator[None]:
    """Whatever a user's environment prints goes to stderr, with the progress."""
    sys.stdout.flush()
    stdout = os.dup(1)
    os.dup2(2, 1)  # for C libraries and child processes, which know nothing of sys.stdout
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(stdout, 1)
        os.close(stdout)


def show_json(result: Any) -> None:
    print(json.dumps(result, indent=1))


def show_table(rows: Sequence[dict[str, Any]]) -> None:
    """Aligned columns: text to the left, and whole numbers to the right."""
    columns = list({key: None for row in rows for key in row})
    lines = [[column.replace("_", " ") for column in columns]]
    lines += [[_cell(row.get(column)) for column in columns] for row in rows]
    for at, column in enumerate(columns):
        width = max(len(line[at]) for line in lines)
        numeric = any(isinstance(row.get(column), int) for row in rows)
        for line in lines:
            line[at] = line[at].rjust(width) if numeric else line[at].ljust(width)
    print("\n".join("  ".join(line).rstrip() for line in lines))


def _cell(value: Any) -> str:
    return "" if value is None else f"{value:,}" if isinstance(value, int) else str(value)
