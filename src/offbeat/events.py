"""What a run tells its listeners: the progress bar, TensorBoard and the user's `on_event`."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

Kind = Literal["stage", "updates", "episode", "monitor", "notice"]


@dataclass(frozen=True)
class Event:
    kind: Kind
    """A `stage` begins, a block of `updates` or an `episode` ends, `monitor` has a score, or a `notice`."""
    stage: str
    spent: int
    """Environment steps so far, out of `budget`."""
    budget: int
    updates: int
    """Updates so far, out of `planned_updates`."""
    planned_updates: int
    metrics: Mapping[str, float]
    """Losses for `updates`, `return` and `length` for `episode`, and `return` for `monitor`."""
    message: str


Listener = Callable[[Event], object]
"""Returns False to stop the run; any other result lets it go on."""


class Stopped(Exception):
    """A stop was asked for, and the run has reached a point where it loses nothing."""


class Events:
    """Keeps the run's position, and stamps it on each event."""

    def __init__(self, listeners: Sequence[Listener] = (), budget: int = 0, planned_updates: int = 0) -> None:
        self.listeners, self.budget, self.planned_updates = listeners, budget, planned_updates
        self.stage = ""
        self.spent = self.updates = 0
        self.notices: list[str] = []
        self.stopping = False

    def emit(self, kind: Kind, metrics: Mapping[str, float] | None = None, message: str = "") -> None:
        event = Event(
            kind,
            self.stage,
            self.spent,
            self.budget,
            self.updates,
            self.planned_updates,
            metrics or {},
            message,
        )
        for listener in self.listeners:
            if isinstance(answer := listener(event), bool | np.bool_) and not answer:
                self.stopping = True

    def notice(self, message: str) -> None:
        """Tell the user something, once."""
        if message not in self.notices:
            self.notices.append(message)
            self.emit("notice", message=message)

    def stop_if_asked(self) -> None:
        if self.stopping:
            raise Stopped


@contextlib.contextmanager
def stopping_on_interrupt(events: Events, folder: Path) -> Iterator[None]:
    """The first Ctrl-C or SIGTERM waits for the step in flight and for a checkpoint. A second does not."""
    interrupted = KeyboardInterrupt(
        f"Stopped. Every step is kept in {folder}: run the same command to go on."
    )
    asked = False

    def handle(*_: object) -> None:
        nonlocal asked
        if asked:
            raise interrupted
        asked = events.stopping = True

    with contextlib.ExitStack() as stack:
        for number, default in (signal.SIGINT, signal.default_int_handler), (signal.SIGTERM, signal.SIG_DFL):
            if threading.current_thread() is threading.main_thread() and signal.getsignal(number) is default:
                stack.callback(signal.signal, number, signal.signal(number, handle))
        yield
    if asked:
        raise interrupted
