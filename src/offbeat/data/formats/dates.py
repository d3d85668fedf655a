"""Dates as people write them, to seconds since 1970."""

import re
from collections.abc import Callable
from datetime import UTC, datetime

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
_HOURS = ["%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p", "%I:%M%p"]
_ENDINGS = [
    "",
    *(gap + hour + zone for zone in ("", "%z", " %z") for gap in (" ", ", ", "T") for hour in _HOURS),
]


def seconds(texts: list[str], chosen: str | None, place: Callable[[int], str]) -> tuple[np.ndarray, str]:
    """Each text's time, and the format of their days. `place` says where the text at an index stands."""
    texts = [re.sub(r" ?(UTC|GMT)$", "+00:00", " ".join(text.split())) for text in texts]
    readings: dict[str, list[datetime]] = {}
    for day in [chosen] if chosen and chosen != ISO else [ISO, *_DAYS, ""]:
        readings[day] = _read(texts, day)
        if day == ISO and len(readings[day]) == len(texts):
            break
    day = max(readings, key=lambda day: len(readings[day]))
    moments = readings[day]
    if len(moments) < len(texts):
        like = f" in the format {day}" if moments or chosen else ""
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
    return np.array([moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() for moment in moments]), day


def _read(texts: list[str], day: str) -> list[datetime]:
    """The texts up to the first that does not fit. The time of day may be spelled anew in each."""
    endings = list(_ENDINGS if day else _HOURS)
    moments = []
    for text in texts:
        if (moment := _iso(text)) is None and day != ISO:
            moment = _spelled(text, day, endings)
        if moment is None:
            break
        moments.append(moment)
    return moments


def _iso(text: str) -> datetime | None:
    try:
        return None if text.isdigit() and len(text) > 8 else datetime.fromisoformat(text)
    except ValueError:
        return None


def _spelled(text: str, day: str, endings: list[str]) -> datetime | None:
    for at, ending in enumerate(endings):
        try:
            moment = datetime.strptime(text, day + ending)
        except (ValueError, re.error) as error:
            # Compiling every ending takes long, so give up at once where the day itself does not fit.
            if day and not ending and "does not match" in str(error):
                return None
            continue
        endings.insert(0, endings.pop(at))
        return moment if day else moment.replace(year=1970)
    return None


def looks_like_one(text: str) -> bool:
    compact = r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d(\d{4}|\d{6})?"
    return bool(re.fullmatch(compact, text) or re.search(r"\d[-/:]\d|[^\W\d]{3}|^\d\d?\.\d\d?\.\d\d", text))
