"""Paid-for steps are kept, and never taken twice."""

import errno
import shutil
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from tiny_learners import TINY_CALQL, TINY_IQL, TINY_PEX, TINY_SAC
from toys import Slide, policy_bytes, slide

import offbeat
from offbeat import Collect, Offline, Online, Select
from offbeat.stages import snapshots

BUDGET = 900
RECIPE = [
    Online(TINY_SAC, steps=300, warmup=50),  # calls 1 to 300
    Select(steps=80, episodes=2),  # 301 to 380
    Collect(steps=100, noise=0.1),  # 381 to 480
    Offline(TINY_IQL, updates=400),
    Select(steps=80, episodes=2),  # 481 to 560
    Online(TINY_PEX, steps=140, warmup=20),  # 561 to 700
    Offline(TINY_CALQL, updates=100),
    Online(TINY_CALQL),  # 701 to 900, in whole episodes
]


def train(out, on_event=None, envs=1, **faults):
    env = partial(slide, tally=f"{out}.tally", **faults)
    return offbeat.train(env, BUDGET, RECIPE, out=out, on_event=on_event, envs=envs, settings={"restarts": 0})


def calls(out):
    return Path(f"{out}.tally").stat().st_size


def killed(out, arguments):
    """Whether a process that trains with these arguments was killed."""
    program = (
        "import os, signal, test_resume as t; t.snapshots.SECONDS_BETWEEN_CHECKPOINTS = 0.02\n"
        "def kill_at(stage, updates):\n"
        "    return lambda e: e.stage == stage and e.updates > updates and os.kill(os.getpid(), 9) or None\n"
        f"t.train({str(out)!r}, {arguments})"
    )
    return subprocess.run([sys.executable, "-c", program]).returncode == -signal.SIGKILL


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return train(tmp_path_factory.mktemp("unbroken") / "run")


def test_kills_in_every_kind_of_stage_lose_no_step_and_retake_none(out):
    kills = (137, 333, 444, 655, 777)
    for call in kills:
        assert killed(out, f"fault='kill', at={kills}")
        assert calls(out) == call == sum(offbeat.Run(out).spent.values())
        assert offbeat.Run(out).dataset.num_steps == call - kills.index(call) - 1
    run = train(out)
    assert run.finished
    assert sum(run.spent.values()) == calls(out) <= BUDGET
    assert run.to_json()["failed_steps"] == len(kills)
    assert not run.dataset.terminated.any()


def test_a_kill_in_an_offline_stage_changes_no_bit(out, unbroken):
    assert killed(out, "on_event=kill_at('offline', 480)")
    assert policy_bytes(train(out)) == policy_bytes(unbroken)
    assert calls(out) == BUDGET


def test_stopping_after_every_few_episodes_changes_no_bit(out, unbroken, monkeypatch):
    monkeypatch.setattr(snapshots, "SECONDS_BETWEEN_CHECKPOINTS", 0.005)
    stops = 0
    while not (run := train(out, lambda event: event.kind != "episode" or event.spent % 70 > 0)).finished:
        stops += 1
    assert stops == BUDGET // 70
    assert policy_bytes(run) == policy_bytes(unbroken)
    assert calls(out) == BUDGET


def test_damaged_snapshots_are_rebuilt_from_the_journal(out, unbroken):
    train(out, lambda event: event.kind != "episode" or event.spent < 800)
    for index, path in enumerate(sorted((out / "snapshots").iterdir())):
        if index % 3 == 0:
            path.write_bytes(path.read_bytes()[:-9])
    assert policy_bytes(train(out)) == policy_bytes(unbroken)
    assert calls(out) == BUDGET


def test_seeds_differ(out, unbroken):
    assert policy_bytes(offbeat.train(slide, BUDGET, RECIPE, seed=1, out=out)) != policy_bytes(unbroken)


def test_a_finished_run_takes_no_more_steps(unbroken):
    before = policy_bytes(unbroken)
    assert policy_bytes(train(unbroken.folder)) == before
    assert calls(unbroken.folder) == BUDGET


def test_a_stopped_run_has_its_best_policy_so_far(out):
    run = train(out, lambda event: event.spent < 200)
    assert not run.finished
    assert "run the same command again" in run.summary()
    assert Slide().action_space.contains(run.policy([0.5, 0]))


def test_ctrl_c_keeps_the_step_in_flight_and_says_how_to_go_on(out):
    with pytest.raises(KeyboardInterrupt, match="run the same command"):
        train(out, fault="interrupt", at=(123,))
    assert offbeat.Run(out).dataset.num_steps == calls(out) == 123
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert train(out).to_json()["failed_steps"] == 0


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("raise", r"raised ConnectionError \(the rig is gone\)"),
        ("nan-reward", "reward of NaN"),
        ("nan-observation", "observation holds NaN"),
    ],
)
def test_a_failing_environment_is_named_and_the_run_resumes(out, fault, words):
    with pytest.raises(
        offbeat.RunError, match=f"{words}.* at step 3 of an episode; the 73 steps paid for are kept"
    ):
        train(out, fault=fault, at=(73,))
    run = train(out)
    assert sum(run.spent.values()) == calls(out) == BUDGET
    assert run.dataset.num_steps == BUDGET - 1
    assert np.isfinite(run.dataset.returns).all()


def test_one_failing_copy_loses_no_step_of_the_others(out):
    with pytest.raises(offbeat.RunError, match="the rig is gone"):
        train(out, envs=2, fault="raise", at=(41,))
    assert offbeat.Run(out).dataset.num_steps == calls(out) - 1 == 41
    assert sum(train(out, envs=2).spent.values()) == calls(out) <= BUDGET


def test_a_budget_that_the_disk_cannot_hold_is_refused_before_a_step(out, monkeypatch):
    small = shutil.disk_usage(out.parent)._replace(free=9_000)
    with monkeypatch.context() as patch, pytest.raises(offbeat.InputError, match=r"for [\d,]+ more steps"):
        patch.setattr(shutil, "disk_usage", lambda _: small)
        train(out)
    assert not Path(f"{out}.tally").exists()
    assert offbeat.train(slide, 20, [Online(TINY_SAC)], out=out).finished


@pytest.mark.parametrize("name", ["reward.bin", "episodes.jsonl", ".partial"])
def test_a_full_disk_loses_no_step(out, monkeypatch, name):
    real = Path.open

    def full_open(path, mode="r", *arguments, **options):
        if path.name.endswith(name) and mode != "rb" and Path(f"{out}.tally").exists() and calls(out) > 100:
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(path, mode, *arguments, **options)

    with monkeypatch.context() as patch, pytest.raises(offbeat.RunError, match="No space left"):
        patch.setattr(Path, "open", full_open)
        train(out)
    assert offbeat.Run(out).dataset.num_steps == calls(out)
    assert train(out).dataset.num_steps == calls(out) == BUDGET


def test_a_run_that_stops_while_a_policy_defends_itself_hands_back_that_one(out):
    recipe = [Online(TINY_SAC, steps=60), Online(TINY_SAC, steps=40), Select(steps=80, defend=True)]
    run = offbeat.train(slide, 180, recipe, out=out, on_event=lambda event: event.spent < 120)
    assert (run.finished, run.result["winner"]["name"]) == (False, "0-60")
