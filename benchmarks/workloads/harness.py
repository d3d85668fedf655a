"""How a workload times itself and answers. The peers run it too, so it needs only the standard library."""

import json
import platform
import sys
import time
from importlib.metadata import version

PACKAGES = {
    "offbeat": "offbeat-rl",
    "sbx": "sbx-rl",
    "stable_baselines3": "stable-baselines3",
    **{name: name for name in ("d3rlpy", "jax", "torch", "numpy", "gymnasium", "mujoco")},
}
"""The modules whose versions are recorded if a workload imported them, and their packages."""


class Stopwatch:
    """The rate of a count, over whole blocks of work. It starts after the first `1 + skip` blocks."""

    def __init__(self, seconds, skip=0):
        self.seconds, self.skip = seconds, skip
        self.ticks = []

    def tick(self, count):
        """Note the count at the end of a block. Returns whether to go on."""
        if self.running:
            self.ticks.append((time.perf_counter(), count))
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
