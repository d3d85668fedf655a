"""Putting a log's rows in order, and finding which follow one another."""

import re
from dataclasses import dataclass

import numpy as np

from offbeat.data.formats.table import Words
from offbeat.data.logs.log import Log, same
from offbeat.data.logs.roles import clock_columns
from offbeat.errors import InputError
from offbeat.summary import counted, number

_DAY = 86400
_SECONDS = {"": 1, "ms": 1e-3, "s": 1, "sec": 1, "second": 1, "m": 60, "min": 60, "minute": 60}
_SECONDS |= {"h": 3600, "hour": 3600, "d": _DAY, "day": _DAY}
GAP = 1.5
"""An interval of this many usual ones is nearer to two than to one, so a row is missing."""


@dataclass
class Order:
    """Each array has an entry for each row."""

    together: np.ndarray
    """The next row is of the same unit and episode."""
    joined: np.ndarray
    """And no gap or dropped row lies between them."""
    keys: dict[str, Words]
    """The unit and the episode, where the log has them."""
    time: np.ndarray | None


def arrange(log: Log) -> Order:
    """Sort `log` by unit, episode and step or time."""
    options = log.options
    keys = {role: log.words(name) for role in ("unit", "episode") if (name := getattr(options, role))}
    clocks = {"step": log.numbers(options.step)} if options.step else {}
    if options.time:
        day, *hour = map(log.times, clock_columns(options, log.names))
        clocks["time"] = day + hour[0] if hour else day
    if options.missing == "hold":
        keys = {role: Words(key.codes[latest(key.codes >= 0)], key.labels) for role, key in keys.items()}

    def keep(rows: np.ndarray | None) -> None:
        if rows is not None:
            log.keep(rows)
            keys.update({role: Words(key.codes[rows], key.labels) for role, key in keys.items()})
            clocks.update({role: clock[rows] for role, clock in clocks.items()})

    lost = _unplaced(log, keys, clocks)
    keep(np.flatnonzero(~lost) if lost.any() else None)
    leading = next(
        (role for role in (("step", "time") if "episode" in keys else ("time", "step")) if role in clocks), ""
    )
    rows, by_file, counts = _sorting(log, keys, clocks.get(leading), leading)
    keep(rows)

    def together() -> np.ndarray:
        return _together([key.codes for key in keys.values()] + ([log.files()] if by_file else []), log.size)

    if leading and not counts:
        keep(_without_repeats(log, together() & _together([clocks[leading]], log.size), leading))
    order = Order(together(), np.zeros(0, bool), keys, clocks.get("time"))
    if (
        counter := leading
        if counts
        else "step"
        if leading == "time" and "step" in clocks and "episode" not in keys
        else ""
    ):
        order.together[:-1] &= np.diff(clocks[counter]) > 0
    order.joined = order.together.copy()
    if lost.any() and not leading:
        order.joined &= ~np.append(lost[1:], False)[log.original(np.arange(log.size))]
    _cut_at_gaps(log, order, clocks)
    return order


def latest(known: np.ndarray) -> np.ndarray:
    """For each row, the nearest at or before it that is `known`."""
    return np.maximum.accumulate(np.where(known, np.arange(len(known), dtype=np.int32), 0))


def _unplaced(log: Log, keys: dict[str, Words], clocks: dict[str, np.ndarray]) -> np.ndarray:
    """The rows that do not say where they belong."""
    blanks = {role: key.codes < 0 for role, key in keys.items()}
    blanks |= {role: ~np.isfinite(clock) for role, clock in clocks.items()}
    lost = np.zeros(log.size, bool)
    for role, blank in blanks.items():
        if blank.all() or (blank.any() and log.options.missing not in ("cut", "hold")):
            raise InputError(
                f"{log.place(int(blank.argmax()), getattr(log.options, role))}: empty. Fill it, or give "
                "--missing cut to drop the row and cut the episode there"
                + (", or --missing hold to keep the last value." if role in keys else ".")
            )
        lost |= blank
    if lost.any():
        log.notices.append(f"Dropped {counted(int(lost.sum()), 'row')} with no time, step, unit or episode.")
    return lost


def _sorting(
    log: Log, keys: dict[str, Words], clock: np.ndarray | None, role: str
) -> tuple[np.ndarray | None, bool, bool]:
    """The order of the rows, whether each file stands alone, and whether the clock restarts each episode."""
    codes = [key.codes for key in keys.values()]
    clocks = [] if clock is None else [clock]
    by_file = len(log.tables) > 1
    if by_file and clock is not None and (role == "step" or "episode" not in keys):
        rows = _sorted([*codes, clock])
        if _one_log(log, codes, clock, np.arange(log.size) if rows is None else rows):
            return rows, False, False
    codes = [log.files(), *codes] if by_file else codes
    options = log.options
    flagged = options.terminated or options.truncated or options.done
    if clock is not None and "episode" not in keys and (role == "step" or (flagged and not log.dated)):
        rows = _sorted(codes)
        ordered = [column if rows is None else column[rows] for column in (*codes, clock)]
        falls = _together(ordered[:-1], log.size)[:-1] & (np.diff(ordered[-1]) <= 0)
        if falls.any() and (ordered[-1][1:][falls] == clock.min()).all():
            return rows, by_file, True
    if clock is not None and role == "time" and log.in_seconds and not log.dated and clock.max() <= _DAY:
        _refuse_midnight(log, codes, clock)
    return _sorted([*codes, *clocks]), by_file, False


def _refuse_midnight(log: Log, codes: list[np.ndarray], clock: np.ndarray) -> None:
    """Sorting by the time of day alone would put the next morning first."""
    rows = np.lexsort([np.arange(log.size), *codes[::-1]])
    together = _together([code[rows] for code in codes], log.size)[:-1]
    if (falls := together & (np.diff(clock[rows]) < -_DAY / 2)).any():
        raise InputError(
            f"{log.place(int(rows[falls.argmax() + 1]), str(log.options.time))}: the time falls back, as at "
            "midnight, and has no date. Name the date's column too, as in --time day,hour, or give "
            '--time "" to keep the rows in their order.'
        )


def _one_log(log: Log, codes: list[np.ndarray], clock: np.ndarray, rows: np.ndarray) -> bool:
    """Whether the files are parts of one log, and not logs of their own that reuse its numbers or times."""
    files = log.files()[rows]
    twice = _together([column[rows] for column in (*codes, clock)], log.size)[:-1]
    if not _copies(log, rows[:-1][twice], rows[1:][twice]).all():
        return False
    return bool(codes) or int(np.count_nonzero(np.diff(files[np.append(True, ~twice)]))) < len(log.tables)


def _sorted(columns: list[np.ndarray]) -> np.ndarray | None:
    """The stable order by these columns, or None if the rows are in it."""
    ascending: np.ndarray | bool = True
    for column in reversed(columns):
        ascending = (column[1:] > column[:-1]) | ((column[1:] == column[:-1]) & ascending)
    return None if np.all(ascending) else np.lexsort(columns[::-1]).astype(np.int32)


def _together(columns: list[np.ndarray], size: int) -> np.ndarray:
    equal = np.ones(size, bool)
    equal[-1] = False
    for column in columns:
        equal[:-1] &= column[1:] == column[:-1]
    return equal


def _copies(log: Log, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    equal = np.ones(len(rows), bool)
    for name in log.used if len(rows) else ():
        equal &= same(log.values(name, rows), log.values(name, others))
    return equal


def _without_repeats(log: Log, twice: np.ndarray, role: str) -> np.ndarray | None:
    """The rows to keep, where `twice` marks those whose successor has the same step or time."""
    first = np.flatnonzero(twice)
    if not len(first):
        return None
    clashes = first[~_copies(log, first, first + 1)]
    if len(clashes) and (log.options.missing != "cut" or len(clashes) > log.size / 4):
        raise InputError(
            f"{log.place(clashes[0] + 1, getattr(log.options, role))}: the same {role} as row "
            f"{log.locate(clashes[0])[1]}, with other values. Name the column that tells them apart in "
            f'--unit or --episode, give --{role} "" if this column does not order the rows, or drop such '
            "rows with --missing cut."
        )
    kept = ~np.roll(twice, 1)
    kept[latest(kept)[clashes]] = False
    log.notices.append(f"Dropped {counted(int((~kept).sum()), 'row')} with the {role} of another.")
    return np.flatnonzero(kept)


def _cut_at_gaps(log: Log, order: Order, clocks: dict[str, np.ndarray]) -> None:
    options = log.options
    if options.gap is not None and "time" not in clocks:
        raise InputError("--gap needs --time, the column to find the gaps in.")
    inside = order.together[:-1]
    for role, clock in clocks.items() if inside.any() else ():
        intervals = np.diff(clock)
        sample = intervals[inside][:: 1 + len(intervals) // 100_000]
        usual = float(np.quantile(sample, 0.5, method="lower"))
        regular = np.mean(np.abs(sample - usual) <= usual / 4) if usual > 0 else 0
        limit = GAP * usual
        if role == "time" and options.gap is not None:
            limit = _duration(log)
            if limit < sample.min():
                raise InputError(
                    f"--gap {options.gap} cuts after every row, as they are {number(usual)} apart."
                )
        elif role == "time" and not (
            options.episode or options.terminated or options.truncated or options.done
        ):
            if regular < 0.5:
                raise InputError(
                    f'{log.source}, column "{options.time}": the rows come at no steady rate. '
                    "Give the longest interval that is no outage, such as --gap 15min."
                )
            options.gap = f"{limit:.9g}s" if log.in_seconds else limit
        elif options.step == "t" and role == "step" and regular < 0.5 and log.order is not None:
            raise InputError(
                f'{log.source}, column "t" counts no steps: give --time t if it is the time, or --step "".'
            )
        elif regular < (0.8 if role == "time" else 0.5) or (
            role == "time" and options.episode and options.step
        ):
            continue
        if (gaps := inside & (intervals > limit)).any():
            order.joined[:-1] &= ~gaps
            first = log.place(int(gaps.argmax()) + 1, getattr(options, role))
            log.notices.append(
                f"Cut at {counted(int(gaps.sum()), 'gap')} in {role}, the first before {first}."
            )


def _duration(log: Log) -> float:
    gap = log.options.gap
    match = re.fullmatch(
        r"(\d*\.?\d+(?:e[+-]?\d+)?) *(ms|[a-z]*?)", re.sub(r"(?<=[a-z]{3})s$", "", str(gap).lower())
    )
    if not match or match[2] not in _SECONDS:
        raise InputError(f"--gap is {gap!r}: give a number, or a time such as 90s, 15min, 2h or 1d.")
    if match[2] and not log.in_seconds:
        raise InputError(
            f'{log.source}, column "{log.options.time}" holds plain numbers, so {gap} has no meaning there: '
            "give --gap as a number in that column's units."
        )
    return float(match[1]) * _SECONDS[match[2]]
