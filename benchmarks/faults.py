"""Kills, full disks, damaged files and two writers, against `train`, `study`, `improve` and `deploy`.

    python benchmarks/faults.py [kills] [disk] [damage] [writers]

Each fault adds a row to results/faults.csv, and those that are there are not run again. The environment
counts its own steps in a side file, which the journal is held against. `disk` mounts a tmpfs, and needs root.
"""

import contextlib
import csv
import functools
import json
import multiprocessing
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from unittest import mock

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
os.environ.update(PJRT_NPROC="1", OPENBLAS_NUM_THREADS="1")

import numpy as np
import psutil
from fixtures import make as fixtures
from logs import logged, quick, steer
from tiny_learners import SMALL, TINY_IQL, TINY_SAC
from toys import slide

import offbeat
from offbeat import Collect, Offline, Online, Select
from offbeat.data.journal import Journal
from offbeat.data.steps import CALLED, RETURNED
from offbeat.errors import OffbeatError
from offbeat.folder import FORMAT
from offbeat.rounds.folder import Rounds
from offbeat.stages import snapshots

RESULTS = Path(__file__).resolve().parent / "results" / "faults.csv"
FIELDS = ("fault", "command", "trial", "target", "after", "steps", "outcome")
FIXTURES = fixtures.HERE / f"v{FORMAT}"
OUT, STEPS, WRITES = Path("disk/out"), Path("steps"), Path("writes")
"""Each trial has a working directory of its own, with the product's folder and the two side files."""
LENGTH = 10


def steps():
    return STEPS.stat().st_size if STEPS.exists() else 0


def writes():
    return WRITES.read_text().splitlines() if WRITES.exists() else []


@functools.cache
def record_writes():
    """Name in a side file each file that this process is about to write. They are signs of real work."""
    side = os.open(WRITES, os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    def hook(event, arguments):
        opens = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if (opens or event in ("os.rename", "os.link")) and str(OUT) in str(arguments[0]):
            name = Path(arguments[not opens]).name.partition(f".{os.getpid()}.")[0]
            os.write(side, f"{'open' if opens else 'place'} {name}\n".encode())

    sys.addaudithook(hook)


def rig():
    if os.environ.get("FAULTS_VICTIM"):  # a study's workers are spawned, and get here first
        record_writes()
    return slide(LENGTH, tally=STEPS)


def paid(folders):
    """The steps charged and those that came back, each of which must be one that the environment can make."""
    charged, returned = 0, []
    for journal in (Journal(folder) for folder in folders if (folder / "dataset.json").exists()):
        flags, position = journal.flags[: journal.size], journal.observation[0][:, 0]
        rows = np.flatnonzero(flags & RETURNED)
        moved = (position[journal.previous[rows]] + 0.5 * journal.action[rows, 0]).clip(-5, 5)
        assert np.allclose([position[rows], journal.reward[rows]], [moved, -abs(moved)], atol=1e-5), "made up"
        charged += np.count_nonzero(flags & CALLED)
        returned += position[rows].tolist()
    return charged, returned


class Train:
    """`check` is given how many steps may have been in flight at a kill, and whether the work has ended."""

    name, copies, budget = "train", 1, 700
    recipe = (
        Online(TINY_SAC, steps=300, warmup=40),
        Select(steps=80, episodes=2),
        Collect(steps=100, noise=0.1),
        Offline(TINY_IQL, updates=400),
        Select(steps=80, episodes=2),
        Online(TINY_IQL),
    )

    def __init__(self):
        self.kept = Counter()

    def work(self):
        with mock.patch.object(snapshots, "SECONDS_BETWEEN_CHECKPOINTS", 0.02):
            offbeat.train(rig, self.budget, list(self.recipe), out=OUT, envs=self.copies)

    def check(self, kills, ended):
        charged = self.check_steps([OUT / "data"], kills)
        if (OUT / "policy").exists():
            assert np.isfinite(offbeat.load_policy(OUT)([0.5, 0])), "a policy that cannot act"
        assert charged <= self.budget, "over budget"
        if ended or ((OUT / "run.json").exists() and offbeat.Run(OUT).finished):
            run = offbeat.Run(OUT)
            assert run.finished and sum(run.spent.values()) == charged > 0.9 * self.budget, "not finished"
            assert run.dataset.num_steps + run.to_json()["failed_steps"] == charged, "miscounted"

    def check_steps(self, journals, kills):
        charged, returned = paid(journals)
        assert steps() <= charged, "a step was not charged, or was taken twice"
        assert charged - kills * self.copies <= len(returned) <= steps(), "a step was lost"
        before, self.kept = self.kept, Counter(returned)
        assert before <= self.kept, "a step that was kept is gone"
        return charged

    def result(self):
        """What must be the same as without the fault. A kill cuts an episode, so here nothing is."""


class Copies(Train):
    name, copies = "train, 2 copies", 2


class Brief(Train):
    """For the tests, which have time to compile one learner."""

    budget, recipe = 380, Train.recipe[:2]


class Deploy(Train):
    name, budget = "deploy", 3000

    def work(self):
        env = slide(LENGTH, tally=STEPS)
        with offbeat.deploy(FIXTURES / "improve", OUT, explore=0.2) as agent:
            while steps() < self.budget:
                action = agent.reset(env.reset()[0])
                while action is not None:
                    action = agent.step(*env.step(action)[:4])

    def check(self, kills, ended):
        self.check_steps(OUT.glob("*"), kills)
        if self.kept:
            assert offbeat.load_dataset(OUT).num_steps == self.kept.total(), "the log reads otherwise"


class Improve:
    """A folder that has one round takes in two more logs, and the new policy wins."""

    name = "improve"

    def work(self):
        logs = [logged(steer(0.1, 0.6), episodes=100, seed=seed) for seed in (1, 2)]
        offbeat.improve(logs, OUT, "iql", settings=quick())

    def prepare(self):
        Rounds(shutil.copytree(FIXTURES / "improve", OUT)).restore(0)

    def check(self, kills, ended):
        rounds = Rounds(OUT)
        assert rounds.in_service in ((2,) if ended else (None, 2)), "the wrong policy is in service"
        assert offbeat.load_dataset(OUT).num_steps >= 40, "earlier logs are gone"
        assert len(rounds.all) in ((2,) if ended else (1, 2)), "a round too few or too many"

    def result(self):
        last = Rounds(OUT).all[-1]
        return fixtures.contents("improve", OUT), last.record, (last.folder / "policy").read_bytes()


class Promotion(Improve):
    """Kills in the last few writes, which record the round and put its policy in service."""

    name, earliest = "improve, at its end", 0.82


class Study:
    """Three methods that share their first steps. A cut episode is retaken, to end on the same bits."""

    name = "study"

    def work(self):
        from offbeat.study.engine import run_study

        online = {f"online.learner.{key}": value for key, value in SMALL.items()} | {"online.warmup": 40}
        methods = [
            {"recipe": "sac"},
            {"recipe": "sac-val"},
            {"recipe": "sac", "label": "long", "budget": 600},
        ]
        task = {"env": "faults:rig", "label": "slide"}
        study = {"tasks": [task], "seeds": 2, "budget": 400, "episodes": 2, "settings": online}
        if failures := run_study(study | {"method": methods}, OUT, workers=1).failures:
            raise offbeat.RunError(failures[0].failure)

    def check(self, kills, ended):
        paid(OUT.rglob("data"))
        if (OUT / "study.study.json").exists():
            expected = unbroken(Study)
            assert self.result().items() <= expected["result"].items(), "another score or policy"
            # At most the random policy's ten episodes, which are no run's, are played again.
            assert steps() <= expected["steps"] + kills * 10 * LENGTH, "steps were taken twice"

    def result(self):
        from offbeat.study.results import Results

        return {
            (run.method, run.seed): (
                json.dumps(run.record | {"seconds": 0}),
                (run.folder / "policy").read_bytes(),
                str(paid([run.folder / "data"])),
            )
            for run in Results(OUT).outcomes
            if run.record
        }


@contextlib.contextmanager
def trial(kind):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        OUT.parent.mkdir()
        yield kind()


def start(case):
    """The work in a process group of its own, forked from a server that has imported everything."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        ["faults", "offbeat.training", "offbeat.improvement", "offbeat.deployment"]
    )
    process = context.Process(target=_victim, args=(case,))
    process.start()
    return process


def _victim(case):
    os.setsid()
    os.environ["FAULTS_VICTIM"] = "1"
    record_writes()
    try:
        case.work()
    except OffbeatError as error:
        Path("error").write_text(str(error))
        sys.exit(2)


def prepare(case):
    getattr(case, "prepare", lambda: None)()


@functools.cache
def unbroken(kind):
    with trial(kind) as case:
        prepare(case)
        (process := start(case)).join()
        assert process.exitcode == 0
        pages = sum(-(-path.stat().st_size // 4096) for path in OUT.rglob("*") if path.is_file())
        pages *= 3 if kind is Train else 1  # its snapshots are gone by now
        return {"steps": steps(), "writes": len(writes()), "pages": pages, "result": case.result()}


def verdict(case, kills, ended):
    try:
        case.check(kills, ended)
        assert not ended or case.result() == unbroken(type(case))["result"], "ends otherwise than unbroken"
    except Exception as error:
        return f"FAILED: {type(error).__name__}: {error}"
    return "ok"


def resumed(case, kills, row):
    """`row`, once the same call has finished the work."""
    if row["outcome"] == "ok":
        try:
            case.work()
            row["outcome"] = verdict(case, kills, ended=True)
        except Exception as error:
            row["outcome"] = f"FAILED to resume: {type(error).__name__}: {error}"
    return row


def kills(kind, seed, count):
    """Kill one folder's work `count` times, each a moment after a random step or write, then finish it."""
    for attempt in range(20):  # the work may end before the moment comes
        rng, whole, rows = np.random.default_rng([seed, attempt]), unbroken(kind), []
        with trial(kind) as case:
            prepare(case)
            for share in np.sort(rng.uniform(getattr(kind, "earliest", 0), 1, count)):
                by_steps = whole["steps"] and rng.random() < 0.4
                clock, total = (steps, "steps") if by_steps else (lambda: len(writes()), "writes")
                moment = max(share * whole[total], clock() + rng.integers(1, 4))
                target = str(rng.choice(["all", "worker", "client"])) if kind is Study else "all"
                # Most of `improve` is training, which writes nothing.
                delay = rng.random() if kind is Improve and rng.random() < 0.25 else rng.exponential(3e-4)
                if not (after := _kill(case, clock, moment, delay, target)):
                    break
                outcome = verdict(case, len(rows) + 1, ended=False)
                rows.append({"target": target, "after": "step" if by_steps else after, "outcome": outcome})
                rows[-1]["steps"] = steps()
            else:
                return [*rows[:-1], resumed(case, count, rows[-1])]
            if failed := [row for row in rows if row["outcome"] != "ok"]:
                return failed
    raise RuntimeError("The work always ended before the kill.")


def _kill(case, clock, moment, delay, target):
    """The last write before the kill, or None if the work ended first."""
    process = start(case)
    while process.is_alive() and clock() < moment:
        time.sleep(5e-4)
    time.sleep(delay)
    family = []
    with contextlib.suppress(psutil.Error, ProcessLookupError):
        if target != "all":
            family = psutil.Process(process.pid).children(recursive=True)
        if target == "worker":
            next(child for child in family if "spawn_main" in " ".join(child.cmdline())).kill()
            time.sleep(0.1)
            seen = len(writes())
            while process.is_alive() and len(writes()) < seen + 20:  # until Dask has another at work
                time.sleep(0.01)
        if target == "client":
            process.kill()
            assert not psutil.wait_procs(family, 60)[1], "the workers outlive their study"
        else:
            os.killpg(process.pid, signal.SIGKILL)
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL), f"the work failed: {Path('error').read_text()}"
    return writes()[-1] if process.exitcode else None


def full_disk(kind, seed):
    """Run on a disk that has a random share of the room needed, and then again with enough."""
    whole = unbroken(kind)
    with trial(kind) as case:
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", OUT.parent], check=True)
        try:
            prepare(case)
            disk = shutil.disk_usage(OUT.parent)
            room = np.random.default_rng(seed).integers(whole["pages"] - disk.used // 4096) * 4096
            (filler := OUT.parent / "filler").write_bytes(bytes(disk.free - room))
            try:
                case.work()
                row = {"after": "it fitted"}
            except Exception as error:
                refused = re.match(r"Cannot write (\S+)", str(error))
                row = {"after": Path(refused[1]).name if refused else "refused at the start"}
                if not (isinstance(error, OffbeatError) and "No space left" in str(error)):
                    return [row | {"outcome": f"FAILED: {type(error).__name__}: {error}"}]
            row |= {"target": f"{room // 1024} kB", "steps": steps()}
            filler.unlink()
            retaken = 7 if kind is Study else 0  # each of its jobs goes on to meet the full disk
            return [resumed(case, retaken, row | {"outcome": verdict(case, retaken, ended=False)})]
        finally:
            subprocess.run(["umount", "--lazy", OUT.parent], check=True)


def two_writers(kind, seed):
    """Both start at once. One may be refused, and the folder must end as if one had run."""
    with trial(kind) as case:
        prepare(case)
        processes = [start(case), start(case)]
        codes = sorted(process.join() or process.exitcode for process in processes)
        refused = codes == [0, 2] and "in use by another process" in Path("error").read_text()
        outcome = verdict(case, 0, ended=True) if refused or codes == [0, 0] else f"FAILED: status {codes}"
        return [{"after": "one refused" if refused else "both ran", "steps": steps(), "outcome": outcome}]


def _overwritten(content, rng, change, width):
    at = rng.integers(len(content))
    return content[:at] + bytes(map(change, content[at : at + width])) + content[at + width :]


HARMS = {
    "cut": lambda content, rng: content[: rng.integers(len(content))],
    "emptied": lambda content, rng: b"",
    "bit": lambda content, rng: _overwritten(content, rng, lambda byte: byte ^ 1 << rng.integers(8), 1),
    "zeros": lambda content, rng: _overwritten(content, rng, lambda byte: 0, 64),
    "deleted": None,
}
MEANINGFUL = {"result.json", "improve/policy"}
"""Without the first a run is unfinished, and without the second the user's own controller is in service."""


def damage(kind, seed):
    """Harm each file of a fixture in each way. It must read as before, or the error must name the file."""
    rng, expected = np.random.default_rng(seed), fixtures.contents(kind, FIXTURES / kind)
    with tempfile.TemporaryDirectory() as scratch:
        place = Path(scratch, kind)
        (shutil.copytree if (FIXTURES / kind).is_dir() else shutil.copy)(FIXTURES / kind, place)
        for path in sorted(path for path in Path(scratch).rglob("*") if path.is_file()):
            name, content = path.relative_to(scratch).as_posix(), path.read_bytes()
            pictures = name == "dataset/observation-0.bin"  # of which only one in 64 is summed
            for harm, change in HARMS.items():
                if (
                    MEANINGFUL & {name, path.name}
                    if change is None
                    else pictures and harm in ("bit", "zeros")
                ):
                    continue
                path.write_bytes(change(content, rng)) if change else path.unlink()
                try:
                    outcome = "ok" if fixtures.contents(kind, place) == expected else "FAILED: misread"
                    after = "read as before"
                except Exception as error:
                    clear = isinstance(error, OffbeatError) and path.name in str(error)
                    after, outcome = "refused", "ok" if clear else f"FAILED: {type(error).__name__}: {error}"
                yield {"target": f"{name}, {harm}", "after": after, "outcome": outcome}
                path.write_bytes(content)


def trials(fault):
    """Each as its command, its number, and the call that gives its rows."""
    if fault == "kills":  # how many folders, and how many kills in each
        plan = {Deploy: (20, 2), Train: (32, 2), Copies: (3, 2), Improve: (30, 2), Study: (6, 5)}
        plan |= {Promotion: (10, 1)}
        return [
            (kind.name, seed, functools.partial(kills, kind, seed, count))
            for kind, (folders, count) in plan.items()
            for seed in range(folders)
        ]
    function, plan = {
        "disk": (full_disk, {Deploy: 15, Train: 30, Improve: 12, Study: 3}),
        "writers": (two_writers, {Deploy: 2, Train: 2, Improve: 2, Study: 1}),
        "damage": (damage, dict.fromkeys(fixtures.KINDS, 2)),
    }[fault]
    return [
        (getattr(kind, "name", kind), seed, functools.partial(function, kind, seed))
        for kind, count in plan.items()
        for seed in range(count)
    ]


def read_results():
    with RESULTS.open() as file:
        return list(csv.DictReader(file))


def main(faults):
    if not RESULTS.exists():
        RESULTS.write_text(",".join(FIELDS) + "\n")
    done = {(row["fault"], row["command"], int(row["trial"])) for row in read_results()}
    for fault in faults:
        for command, seed, run in trials(fault):
            if (fault, command, seed) not in done:
                rows = [{"fault": fault, "command": command, "trial": seed} | row for row in run()]
                with RESULTS.open("a") as file:
                    csv.DictWriter(file, FIELDS, lineterminator="\n").writerows(rows)
    counts = Counter((row["fault"], row["command"], row["outcome"]) for row in read_results())
    for (fault, command, outcome), count in counts.items():
        print(f"{fault:<9}{command:<21}{count:>5} {outcome}")
    return any(outcome != "ok" for *_, outcome in counts)


if __name__ == "__main__":
    import faults  # under the name by which other processes find it

    sys.exit(faults.main(sys.argv[1:] or ["kills", "disk", "damage", "writers"]))
