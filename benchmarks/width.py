"""Times every command, public function, learner and kind of space, on small and large inputs.

python benchmarks/width.py [GROUP ...] [--peers]

It takes some minutes, and needs Linux and the `dev` extra. Each group is a process on one core, and the
compilation cache starts empty. Times are processor time. A ratio is our time over the yardstick's for as much
work, so less is better. The cases are in workloads/across.py, and the peers are those of speed.py.
"""

import argparse
import csv
import os
import sys
import tempfile
import time
from dataclasses import replace
from statistics import median

import speed
from speed import figure
from workloads.harness import Timing
from workloads.rows import ROWS, Line

RESULTS = speed.HERE / "results" / "width.csv"
GROUPS = ["learners", "spaces", "data", "simulators", "logs", "studies"]
SECONDS = 0.3
"""How long to time a rate of updates."""


def measure(group):
    began = time.monotonic()
    result = speed.measure(Line("offbeat", group, f"across.py:{group}"), SECONDS, quick=False)
    print(f"{group} took {time.monotonic() - began:.0f} s", file=sys.stderr)
    return [Timing(*timing) for timing in result["value"]]


def beside_peers():
    """Each of our one-core lines in speed.py against each peer's best setting. These are on the clock."""
    rows = {
        name: replace(row, lines=[line for line in row.lines if line.cores == 1])
        for name, row in ROWS.items()
        if any(line.peer for line in row.lines)
    }
    results = speed.measure_all(rows, repeats=3, seconds=1, quick=False)
    rates = {line: median(result["value"] for result in repeats) for line, repeats in results.items()}
    for row in rows.values():
        for line in row.lines:
            for peer in line.against:
                best = max(rates[other] for other in row.lines if other.who == peer)
                case, unit = ", ".join(filter(None, [row.title, line.setting])), row.unit.removesuffix("/s")
                yield Timing(case, "", "API", rates[line], unit, 1, 1, None, peer, rates[line] / best)


def table(results):
    yield "| group | case | size | via | seconds | rate | start-up, s | ratio |"
    yield "|---|---|---|---|---|---|---|---|"
    for group, timings in results.items():
        for one in timings:
            rate = (
                f"{figure(one.count / one.seconds)} {one.unit}/s"
                if (one.count, one.unit) != (1, "calls")
                else ""
            )
            start_up = figure(one.start_up_seconds) if one.start_up_seconds else ""
            ratio = f"{one.seconds / one.yardstick_seconds:.2f}x {one.yardstick}" if one.yardstick else ""
            cells = [group, one.case, one.size, one.via, figure(one.seconds), rate, start_up, ratio]
            yield f"| {' | '.join(cells)} |"


def save(results):
    """In place of earlier results of the same groups."""
    earlier = list(csv.reader(RESULTS.read_text().splitlines()))[1:] if RESULTS.exists() else []
    records = [record for record in earlier if record[0] not in results]
    for group, timings in results.items():
        records += [
            [group, *(f"{cell:.4g}" if isinstance(cell, float) else cell for cell in one)] for one in timings
        ]
    records.sort(key=lambda record: [*GROUPS, "peers"].index(record[0]))
    with RESULTS.open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([["group", *Timing._fields], *records])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "groups", nargs="*", metavar="GROUP", help=f"any of {', '.join(GROUPS)}; by default all"
    )
    parser.add_argument(
        "--peers", action="store_true", help="also the peers, whose installation takes gigabytes"
    )
    options = parser.parse_args()
    if unknown := set(options.groups) - set(GROUPS):
        parser.error(f"there is no group {min(unknown)!r}: choose from {', '.join(GROUPS)}.")
    speed.WORK.mkdir(exist_ok=True)
    results = {"peers": list(beside_peers())} if options.peers else {}
    with tempfile.TemporaryDirectory(dir=speed.WORK) as cache:
        os.environ["XDG_CACHE_HOME"] = cache
        for group in options.groups or GROUPS:
            results[group] = measure(group)
            save(results)
    print(*table(results), sep="\n")


if __name__ == "__main__":
    main()
