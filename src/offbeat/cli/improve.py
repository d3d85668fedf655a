import sys
from typing import TYPE_CHECKING

import offbeat
from offbeat.cli import text
from offbeat.cli.log_options import LogOptions, given
from offbeat.errors import InputError

if TYPE_CHECKING:
    from offbeat.events import Event


def improve(
    *data: str,
    out: str,
    learner: str | None = None,
    seed: int = 0,
    settings: text.Settings = None,
    baseline: str | None = None,
    restore: int | None = None,
    log: LogOptions | None = None,
    as_json: text.Json = False,
) -> None:
    """Learn a policy from logs, and judge it against the one in service. Run it again with new logs.

    Args:
        data: Log files, folders or globs, runs, or what deploy recorded.
        out: The folder that keeps the data, the rounds and the policy in service.
        learner: iql, calql, cql, bcq, crr, bc or file.py:Class. By default several that suit the data.
        seed: The same seed gives the same policy on the same machine.
        baseline: Today's controller, as file.py:function, if the logs are not simply its own.
        restore: Train nothing, and put this round back in service; 0 is your own controller.
    """
    if restore is not None:
        if data:
            raise InputError("--restore trains nothing: leave the data out.")
        _restore(out, restore, as_json)
        return
    chosen = text.pairs(settings, "--set")
    with text.only_results_on_stdout():
        result = offbeat.improve(
            list(data), out, learner, seed, chosen, baseline=baseline, on_event=_progress, **given(log)
        )
    if as_json:
        text.show_json(result.to_json())
    else:
        print(result.summary())


def _restore(out: str, number: int, as_json: bool) -> None:
    from offbeat.rounds.folder import Rounds

    Rounds(out).restore(number)
    if as_json:
        text.show_json({"in_service": number or None})
    else:
        print(f"Round {number}'s policy is in service." if number else "Your own controller is in service.")


def _progress(event: Event) -> None:
    if event.kind == "stage":
        print(event.message, file=sys.stderr)
