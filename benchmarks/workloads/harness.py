"""How a workload times itself and answers. The peers run it too, so it needs only the standard library."""

import json
import platform
import sys
import time
from importlib.metadata import version
from typing import NamedTuple

PACKAGES = {
    "offbeat": "offbeat-rl",
    "sbx": "sbx-rl",
    "stable_baselines3": "stable-baselines3",
    **{name: name for name in ("d3rlpy", "jax", "torch", "numpy", "gymnasium", "mujoco")},
}
"""The modules whose versions are recorded if a workload imported them, and their packages."""


class Timing(NamedTuple):
    """One case of `width.py`. Seconds are processor time, but for those on the clock."""

    case: str
    size: str
    via: str
    count: float
    unit: str
    seconds: float
    clock_seconds: float | None = None
    start_up_seconds: float | None = None
    """Before the `seconds` began: mostly compilation."""
    yardstick: str = ""
    yardstick_seconds: float | None = None
    """For as much work, by a peer or by the bare library."""


class Stopwatch:
    """The rate of a count, over whole blocks of work. It starts after the first `1 + skip` blocks."""

    def __init__(self, seconds, skip=0, clock=time.perf_counter):
        self.seconds, self.skip, self.clock = seconds, skip, clock
        self.ticks = []

    def tick(self, count):
        """Note the count at the end of a block. Returns whether to go on."""
        if self.running and not (self.ticks and self.ticks[-1][1] == count):
            self.ticks.append((self.clock(), count))
        return self.running

    @property
    def running(self):
        return len(self.ticks) <= self.skip or self.ticks[-1][0] - self.ticks[self.skip][0] < self.seconds

    @property
    def rate(self):
        (start, first), (end, last) = self.ticks[self.skip], self.ticks[-1]
        return (last - first) / (end - start)


def calls_a_second(function, seconds, skip):
    watch, calls = Stopwatch(seconds, skip), 0
    while watch.tick(calls):
        function()
        calls += 1
    return watch.rate


def answer(workloads):
    """Call the workload that the command line names, and print its value as the last line."""
    name, arguments = sys.argv[1:]
    value = workloads[name](**json.loads(arguments))
    used = [f"{package} {version(package)}" for module, package in PACKAGES.items() if module in sys.modules]
    print(json.dumps({"value": value, "versions": "; ".join([f"python {platform.python_version()}", *used])}))
