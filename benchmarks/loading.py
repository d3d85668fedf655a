"""How long a large log takes to load, and how much memory.

    python benchmarks/loading.py [CASE ...]

Each file is written once, and loaded in a process of its own. Memory is the peak of the whole process,
Python and its imports included, against the arrays of the dataset that it ends with. Linux only.
"""

import json
import re
import subprocess
import sys
import time
from pathlib import Path

WORK = Path(__file__).parent / ".work" / "loading"
SENSORS = ", ".join(f"random()::FLOAT AS sensor_{index}" for index in range(10))
STEP = f"{SENSORS}, random()::FLOAT AS action_0, random()::FLOAT AS action_1, random() AS reward"
EPISODES = f"i // 1000 AS episode, i % 1000 AS step, {STEP}, false AS terminated, i % 1000 = 999 AS truncated"
# The rows of fifty units interleave, as a historian writes them.
SERIES = f"TIMESTAMP '2026-01-01' + INTERVAL 5 MINUTE * (i // 50) AS timestamp, 'u' || i % 50 AS unit, {STEP}"
VECTOR = ", ".join(["random()::FLOAT"] * 10)
LISTS = (
    f"i // 1000 AS episode, [{VECTOR}] AS obs, [random(), random()]::FLOAT[] AS action, random() AS reward"
)
CASES = {
    "episodes.parquet": (10_000_000, EPISODES, {}),
    "series.parquet": (10_000_000, SERIES, {"episode_length": 288}),
    "lists.parquet": (10_000_000, LISTS, {}),
    "episodes.csv": (1_000_000, EPISODES, {}),
    "series.csv": (1_000_000, SERIES, {"episode_length": 288}),
}


def write(case):
    import duckdb

    rows, columns, _ = CASES[case]
    WORK.mkdir(parents=True, exist_ok=True)
    duckdb.execute("SET enable_progress_bar = false")
    duckdb.execute(f"COPY (SELECT {columns} FROM range({rows}) AS rows(i)) TO ?", [str(WORK / case)])


def load(case):
    import offbeat

    data = offbeat.load_dataset(WORK / case, **CASES[case][2])
    seconds, steps = time.process_time(), data.steps
    peak = 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    arrays = [*steps.columns.values(), steps.previous, steps.following, data.rows]
    size = sum({id(array): array.nbytes for array in arrays}.values())
    megabytes = {"peak_mb": round(peak / 1e6), "arrays_mb": round(size / 1e6), "ratio": round(peak / size, 2)}
    print(json.dumps({"case": case, "steps": data.num_steps, "cpu_seconds": round(seconds, 1), **megabytes}))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--load"]:
        load(sys.argv[2])
    else:
        for case in sys.argv[1:] or CASES:
            if not (WORK / case).exists():
                write(case)
            subprocess.run([sys.executable, __file__, "--load", case], check=True)
