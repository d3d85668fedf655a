import json
import subprocess
import sys

import pytest

from offbeat.cli import main
from offbeat.cli.progress import TimeLeft
from offbeat.events import Event

TINY = ["--set", "online.learner.hidden=8", "online.learner.batch_size=16"]


@pytest.fixture
def command(capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as exit:
            main([str(argument) for argument in arguments])
        return exit.value.code, *capsys.readouterr()

    return run


def test_train_then_evaluate(command, out, tmp_path):
    (tmp_path / "my_env.py").write_text(
        "import toys\ndef make(length):\n    print('hi')\n    return toys.slide(length)"
    )
    env = [f"{tmp_path / 'my_env.py'}:make", "--env-arg", "length=5"]
    status, printed, progress = command(
        "train", *env, "--budget", "0.3k", "--recipe", "sac-val", "--out", out, *TINY
    )
    assert status == 0
    assert "online 273, validation 25" in printed
    assert str(out / "policy") in printed
    assert "steps left" in progress
    status, printed, _ = command("evaluate", out, *env, "--episodes", 3, "--json")
    assert json.loads(printed)["lengths"] == [5, 5, 5]
    assert "Mean return" in command("evaluate", "toys:toward_zero", *env)[1]


def test_a_dry_run_spends_and_writes_nothing(command, tmp_path):
    arguments = ["toys:slide", "--env-arg", f"tally={tmp_path / 'tally'}", "--out", tmp_path / "run"]
    _, printed, _ = command(
        "train", *arguments, "--budget", "120k", "--recipe", "SAC+IQL", "--dry-run", "--json"
    )
    assert [row["steps"] for row in json.loads(printed)] == [80_000, 10_000, 20_000, 0, 10_000]
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    "arguments",
    [
        ["train", "Pendulum-v1"],
        ["train", "Pendlum-v1", "--budget", "1k"],
        ["train", "Pendulum-v1", "--budget", "1k", "--set", "discount"],
        ["train", "Pendulum-v1", "--budget", "1k", "--seed", "x"],
        ["train", "absent.py:make", "--budget", "1k"],
        ["evaluate", "absent", "Pendulum-v1"],
        ["trian"],
    ],
)
def test_a_mistake_is_one_line_and_status_2(command, arguments):
    status, printed, error = command(*arguments)
    assert (status, printed, len(error.splitlines())) == (2, "", 1)


def test_ctrl_c_says_how_to_go_on(command, out):
    env = ["toys:slide", "--env-arg", "fault=interrupt", "--env-arg", "at=[5]"]
    status, _, error = command("train", *env, "--budget", 100, "--recipe", "sac", "--out", out, *TINY)
    assert status == 130
    assert "run the same command to go on" in error


def test_lists(command):
    assert "IQL(SAC)+FT[PEX]" in command("recipes")[1]
    assert len(json.loads(command("tasks", "--json")[1])) == 15


def test_help_imports_nothing_heavy():
    program = "import sys, offbeat.cli; sys.exit(bool({'jax', 'numpy', 'gymnasium'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_time_left_prices_steps_and_updates_apart():
    clock = TimeLeft()
    for now, spent, updates in [(0, 0, 0), (10, 100, 0), (40, 200, 100)]:  # 0.1 s a step, 0.2 s an update
        event = Event("episode", "online", spent, 1000, updates, 2000, {}, "")
        clock.see(event, now)
    assert clock.share_and_seconds(event) == pytest.approx((40 / 500, 460))
