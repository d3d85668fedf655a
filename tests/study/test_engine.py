"""Studies on real Dask processes, all on 127.0.0.1."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from distributed import Client, LocalCluster
from distributed.comm import CommClosedError

import offbeat
from offbeat.cli import main
from offbeat.study.cluster import connect, run_jobs
from offbeat.study.engine import run_study
from offbeat.study.estimate import estimate_study
from offbeat.study.jobs import build_graph
from offbeat.study.spec import load_study

TOYS = Path(__file__).parents[1] / "toys.py"
LEARNER = """
from dataclasses import dataclass
import offbeat

@dataclass(frozen=True, kw_only=True)
class Mine(offbeat.SAC):
    def update(self, state, batch, key):
        return super().update(state, batch._replace(reward=2 * batch.reward), key)
"""
STUDY = """
tasks = [{tasks}]
seeds = {seeds}
budget = 100
episodes = 2
settings = {{ online.learner.hidden = [[8]], online.learner.batch_size = 16, online.warmup = 40 }}

[[method]]
recipe = "sac"
"""
MINE = """
[[method]]
label = "mine"
recipe = "sac"
settings = { online.learner = "mine.py:Mine" }
"""


def task(label, **arguments):
    listed = ", ".join(f"{key} = {json.dumps(value)}" for key, value in arguments.items())
    return f'{{ env = "{TOYS.as_posix()}:slide", label = "{label}", env_args = {{ {listed} }} }}'


def write(folder, *tasks, seeds=1, more=""):
    (folder / "mine.py").write_text(LEARNER)
    (folder / "toy.toml").write_text(STUDY.format(tasks=", ".join(tasks), seeds=seeds) + more)
    return folder / "toy.toml"


@pytest.fixture
def scheduler(tmp_path):
    """The address of a scheduler with two workers, started as a cluster's would be."""
    file = tmp_path / "scheduler.json"
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    commands = [["scheduler", "--port", "0"], *[["worker", "--nthreads", "1", "--no-nanny"]] * 2]
    processes = [
        subprocess.Popen(
            [sys.executable, "-m", "dask", *command, *local, "--scheduler-file", str(file)],
            env={**os.environ, "PJRT_NPROC": "1"},
            stderr=subprocess.DEVNULL,
        )
        for command in commands
    ]
    try:
        with Client(scheduler_file=str(file), timeout=300) as client:
            client.wait_for_workers(2)
            yield client.scheduler.address
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_users_learner_on_a_scheduler_whose_worker_is_killed(tmp_path, scheduler):
    tally = tmp_path / "tally"
    # The random policy takes 100 steps, and the first worker to pass 150 is killed.
    path = write(tmp_path, task("slide", tally=str(tally), fault="kill", at=[[150]]), more=MINE)
    results = run_study(path, tmp_path / "out", scheduler=scheduler)
    assert tally.stat().st_size > 150
    assert not results.failures
    ours, mine = results.outcomes
    assert ours.record["spent"] == mine.record["spent"] == {"online": 100}
    assert ours.score != mine.score
    assert offbeat.Run(mine.folder).dataset.complete.all()

    jobs = build_graph(load_study(path), tmp_path / "unshared").pending
    with connect(1, scheduler) as client, pytest.raises(offbeat.InputError, match=r"cannot see .*unshared"):
        next(run_jobs(client, jobs, tmp_path / "unshared" / "marker"))
    assert not (tmp_path / "unshared").exists()


def test_a_scheduler_without_workers_is_pointed_out():
    local = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None, scheduler_kwargs=local) as empty,
        pytest.warns(UserWarning, match="no workers yet"),
        connect(1, empty.scheduler_address),
    ):
        pass


@pytest.mark.parametrize(("status", "error"), [("running", CommClosedError), ("closed", AttributeError)])
def test_a_scheduler_that_dies_during_a_call_is_named(tmp_path, status, error):
    def nthreads():
        client.status = status
        raise error

    client = SimpleNamespace(status="running", nthreads=nthreads)
    with pytest.raises(offbeat.RunError, match="scheduler is gone"):
        next(run_jobs(client, ["a job"], tmp_path))


def test_a_failing_run_stops_no_other_and_a_finished_one_is_not_repeated(tmp_path, capsys, monkeypatch):
    def note_listeners(*arguments):
        for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
            with contextlib.suppress(psutil.ZombieProcess):
                hosts.update(one.laddr.ip for one in process.net_connections() if one.status == "LISTEN")
        return run_jobs(*arguments)

    hosts = set()
    monkeypatch.setattr("offbeat.study.engine.run_jobs", note_listeners)
    path = write(tmp_path, task("broken", fault="raise", at=[[5]]), task("fine"))
    with pytest.raises(SystemExit) as stop:
        main(["study", str(path), "--out", str(tmp_path / "out"), "--workers", "1", "--json"])
    printed = json.loads(capsys.readouterr().out)
    assert stop.value.code == 1
    assert hosts == {"127.0.0.1"}
    assert [(row["task"], row["method"]) for row in printed["scores"]] == [
        ("fine", "random"),
        ("fine", "sac"),
    ]
    assert [(row["task"], row["method"]) for row in printed["failures"]] == [
        ("broken", "sac"),
        ("broken", "random"),
    ]
    assert all("the rig is gone" in row["failure"] for row in printed["failures"])

    jobs = []
    again = run_study(write(tmp_path, task("renamed")), tmp_path / "out", on_job=jobs.append)
    assert (jobs, again.outcomes[0].score) == ([], printed["scores"][1]["score"])


def test_editing_a_learner_gives_new_runs(tmp_path):
    def folders():
        return [cell.job.folder for cell in build_graph(load_study(path), tmp_path / "out").cells]

    path = write(tmp_path, task("slide"), more=MINE)
    before = folders()
    (tmp_path / "mine.py").write_text(LEARNER.replace("2 *", "3 *"))
    assert [old == new for old, new in zip(before, folders(), strict=True)] == [True, False]


def test_a_dry_run_counts_shared_updates_once_and_writes_nothing(tmp_path):
    path = write(tmp_path, task("slide"), seeds=2, more='[[method]]\nrecipe = "sac"\nbudget = 200')
    cost = estimate_study(path, tmp_path / "out", workers=2)
    assert (cost.runs, cost.updates, cost.updates_unshared) == (4, 2 * 160, 2 * (160 + 60))
    assert 0 < cost.hours < cost.core_hours
    assert cost.gigabytes > 0
    assert not (tmp_path / "out").exists()


def test_refusals_come_before_any_work(tmp_path):
    path = write(tmp_path, task("slide"))
    with pytest.raises(offbeat.InputError, match="not both"):
        run_study(path, tmp_path / "out", workers=1, scheduler="tcp://127.0.0.1:1")
    with pytest.raises(offbeat.InputError, match="not a scheduler's address"):
        run_study(path, tmp_path / "out", scheduler="nonsense://")
    (tmp_path / "runs").mkdir()
    with pytest.raises(offbeat.InputError, match="not a study's"):
        run_study(path, tmp_path)
    path = write(tmp_path, task("slide"), more="settings = { online.lerner.hidden = 4 }")
    with pytest.raises(offbeat.InputError, match=r"sac on slide: .*online\.learner\.hidden"):
        run_study(path, tmp_path / "out")
