"""What a run tells its listeners: the progress bar, TensorBoard and the user's `on_event`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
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
