"""Returns and losses for TensorBoard."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from offbeat.errors import require
from offbeat.events import Event, Listener

_UPDATES_BETWEEN_POINTS = 200


@contextlib.contextmanager
def tensorboard_listener(folder: Path) -> Iterator[Listener]:
    """Returns are plotted against steps, and losses against updates."""
    writer = require("tensorboardX", "tensorboard", "TensorBoard output").SummaryWriter(str(folder))
    due = 0

    def listen(event: Event) -> None:
        nonlocal due
        if event.kind == "updates":
            if event.updates < due:
                return
            due = event.updates + _UPDATES_BETWEEN_POINTS
        group = "monitor" if event.kind == "monitor" else event.stage
        for name, value in event.metrics.items():
            writer.add_scalar(
                f"{group}/{name}", value, event.updates if event.kind == "updates" else event.spent
            )

    with contextlib.closing(writer):
        yield listen
