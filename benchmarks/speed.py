"""Speed beside SBX, Stable-Baselines3 and d3rlpy. Needs Linux, two idle cores and the `mujoco` extra.

python benchmarks/speed.py [ROW ...]

Each measurement is a process of its own, pinned to its cores. Rates leave out start-up, compilation and
warm-up for everyone. The first run installs the peers, which takes some gigabytes.
"""

import argparse
import csv
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import venv
from collections import defaultdict
from pathlib import Path
from statistics import median

from workloads.rows import CEILING, ROWS

HERE = Path(__file__).resolve().parent
RESULTS = HERE / "results" / "speed.csv"
WORK = HERE / ".work"
CORES = sorted(os.sched_getaffinity(0))
SLOWING = {"OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE"}
"""Variables that would hold NumPy to another processor's kernels, or have every import compiled again."""
FIELDS = ["row", "who", "setting", "cores", "repeat", "value", "unit", "seconds", "processor", "versions"]


def peer_python(name):
    """The peer's own interpreter, installed afresh whenever its requirements have changed."""
    folder, wanted = HERE / ".peers" / name, HERE / "workloads" / "requirements" / f"{name}.txt"
    python, installed = folder / "bin" / "python", folder / "installed.txt"
    if not installed.exists() or installed.read_text() != wanted.read_text():
        print(f"Installing {name} in {folder}", file=sys.stderr)
        venv.create(folder, clear=True, symlinks=True, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "-r", wanted], check=True, stdout=sys.stderr)
        shutil.copy(wanted, installed)
    return python


def measure(line, seconds, quick):
    """Run one line in a new process. Returns its value, and the versions of its libraries."""
    python = peer_python(line.peer) if line.peer else sys.executable
    environment = {name: value for name, value in os.environ.items() if name not in SLOWING}
    environment |= {"JAX_PLATFORMS": "cpu", "CUDA_VISIBLE_DEVICES": ""}
    if line.peer:
        environment["JAX_COMPILATION_CACHE_DIR"] = str(python.parents[1] / "compiled")
        environment["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    arguments = {"seconds": seconds, **line.arguments, **(line.quick if quick else {})}
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        script, function = line.workload.split(":")
        process = subprocess.run(
            [python, HERE / "workloads" / script, function, json.dumps(arguments)],
            cwd=folder,
            env=environment | {"LAUNCHED_AT": str(time.monotonic())},
            preexec_fn=lambda: os.sched_setaffinity(0, CORES[: line.cores]),
            capture_output=True,
            text=True,
        )
    if process.returncode:
        sys.exit(f"{process.stderr}\n{line} failed with exit status {process.returncode}.")
    return json.loads(process.stdout.splitlines()[-1])


def measure_all(rows, repeats, seconds, quick):
    """Each line's results. Repeats are the outer loop, so that a slow minute falls on everyone alike."""
    lines = [line for row in rows.values() for line in row.lines]
    results = defaultdict(list)
    for repeat in range(repeats):
        for line in lines:
            if line.cores > len(CORES) or (line.once and repeat):
                continue
            started = time.monotonic()
            if line.primed and not repeat:
                measure(line, seconds, quick)
            results[line].append(measure(line, seconds, quick))
            value, took = results[line][-1]["value"], time.monotonic() - started
            print(f"{repeat + 1}/{repeats} {line}: {figure(value)} (took {took:.1f} s)", file=sys.stderr)
    return dict(results)


def figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def comparisons(line, row, medians):
    """The ratio to each rival at its best setting on as many cores, and each target with its verdict."""
    ratios, targets = [], []
    for who, least in line.against.items():
        ratio = medians[line] / max(medians[x] for x in row.lines if (x.who, x.cores) == (who, line.cores))
        ratios.append(f"{ratio:.2f}x {who}")
        if least:
            targets.append(f"{least:g}x: {'met' if ratio >= least else 'missed'}")
    if line.under:
        targets.append(f"under {line.under:,g}: {'met' if medians[line] < line.under else 'missed'}")
    return "; ".join(ratios), "; ".join(targets)


def table(rows, results):
    values = {line: [result["value"] for result in repeats] for line, repeats in results.items()}
    medians = {line: median(repeats) for line, repeats in values.items()}
    yield "| work | who | cores | median | range | ratio | target | share of ceiling |"
    yield "|---|---|---|---|---|---|---|---|"
    for row in rows.values():
        title = f"{row.title}, {row.unit}"
        for line in sorted(filter(values.get, row.lines), key=lambda line: (line.cores, bool(line.peer))):
            share = ""
            if line.products:
                gflops = medians[line] * line.products * 2 * 256**3 / 1e9
                share = f"{gflops / (line.cores * medians[CEILING[line.precision]]):.0%}"
            spread = f"{figure(min(values[line]))} to {figure(max(values[line]))}"
            cells = [title, line.label, str(line.cores), figure(medians[line])]
            cells += [spread if len(values[line]) > 1 else "one run", *comparisons(line, row, medians), share]
            yield f"| {' | '.join(cells)} |"
            title = ""


def save(rows, results, seconds):
    """Write every repeat, in place of earlier results of the same rows."""
    records = list(csv.DictReader(RESULTS.read_text().splitlines())) if RESULTS.exists() else []
    records = [record for record in records if record["row"] in ROWS.keys() - rows.keys()]
    processor = re.search(r"model name\s*: (.*)|$", Path("/proc/cpuinfo").read_text())[1]
    for name, row in rows.items():
        for line in row.lines:
            for repeat, result in enumerate(results.get(line, []), 1):
                cells = [name, line.who, line.setting, line.cores, repeat, f"{result['value']:.5g}", row.unit]
                cells += [seconds, processor, result["versions"]]
                records.append(dict(zip(FIELDS, cells, strict=True)))
    with RESULTS.open("w", newline="") as file:
        writer = csv.DictWriter(file, FIELDS, lineterminator="\n")
        writer.writeheader()
        writer.writerows(sorted(records, key=lambda record: list(ROWS).index(record["row"])))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)}; by default all")
    parser.add_argument("--repeats", type=int, default=3, help="how often to measure each (default 3)")
    parser.add_argument("--seconds", type=float, default=1.0, help="how long to time a rate (default 1)")
    parser.add_argument("--quick", action="store_true", help="only check that it all runs; saves nothing")
    options = parser.parse_args()
    if unknown := set(options.rows) - ROWS.keys():
        parser.error(f"there is no row {min(unknown)!r}: choose from {', '.join(ROWS)}.")
    if options.repeats < 1 or not options.seconds > 0:
        parser.error("--repeats and --seconds must be above 0.")
    if len(CORES) < 2:
        print("Only one core is available, so the two-core lines are left out.", file=sys.stderr)

    names = set(options.rows or ROWS)
    if any(line.products for name in names for line in ROWS[name].lines):
        names.add("ceiling")
    rows = {name: row for name, row in ROWS.items() if name in names}
    repeats, seconds = (1, 0.1) if options.quick else (options.repeats, options.seconds)
    WORK.mkdir(exist_ok=True)
    results = measure_all(rows, repeats, seconds, options.quick)
    print(*table(rows, results), sep="\n")
    if not options.quick:
        save(rows, results, seconds)


if __name__ == "__main__":
    main()
