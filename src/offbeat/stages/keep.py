"""Keep rules: which new episodes join the training data, and how many of them end a collection."""

import math
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass

import numpy as np

from offbeat.data.dataset import Dataset
from offbeat.data.steps import RETURNED, TERMINATED, TRUNCATED
from offbeat.envs.meter import Job, Meter
from offbeat.settings import Positive, Share


@dataclass(frozen=True)
class AboveMean:
    """Keeps the whole episodes whose return is above the mean of the data so far."""

    episodes: Positive[int] = 20
    """No episode starts once this many are kept."""
    _: KW_ONLY
    quantile: Share | None = None
    """Beat this quantile of the data's returns instead; 1 is the best of them."""

    def bar(self, data: Dataset) -> float:
        """The return to beat. Any does, if the data holds no whole episode."""
        returns = data.scores[data.complete]
        if not len(returns):
            return -math.inf
        if self.quantile is not None:
            return float(np.quantile(returns, self.quantile))
        return float(max(returns.mean(), returns.min()))  # the mean of equal returns can round below them


class Sieve:
    """Finds a stage's episodes that beat `bar`. It reads only the journal, and each row of it once."""

    def __init__(self, meter: Meter, bar: float) -> None:
        self.meter, self.bar = meter, bar
        self._row, self._totals = meter.cursor(0), np.zeros(0)
        self._kept: list[int] = []

    def kept(self) -> list[int]:
        """The table's numbers for those that have ended so far."""
        table, episodes = self.meter.table, self.meter.episodes
        rows = np.arange(self._row, self.meter.cursor(self.meter.taken))
        self._row += len(rows)
        rows = rows[table.flags[rows] & RETURNED > 0]
        if len(self._totals) < len(episodes):
            self._totals = np.pad(self._totals, (0, len(episodes)))
        owners = table.episode[rows] - episodes.start
        np.add.at(self._totals, owners, table.score[rows])
        ended = owners[table.flags[rows] & (TERMINATED | TRUNCATED) > 0]
        self._kept += (ended[self._totals[ended] > self.bar] + episodes.start).tolist()
        return sorted(self._kept)

    def until(self, count: int, jobs: Iterator[Job]) -> Iterator[Job]:
        """`jobs`, for as long as fewer than `count` are kept. Episodes that are under way go on."""
        while len(self.kept()) < count:
            yield next(jobs)
