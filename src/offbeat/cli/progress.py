"""The progress bar, on stderr. It draws only when an event arrives, and so never between a rig's steps."""

import time
from collections import deque
from datetime import timedelta
from statistics import fmean

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from offbeat.events import Event
from offbeat.summary import number


class TimeLeft:
    """Prices a step from the stretches without updates, and an update from the rest of the time."""

    def __init__(self) -> None:
        self._last: tuple[float, Event] | None = None
        self._bare_seconds = self._seconds = 0.0
        self._bare_steps = self._steps = self._updates = 0

    def see(self, event: Event, now: float) -> None:
        # A resumed run counts its earlier updates all at once, before a stage's first event.
        if self._last and self._last[1].kind != "stage" and event.kind != "stage":
            then, before = self._last
            seconds, steps, updates = now - then, event.spent - before.spent, event.updates - before.updates
            self._seconds, self._steps, self._updates = (
                self._seconds + seconds,
                self._steps + steps,
                self._updates + updates,
            )
            if not self._updates or event.stage in ("select", "collect"):
                self._bare_seconds, self._bare_steps = self._bare_seconds + seconds, self._bare_steps + steps
        self._last = now, event

    def share_and_seconds(self, event: Event) -> tuple[float, float | None]:
        """How much of the run is done, and the time for the rest once that can be told."""
        if not self._updates:
            return (event.spent + event.updates) / (event.budget + event.planned_updates), None
        per_step = self._bare_seconds / max(self._bare_steps, 1)
        per_update = max(self._seconds - per_step * self._steps, 0) / self._updates
        total = per_step * event.budget + per_update * event.planned_updates
        done = per_step * event.spent + per_update * event.updates
        return done / total, max(total - done, 0)


class ProgressBar:
    """A listener. Without a terminal, it prints a line for each stage and one every half minute."""

    def __init__(self) -> None:
        self._console = Console(stderr=True)
        columns = TextColumn("{task.fields[stage]:<8}"), BarColumn(20), TextColumn("{task.description}")
        self._bar = Progress(
            *columns, console=self._console, auto_refresh=False, transient=True, redirect_stdout=False
        )
        self._task = self._bar.add_task("", total=1, stage="starting")
        self._returns: deque[float] = deque(maxlen=10)
        self._time_left, self._drawn_at = TimeLeft(), 0.0

    def __enter__(self) -> ProgressBar:
        if self._console.is_terminal:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._console.is_terminal:
            self._bar.stop()

    def __call__(self, event: Event) -> None:
        now, terminal = time.monotonic(), self._console.is_terminal
        self._time_left.see(event, now)
        if event.kind == "notice":
            self._console.print(event.message, markup=False, highlight=False, soft_wrap=True)
        elif event.kind == "episode" and "return" in event.metrics:
            self._returns.append(event.metrics["return"])
        if event.kind != "stage" and now - self._drawn_at < (0.25 if terminal else 30):
            return
        self._drawn_at = now
        share, seconds = self._time_left.share_and_seconds(event)
        parts = [f"{event.budget - event.spent:,} steps left"]
        parts += [f"recent return {number(fmean(self._returns))}"] if self._returns else []
        parts += [] if seconds is None else [f"{timedelta(seconds=round(seconds))} to go"]
        if terminal:
            self._bar.update(
                self._task, completed=share, description=", ".join(parts), stage=event.stage, refresh=True
            )
        else:
            self._console.print(f"{event.stage}: {', '.join(parts)}", markup=False, highlight=False)
