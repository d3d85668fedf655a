"""When an explorer is fitted during a collection."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from offbeat.data.dataset import Dataset
from offbeat.explorers.base import Explorer, Probe
from offbeat.spaces import Spaces

_FITS_WITHOUT_DATA = 10


class Exploration:
    """An explorer at work. Its probe follows from the steps taken, so a resumed run finds the same one."""

    def __init__(
        self, explorer: Explorer, known: Callable[[int], Dataset], seed: Sequence[int], steps: int
    ) -> None:
        """`known(n)` is the data to fit on once the collection has taken n of its `steps`."""
        self.explorer, self.known, self.seed = explorer, known, seed
        self.every = explorer.refit or (None if known(0).num_steps else max(1, steps // _FITS_WITHOUT_DATA))
        self._probe: Probe | None = None
        self._fits = 0

    def episode(
        self, act: Callable[[Any], Any], spaces: Spaces, rng: np.random.Generator, taken: int
    ) -> Callable[[Any], Any]:
        """`act` behind the gate, for an episode that starts after `taken` steps."""
        while self._probe is None or (self.every and self._fits * self.every <= taken):
            data = self.known(self._fits * (self.every or 0))
            self._probe = self.explorer.fit(data, (*self.seed, self._fits), self._probe)
            self._fits += 1
        return self.explorer.episode(act, self._probe, spaces, rng)
