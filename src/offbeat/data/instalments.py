"""Rewards that are paid every so many steps, given back to the steps that earned them."""

import numpy as np

from offbeat.data.steps import RETURNED, TERMINATED, TRUNCATED, Steps

LEAST_PAYMENTS = 10
LONGEST_PERIOD = 500


class Instalments:
    """Spreads each payment evenly over its period, for as long as all periods have had one length.

    No episode's return changes. Rewards that come at uneven times are left alone: they mark a goal, and
    a share of them on the way there would pay for lingering.
    """

    def __init__(self, steps: Steps) -> None:
        self.steps = steps
        self._shares = np.zeros(0)
        self._shortest, self._longest, self._payments = LONGEST_PERIOD, 0, 0

    @property
    def _possible(self) -> bool:
        return self._shortest >= max(self._longest, 2)

    @property
    def rewards(self) -> np.ndarray:
        """For each row that was added."""
        return self._shares if self._possible and self._payments >= LEAST_PAYMENTS else self.steps.reward

    def add(self, rows: np.ndarray) -> None:
        if not self._possible:
            return
        steps = self.steps
        if len(self._shares) < steps.size:
            self._shares = np.pad(self._shares, (0, len(steps.flags) - len(self._shares)))
        paid = rows[steps.reward[rows] != 0]
        if not len(paid):
            return
        periods, waits = np.zeros(len(paid), int), list[tuple[np.ndarray, np.ndarray]]()
        payment, row = np.arange(len(paid)), paid
        while len(row) and len(waits) <= LONGEST_PERIOD:
            periods[payment] += 1
            waits.append((payment, row))
            row = steps.previous[row]
            unpaid = (steps.flags[row] & RETURNED > 0) & (steps.reward[row] == 0)
            payment, row = payment[unpaid], row[unpaid]
        for payment, row in waits:
            self._shares[row] = steps.reward[paid[payment]] / periods[payment]
        whole = periods[steps.flags[paid] & (TERMINATED | TRUNCATED) == 0]  # an episode's end pays early
        self._shortest = whole.min(initial=self._shortest)
        self._longest = periods.max(initial=self._longest)
        self._payments += len(whole)
