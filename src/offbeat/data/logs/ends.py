"""What a lone `done` column means."""

import numpy as np

from offbeat.data.logs.log import Log
from offbeat.errors import InputError


def terminations(log: Log, lengths: np.ndarray) -> tuple[np.ndarray, str]:
    """Which of the episodes that were done, after these many steps, terminated; and how that is known."""
    options, why = log.options, ""
    if len(lengths) and options.done_means is None and options.time_limit is None:
        why = _settle(log, lengths)
    if limit := options.time_limit:
        return lengths < limit, f"truncated at {limit:,} steps, and terminated before{why}"
    return np.full(
        len(lengths), options.done_means == "terminated"
    ), f"{options.done_means or 'never set'}{why}"


def _settle(log: Log, lengths: np.ndarray) -> str:
    """A time limit shows as episodes piling up at the greatest length."""
    distinct, counts = np.unique(lengths, return_counts=True)
    longest, at_longest = int(distinct[-1]), int(counts[-1])
    just_below = counts[:-1][distinct[:-1] >= longest - 3].max(initial=0)
    if longest == 1:
        log.options.done_means = "terminated"
        return ", as every episode has one step"
    if at_longest >= 2 and at_longest > 2 * just_below and (at_longest > 2 or len(lengths) <= 10):
        log.options.time_limit = longest
        return f", as {at_longest:,} of {len(lengths):,} episodes end at exactly that length, and none later"
    if at_longest == 1 and len(lengths) >= 3:
        log.options.done_means = "terminated"
        return ", as the episodes' lengths show no time limit"
    raise InputError(
        f'{log.source}, column "{log.options.done}": the lengths do not show whether it flags a true end or '
        "a time limit. Give --done-means terminated, --done-means truncated, or --time-limit STEPS for both."
    )
