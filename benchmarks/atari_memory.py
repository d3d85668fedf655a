"""The peak private memory of a round of `iorl` on a million stored steps of Pong. It needs Linux.

The steps are copies of one short recording, as what the frames show costs nothing. The run is short: 100
updates a stage, and 600 new steps. The data and the run take 15 GB of disk.

python benchmarks/atari_memory.py [--steps N] [--updates N]
"""

import argparse
import multiprocessing
import re
import shutil
import threading
import time
from pathlib import Path

from pong_player import play

import offbeat
from offbeat.data.journal import Journal

PONG, RECORDED = "ALE/Pong-v5", 1_000
WORK = Path(__file__).parent / ".work" / "atari_memory"


def store(steps):
    part = offbeat.collect(play, PONG, RECORDED, WORK / "recorded", noise=0.2)
    journal = Journal(WORK / "data", part.spaces)
    for _ in range(steps // RECORDED):
        part.copy_to(journal)


def private_bytes():
    """Memory that no file backs, so that the system cannot take it back."""
    found = re.findall(r"(?:RssAnon|RssShmem|VmSwap):\s+(\d+) kB", Path("/proc/self/status").read_text())
    return 1024 * sum(map(int, found))


def peaks(updates):
    """The most memory in each part of the run, sampled a hundred times a second."""
    found, part, stages = {}, "compiling and copying the data", 0

    def watch():
        while True:
            found[part] = max(found.get(part, 0), private_bytes())
            time.sleep(0.01)

    def on_event(event):
        nonlocal part, stages
        if event.kind == "stage":
            stages += 1
            part = f"{stages}. {event.stage}"

    threading.Thread(target=watch, daemon=True).start()
    settings = {"offline.updates": updates, "collect.explorer.updates": updates, "select.steps": 200}
    offbeat.train(PONG, 600, "iorl", 0, WORK / "run", settings, data=WORK / "data", on_event=on_event)
    return dict(found)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--steps", type=int, default=1_000_000)
    parser.add_argument("--updates", type=int, default=100, help="of each learner in each stage")
    arguments = parser.parse_args()
    shutil.rmtree(WORK, ignore_errors=True)
    try:
        # In a process of its own, whose memory is no part of the training's.
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            pool.apply(store, [arguments.steps])
        stored = offbeat.load_dataset(WORK / "data").num_steps
        print(f"| part of the run, on {stored:,} steps | peak private memory |\n|---|---|")
        for name, peak in peaks(arguments.updates).items():
            print(f"| {name} | {peak / 1e9:.2f} GB |")
    finally:
        shutil.rmtree(WORK, ignore_errors=True)
