"""Which rows of a sorted log are steps, and where its episodes begin and end."""

from dataclasses import dataclass

import numpy as np

from offbeat.data.formats.table import Cells, Words
from offbeat.data.logs.ends import terminations
from offbeat.data.logs.formula import Formula
from offbeat.data.logs.log import Log, empty, same
from offbeat.data.logs.order import Order, latest
from offbeat.errors import InputError
from offbeat.summary import counted


@dataclass
class Episodes:
    """Each array has an entry for each episode, whose steps are the rows `first` to `last`."""

    first: np.ndarray
    last: np.ndarray
    terminated: np.ndarray
    complete: np.ndarray
    followed: np.ndarray
    """The row after `last` holds the last observation."""
    explicit: np.ndarray
    """The next-observation columns of `last` hold it."""
    end: np.ndarray
    """What ended it, as a position in `ENDS`."""


ENDS = ("flag", "last row", "window", "gap", "empty cell", "next observation")


class Rows:
    """A row holds an observation, the action taken on seeing it, and the reward that this earned."""

    def __init__(self, log: Log, order: Order, reward: Formula) -> None:
        self.log, self.options, self.formula = log, log.options, reward
        self.together, self.joined = order.together, order.joined
        self.done_reading = ""
        names = {role: getattr(self.options, role) for role in ("terminated", "truncated", "done")}
        flags = {role: log.flags(name) for role, name in names.items() if name}
        self.flagged = bool(flags)
        self.ended = np.zeros(log.size, bool)
        for flag in flags.values():
            self.ended |= flag > 0
        self.idle = self._idle()
        self.closing = ~self.joined if any(following for _, following in reward.uses) else self.idle
        """The rows that only hold an episode's last observation."""
        self.usable = ~self.closing
        for role, flag in flags.items():
            if self.options.missing != "hold":
                self.usable &= ~self._lacking(names[role], flag < 0, ~self.closing)
        self.ended = self._on_steps(self.ended)
        self.terminated = self._terminated({role: self._on_steps(flag > 0) for role, flag in flags.items()})

    def values(self, name: str, rows: np.ndarray | None = None) -> Cells:
        """A column at these rows, with its last value held over empty cells if that was asked for."""
        if self.options.missing == "hold" and (blank := self.log.empty(name)).any():
            held = latest(~blank | ~_before(self.joined))
            rows = held if rows is None else held[rows]
        return self.log.values(name, rows)

    def _idle(self) -> np.ndarray:
        """The rows after an episode's last step that hold no action. Also ends `joined` at each end."""
        idle = _before(self.joined) & (~self.joined | self.ended | _before(self.ended))
        for name in self.options.action or ():
            idle &= self.log.empty(name)
        if idle.any() and self.formula.column:
            idle &= self.log.empty(self.formula.column)
        end = idle | (self.ended & ~_after(idle))
        self.joined &= ~end
        self.together &= ~end
        return idle

    def _on_steps(self, flag: np.ndarray) -> np.ndarray:
        """A flag on a closing row belongs to the step before."""
        return (flag | (_after(flag & self.closing) & self.joined)) & ~self.closing

    def _terminated(self, flags: dict[str, np.ndarray]) -> np.ndarray:
        if "terminated" in flags:
            return flags["terminated"]
        if "truncated" in flags or not flags:
            return self.ended & ~flags.get("truncated", self.ended)
        done, terminated = np.flatnonzero(self.ended), np.zeros(self.log.size, bool)
        lengths = done - latest(~_before(self.together))[done] + 1
        # A last row that lacks only the next row's reward still counted toward the time limit.
        lengths += _after(self.closing & ~self.idle)[done]
        terminated[done], self.done_reading = terminations(self.log, lengths)
        return terminated

    def _lacking(self, name: str, blank: np.ndarray, needed: np.ndarray | bool = True) -> np.ndarray:
        """The needed rows that are empty; an error unless the user said what to do with them."""
        blank = blank & needed
        if blank.any() and self.options.missing not in ("cut", "hold"):
            raise InputError(
                f"{self.log.place(int(blank.argmax()), name)}: empty, NaN or infinite. Fill it, or give "
                "--missing cut to end the episode there, or --missing hold to keep the last value."
            )
        return blank

    def _check(self, name: str, needed: np.ndarray | bool = True) -> np.ndarray:
        blank = self._lacking(name, self.log.empty(name), needed)
        if blank.any():
            verb = "Held the last value over" if self.options.missing == "hold" else "Cut at"
            first = self.log.place(int(blank.argmax()), name)
            notice = f"{verb} {counted(int(blank.sum()), 'empty cell')}, the first at {first}."
            self.log.notices += [] if notice in self.log.notices else [notice]
            return empty(self.values(name)) & needed
        return blank

    def rewards(self) -> np.ndarray:
        """Each row's. Those that cannot be worked out are no longer usable."""
        for name, following in self.formula.uses:
            blank = self._check(name, _before(self.joined) if following else ~self.closing)
            self.usable &= ~(_after(blank) if following else blank)

        def read(name: str, following: bool) -> Cells:
            column = self.values(name)
            if isinstance(column, Words):
                return Words(np.roll(column.codes, -1), column.labels) if following else column
            return np.roll(column, -1, axis=0) if following else column

        rewards = np.broadcast_to(self.formula.evaluate(read), self.log.size)
        for label in self.formula.absent:
            self.log.notices.append(f"The reward compares with {label!r}, which no row holds.")
        self.usable &= ~self._lacking(self.formula.text, ~np.isfinite(rewards), self.usable)
        return rewards

    def episodes(self) -> Episodes:
        """Call `rewards` first."""
        options, size = self.options, self.log.size
        seen = np.ones(size, bool)
        for name in options.observation or ():
            seen &= ~self._check(name)
        for name in options.action or ():
            self.usable &= ~self._check(name, ~self.closing)
        step = self.usable & seen
        if not step.any():
            raise InputError(
                f"{self.log.source} holds no whole step: an observation, an action and a reward."
            )
        if (alone := self.closing & ~_before(self.joined) & ~self.idle).any():
            self.log.notices.append(
                f"Left out {counted(int(alone.sum()), 'row')} with no row before or after it in its "
                f"episode, the first at {self.log.place(int(alone.argmax()))}."
            )
        explicit, differs = self._next_observations(step, _after(seen))
        followed = self.joined & _after(seen) & ~differs
        goes_on = step & followed & _after(step)
        first, last = np.flatnonzero(step & ~_before(goes_on)), np.flatnonzero(step & ~goes_on)
        if length := options.episode_length:
            windows = (last - first) // length + 1
            within = np.arange(windows.sum()) - np.repeat(np.cumsum(windows) - windows, windows)
            first = np.repeat(first, windows) + within * length
            last = np.minimum(first + length - 1, np.repeat(last, windows))
        edge = last + (self.joined[last] & _after(self.closing)[last])
        reasons = self.ended[last], ~self.together[edge], goes_on[last], ~self.joined[edge], ~differs[last]
        end = np.select(reasons, list(range(len(reasons))), len(reasons))
        complete = self.terminated[last] | self._whole(first, last, end)
        return Episodes(first, last, self.terminated[last], complete, followed[last], explicit[last], end)

    def _next_observations(self, step: np.ndarray, next_seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which rows state their next observation, and which state another than the next row holds."""
        options = self.options
        explicit, differs = np.full(len(step), bool(options.next_observation)), np.zeros(len(step), bool)
        for name, following in zip(options.observation or (), options.next_observation or (), strict=False):
            blank = self.log.empty(following)
            explicit &= ~blank
            self._lacking(following, blank, step & self.joined)
            differs |= ~same(
                self.log.values(following),
                self.values(name, np.roll(np.arange(len(step), dtype=np.int32), -1)),
            )
        differs &= explicit & self.joined & next_seen & step
        if differs.any():
            self.log.notices.append(
                f"Cut after {counted(int(differs.sum()), 'row')} whose next observation is not the next "
                f"row's, the first at {self.log.place(int(differs.argmax()))}."
            )
        return explicit, differs

    def _whole(self, first: np.ndarray, last: np.ndarray, end: np.ndarray) -> np.ndarray:
        """Whose rewards add up to a return that can be compared with the others'."""
        options, flagged = self.options, end == ENDS.index("flag")
        if options.episode_length:
            return flagged | (last - first + 1 == options.episode_length)
        if not (options.episode or options.step or self.flagged):
            return np.ones(len(first), bool)
        # Where time limits are flagged, or only flags part the episodes, an end without one is a loose tail.
        named = options.episode or options.step
        tails = bool(options.truncated) or (self.ended & ~self.terminated if named else self.ended).any()
        ran_out = (end == ENDS.index("last row")) & (not tails)
        return (flagged | ran_out) & ~_before(self.together)[first]


def _before(mask: np.ndarray) -> np.ndarray:
    return np.append(False, mask[:-1])


def _after(mask: np.ndarray) -> np.ndarray:
    return np.append(mask[1:], False)
