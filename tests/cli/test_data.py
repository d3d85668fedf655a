import inspect
import json
from dataclasses import fields

import pytest
from tables import content, save

from offbeat import load_dataset
from offbeat.cli import main
from offbeat.cli.log_options import LogOptions
from offbeat.data.logs.options import Options

READ = ["--observation", "temp", "mode", "--action", "valve", "--reward", "-abs(next.temp - 21)"]
READ += ["--unit", "building", "--episode-length", "2", "--action-space", "-10..100"]


@pytest.fixture
def data(capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as exit:
            main(["data", *map(str, arguments)])
        return exit.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def log(tmp_path):
    rows = [f"13.03.2026 0{hour}:00;north;{20 + hour},5;eco;{hour}0,5\n" for hour in (0, 1, 2, 3, 4, 8, 9)]
    return save(tmp_path, "Timestamp;Building;Temp;Mode;Valve\n" + "".join(rows))


def test_the_summary(data, log):
    status, printed, _ = data(log, *READ)
    assert status == 0
    for expected in (
        "Observation  Temp, Mode",
        "Box(-10.0, 100.0, (1,), float64), declared",
        "from the row after the action",
        "dates as %d.%m.%Y, cut at gaps over 5400s",
        "5 steps in 3 episodes: 0 terminated, 2 truncated, 1 cut short",
        "Returns      min -6, median -4, mean -4, max -2, of the 2 whole episodes",
        "RPSV         2 ",
        "Coverage     Valve: min 0.5",
        "Suspicious   no episode end",
    ):
        assert expected in printed


def test_suspicious_ends_name_episode_and_row(data, tmp_path):
    path = save(tmp_path, "episode,obs,action,reward,terminated\nb7,1,up,1,0\nb7,2,up,1,1\nb7,3,down,1,0\n")
    assert f"episode b7, step 1 ({path}, row 3): flagged as an end" in data(path)[1]


@pytest.mark.parametrize("to", ["csv", "parquet", "minari"])
def test_export_and_json(data, log, tmp_path, to):
    status, printed, _ = data(log, *READ, "--to", to, tmp_path / f"out.{to}", "--json")
    facts = json.loads(printed)
    assert status == 0 and facts["steps"] == 5
    assert content(load_dataset(tmp_path / f"out.{to}")) == content(
        load_dataset(log, reading=facts["reading"])
    )


def test_a_mistake_is_one_line_and_status_2(data, log):
    status, printed, error = data(log, "--action", "valve")
    assert (status, printed, error.count("\n")) == (2, "", 1) and "--reward" in error


def test_every_option_is_on_the_command_line_and_documented():
    names = {field.name for field in fields(Options)} - {"spaces"}
    assert {field.name for field in fields(LogOptions)} == names - {"observation_space"}
    assert all(f"`{name}`" in inspect.getdoc(load_dataset) for name in names)
