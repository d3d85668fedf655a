"""The options that say how to read a log, for every command that takes one."""

from dataclasses import asdict, dataclass
from typing import Annotated, Any, Literal

from cyclopts import Parameter

Columns = Annotated[list[str] | None, Parameter(consume_multiple=True)]
Text = Annotated[str | None, Parameter(allow_leading_hyphen=True)]


@Parameter(name="*", group="Reading a log")
@dataclass(frozen=True)
class LogOptions:
    """A command takes `log: LogOptions | None = None`, and passes `**given(log)` to `load_dataset`."""

    observation: Columns = None
    """The columns that the policy sees, in order. A * stands for any text."""
    action: Columns = None
    """The columns that the policy sets."""
    reward: Text = None
    """A column, or a formula over this row and the next, such as "-abs(next.temp - 21) - 0.1 * power"."""
    episode: str | None = None
    """The column that tells episodes apart."""
    step: str | None = None
    """The column that counts the steps of an episode."""
    time: str | None = None
    """The column of dates or times. A series is cut at its gaps."""
    unit: str | None = None
    """The column that tells buildings, machines or customers apart."""
    episode_length: int | None = None
    """Cut each series into windows of this many steps."""
    history: int | None = None
    """Give the policy this many latest rows."""
    gap: str | None = None
    """The longest time between rows that is no outage, such as 90s, 15min or 2h."""
    missing: Literal["error", "cut", "hold"] | None = None
    """At an empty cell: stop, cut the episode there, or hold the last value."""
    next_observation: Columns = None
    """The columns of the observation after the action."""
    terminated: str | None = None
    """The column that flags a true end, after which nothing more can be earned."""
    truncated: str | None = None
    """The column that flags an end by a time limit."""
    done: str | None = None
    """The column that flags an end of either kind."""
    done_means: Literal["terminated", "truncated"] | None = None
    """Which kind of end the done column flags."""
    time_limit: int | None = None
    """Episodes that are done after this many steps were truncated, and shorter ones terminated."""
    action_space: Text = None
    """Bounds (0..100, or 0..100,-1..1), labels (off,heat,cool), continuous or discrete."""
    categories: Columns = None
    """Columns to read as text categories, whatever they look like."""
    date_format: str | None = None
    """How dates are written, such as %d/%m/%Y."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, where a number such as 1,234 leaves it open."""
    encoding: str | None = None
    """Of text files that are not Unicode, such as cp1252."""
    sheet: str | None = None
    """The sheet of a workbook."""


def given(options: LogOptions | None) -> dict[str, Any]:
    """The options that were set, as arguments of `load_dataset`."""
    return {name: value for name, value in asdict(options or LogOptions()).items() if value is not None}
