"""The `offbeat` command. It parses and prints, and imports the library only once a command runs."""

import gc
import os
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

from cyclopts import App, CycloptsError, Parameter

from offbeat.cli import collect, data, evaluate, export, improve, lists, report, study, train
from offbeat.errors import OffbeatError

app = App(
    name="offbeat",
    help="The best policy from a limited number of environment steps, and better ones from its logs.",
    help_format="plaintext",  # a Markdown parser would add a fifth to the time of --help
    suppress_keyboard_interrupt=False,
    default_parameter=Parameter(negative=()),
)
for _command in (
    train.train,
    evaluate.evaluate,
    collect.collect,
    study.study,
    report.report,
    improve.improve,
    export.export,
    data.data,
    lists.recipes,
    lists.tasks,
):
    app.command(_command)


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    gc.set_threshold(50_000)  # at the default, collecting takes a tenth of the time that JAX needs to start
    sys.path.append(os.curdir)  # so that module:name finds the user's modules, as it does in Python
    warnings.formatwarning = lambda message, *_: f"offbeat: {message}\n"  # type: ignore[assignment]
    try:
        app(arguments, exit_on_error=False, print_error=False)
    except (OffbeatError, CycloptsError) as error:
        print(f"offbeat: {' '.join(str(error).split())}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt as interrupt:
        print(f"offbeat: {str(interrupt) or 'Stopped.'}", file=sys.stderr)
        sys.exit(130)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    sys.exit(0)
