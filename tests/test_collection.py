import json
import signal
import subprocess
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from discrete_toys import TINY_LEAST_SEEN, logged, steer, steer_to_zero
from tiny_learners import TINY_IQL, TINY_SAC
from toys import slide, toward_zero

import offbeat
from offbeat import InputError, Offline, Online, collect
from offbeat.cli import main
from offbeat.explorers.uniform import Random
from offbeat.folder import locked

TOYS = Path(__file__).with_name("toys.py")


def column(data, name):
    return np.concatenate([getattr(episode, name) for episode in data.episodes])


def test_it_records_exactly_the_steps_asked_for_and_train_takes_the_folder(out, tmp_path):
    live = slide()
    data = collect(toward_zero, live, 35, out)
    assert live.unwrapped.calls == data.num_steps == 35
    assert data.complete.tolist() == [True, True, True, False]
    assert np.array_equal(column(offbeat.load_dataset(out), "actions"), live.unwrapped.actions)
    assert collect(toward_zero, live, 35, out).num_steps == live.unwrapped.calls == 35
    run = offbeat.train(slide, 1, [Offline(TINY_IQL, updates=1)], out=tmp_path / "next", data=out)
    assert run.result["stages"][0]["data"]["steps"] == 35


def test_stopping_between_episodes_changes_no_action(out, tmp_path):
    play = partial(collect, steer_to_zero, steer, 60, noise=0.1, explorer=TINY_LEAST_SEEN)
    sizes = [play(out, on_event=lambda event: event.kind != "episode").num_steps for _ in range(6)]
    assert sizes == list(range(10, 61, 10))
    unbroken = play(tmp_path / "unbroken")
    assert column(unbroken, "explored").any()
    assert np.array_equal(column(play(out), "actions"), column(unbroken, "actions"))


def test_the_explorer_fits_on_the_data_given(out):
    explorer = {"type": "least-seen", "learner": TINY_LEAST_SEEN.learner, "episodes": 1, "epsilon": 1}
    earlier = logged([[0] * 200], [-1, 1] * 100, np.repeat(np.linspace(-3, 3, 100), 2))
    data = collect(steer_to_zero, steer, 30, out, explorer=explorer | {"updates": 200}, data=earlier)
    assert column(data, "actions").tolist() == [0] * 30


def test_a_refit_sees_the_data_given_and_the_new_steps(out):
    sizes = []

    @dataclass(frozen=True, kw_only=True)
    class Counting(Random):
        def fit(self, data, seed, earlier=None):
            sizes.append(data.num_steps)
            return super().fit(data, seed)

    collect(steer_to_zero, steer, 25, out, explorer=Counting(refit=10), data=logged([[0] * 7]))
    assert sizes == [7, 17, 27]


def test_a_kill_costs_one_step_and_none_is_retaken(out, tmp_path, capsys):
    tally = tmp_path / "tally"
    command = ["collect", f"{TOYS}:toward_zero", f"{TOYS}:slide", "--steps", "50", "--out", str(out)]
    command += ["--explorer", "random", "--explorer-arg", "episodes=1", "--json"]
    command += [f"--env-arg={argument}" for argument in (f"tally={tally}", "fault=kill", "at=[25]")]
    assert subprocess.run([sys.executable, "-m", "offbeat", *command]).returncode == -signal.SIGKILL
    with pytest.raises(SystemExit, match="0"):
        main(command)
    printed = json.loads(capsys.readouterr().out)
    assert (tally.stat().st_size, printed["steps"], len(printed["returns"])) == (50, 49, 4)
    assert column(offbeat.load_dataset(out), "explored").any()


def test_a_failed_simulator_is_rebuilt_unless_restarts_forbid_it(out, tmp_path):
    env = partial(slide, tally=tmp_path / "tally", fault="raise", at=(5, 15))
    with pytest.raises(offbeat.RunError, match=r"the rig is gone.*the 5 steps paid for are kept"):
        collect(toward_zero, env, 30, out, restarts=0)
    assert collect(toward_zero, env, 30, out).num_steps == 28
    assert (tmp_path / "tally").stat().st_size == 30


def test_several_copies_play_the_same_episodes_as_one(out, tmp_path):
    play = partial(collect, toward_zero, slide, 40, noise=0.2, explorer="random")
    several = play(tmp_path / "several", envs=2, timeout=120)
    assert np.array_equal(column(several, "actions"), column(play(out), "actions"))


def test_a_guarded_policy_needs_its_guard(out, tmp_path):
    def guard(observation, action):
        return np.clip(action, -0.125, 0.125)

    trained = tmp_path / "trained"
    offbeat.train(slide, 20, [Online(TINY_SAC, warmup=20)], out=trained, guard=guard)
    with pytest.raises(InputError, match="trained behind a guard"):
        collect(trained, slide, 20, out)
    assert np.abs(column(collect(trained, slide, 20, out, noise=1, guard=guard), "actions")).max() == 0.125
    assert collect(trained, slide, 20, tmp_path / "unguarded", unguarded=True).num_steps == 20
    other = offbeat.train(slide, 20, [Online(TINY_SAC, warmup=20)], seed=1, out=tmp_path / "other")
    with pytest.raises(InputError, match="a different policy"):
        collect(other.policy, slide, 20, out, noise=1, guard=guard)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"steps": 20}, "steps = 10, not 20"),
        ({"seed": 1}, "seed = 0, not 1"),
        ({"policy": lambda observation: 0.0}, "a different policy"),
        ({"explorer": "random"}, "a different explorer"),
        ({"env_args": {"ragged": True}}, "a different env_args"),
        ({"data": logged([[0]])}, "only for an explorer"),
        ({"steps": 0}, "steps must be a whole number above 0"),
    ],
)
def test_other_arguments_on_the_same_folder_are_refused(out, change, message):
    arguments = {"policy": toward_zero, "env": slide, "steps": 10, "out": out}
    collect(**arguments)
    with pytest.raises(InputError, match=message):
        collect(**arguments | change)
    assert offbeat.load_dataset(out).num_steps == 10


def test_a_folder_that_is_in_use_or_holds_other_files_is_refused(out):
    with locked(out), pytest.raises(InputError, match="in use"):
        collect(toward_zero, slide, 10, out)
    (out / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="not empty"):
        collect(toward_zero, slide, 10, out)
    with pytest.raises(InputError, match="is a file"):
        collect(toward_zero, slide, 10, out / "notes.txt")


def test_without_an_explorer_it_needs_no_jax(out):
    program = (
        f"import sys, offbeat, toys; offbeat.collect(toys.toward_zero, toys.slide, 5, {str(out)!r}); "
        "sys.exit('jax' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


def test_steps_that_the_disk_cannot_hold_leave_the_folder_free_for_fewer(out):
    with pytest.raises(InputError, match="No space left"):
        collect(toward_zero, slide, 10**15, out)
    assert collect(toward_zero, slide, 5, out).num_steps == 5
