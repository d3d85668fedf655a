"""Dates as people write them, to seconds since 1970."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from itertools import takewhile
from typing import Any

import numpy as np

from offbeat.errors import InputError

ISO = "ISO 8601"
_DAYS = [
    *(
        order.replace("_", between).replace("%Y", year)
        for year in ("%Y", "%y")
        for order in ("%d_%m_%Y", "%m_%d_%Y", "%d_%b_%Y", "%d_%B_%Y", "%b_%d_%Y", "%B_%d_%Y")
        for between in "/.- "
    ),
    *("%Y/%m/%d", "%Y.%m.%d", "%Y-%m-%d", "%y-%m-%d", "%Y-%m", "%b %d, %Y", "%B %d, %Y", "%a, %d %b %Y"),
    *("%A, %B %d, %Y", "%Y%m%d%H%M", "%Y%m%d%H%M%S"),
]
_HOURS = tuple(
    hour + zone
    for zone in ("", "%z", " %z")
    for hour in ("%H:%M:%S", "%H:%M", "%H:%M:%S.%f", "%H:%M:%S,%f", "%I:%M:%S %p", "%I:%M %p", "%I:%M%p")
)
_DAY_AND_HOUR = re.compile(r"(.*?)(?:^|,? |T)(\d\d?:\d\d.*)")
_EPOCH = datetime(1970, 1, 1)


def seconds(texts: list[str], chosen: str | None, place: Callable[[int], str]) -> tuple[np.ndarray, str]:
    """Each text's time, and the format of their days. `place` says where the text at an index stands.

    One format must fit every text, and no other may: a parser that judges each text alone would read
    12/01 and 13/01 in different orders.
    """
    known = list(map(_iso, texts))
    days = [ISO] if all(known) else [chosen] if chosen and chosen != ISO else [*_DAYS, ""]
    readings = {
        day: list(
            takewhile(bool, (iso or _spelled(text, day) for iso, text in zip(known, texts, strict=True)))
        )
        for day in days
    }
    day = max(readings, key=lambda day: len(readings[day]))
    moments: list[Any] = readings[day]
    if len(moments) < len(texts):
        like = f" in the format {day}" if not all(known[: len(moments)]) or len(days) == 1 else ""
        raise InputError(
            f"{place(len(moments))}: {texts[len(moments)]!r:.60} is not a date{like}: "
            "correct it, or give --date-format, such as %d/%m/%Y."
        )
    for other, rival in readings.items():
        if len(rival) == len(texts) and rival != moments:
            at = next(at for at, moment in enumerate(moments) if moment != rival[at])
            raise InputError(
                f"{place(at)}: the date {texts[at]!r} can be read two ways: "
                f"give --date-format {day} or --date-format {other}."
            )
    zoned = [moment.tzinfo is not None for moment in moments]
    if any(zoned) and not all(zoned):
        at = zoned.index(False)
        raise InputError(f"{place(at)}: {texts[at]!r} has no time zone, as other rows do: add its offset.")
    epoch = _EPOCH.replace(tzinfo=UTC if any(zoned) else None)
    return np.array([(moment - epoch).total_seconds() for moment in moments]), day


def _iso(text: str) -> datetime | None:
    try:
        return None if text.isdigit() and len(text) > 8 else datetime.fromisoformat(text)
    except ValueError:
        return None


def _spelled(text: str, day: str) -> datetime | None:
    """The day and the time of day are read apart, as each recurs."""
    text = re.sub(r" ?(UTC|GMT)$", "+00:00", " ".join(text.split()))
    if "%M" in day or not (parts := _DAY_AND_HOUR.fullmatch(text)):
        return _parsed(text, (day,))
    date = _parsed(parts[1], (day,)) if day or parts[1] else _EPOCH
    hour = date and _parsed(parts[2], _HOURS)
    return datetime.combine(date, hour.timetz()) if date and hour else None


@lru_cache(2**17)
def _parsed(text: str, formats: tuple[str, ...]) -> datetime | None:
    for form in formats:
        with suppress(ValueError, re.error):
            return datetime.strptime(text, form)
    return None


def looks_like_one(text: str) -> bool:
    compact = r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d(\d{4}|\d{6})?"
    return bool(re.fullmatch(compact, text) or re.search(r"\d[-/:]\d|[^\W\d]{3}|^\d\d?\.\d\d?\.\d\d", text))
