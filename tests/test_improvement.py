import json
import shutil

import numpy as np
import pytest
from logs import DISCRETE, QUICK, drive, logged, quick, steer, switch, true_return

import offbeat
from offbeat import InputError, RunError
from offbeat.cli import main
from offbeat.folder import locked, read_json, write_json
from offbeat.rounds.folder import Rounds
from offbeat.summary import number

WEEK = logged(steer(0.1, 0.6), episodes=200)


def improve(data, out, learner="iql", **options):
    return offbeat.improve(data, out, learner, settings=quick(), **options)


@pytest.fixture(scope="module")
def won(tmp_path_factory):
    return improve(WEEK, tmp_path_factory.mktemp("won"))


@pytest.fixture
def plant(won, tmp_path):
    return shutil.copytree(won.folder.parent.parent, tmp_path / "plant")


def test_a_better_policy_goes_into_service(won, plant):
    assert won.verdict == "better" and true_return(won.policy) > true_return(steer(0.1, 0.6)) + 3
    assert (plant / "policy").read_bytes() == (won.folder / "policy").read_bytes()
    assert offbeat.load_dataset(plant).num_steps == WEEK.num_steps
    assert won.comparison.episodes == 60 and "round 1's policy" in won.summary()


def test_a_folders_policy_is_judged_without_the_episodes_it_learned_from(won, plant):
    assert offbeat.evaluate(plant, WEEK, settings=QUICK) == won.comparison
    page = won.report.read_text()
    assert "Proposed against logged" in page and number(won.comparison.estimated_gain) in page


def test_discrete_actions_choose_their_own_learners(out):
    result = improve(logged(switch(1, 0.9), DISCRETE, 200), out, None)
    assert result.verdict == "better"
    assert true_return(result.policy, DISCRETE) > true_return(switch(1, 0.9), DISCRETE) + 3
    assert len(result.record["candidates"]) == 4 and "Proposed -1" in result.report.read_text()


def test_the_same_call_returns_the_same_round(plant):
    assert improve([WEEK, WEEK], plant).number == 1


def test_a_later_round_must_beat_the_policy_in_service(plant):
    serving = (plant / "policy").read_bytes()
    result = improve(WEEK, plant, "bc")
    assert (result.number, result.comparison.against) == (2, "round 1's policy")
    assert result.verdict != "better" and (plant / "policy").read_bytes() == serving
    with pytest.raises(InputError, match="choose from 0, 1,"):
        Rounds(plant).restore(2)


def test_a_round_can_be_put_back(plant, capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["improve", "--out", str(plant), "--restore", "0"])
    assert "own controller" in capsys.readouterr().out and not (plant / "policy").exists()
    improve(WEEK, plant)
    assert Rounds(plant).in_service is None
    Rounds(plant).restore(1)
    assert Rounds(plant).in_service == 1


def test_a_noise_free_controller_is_beaten_only_after_it_explores(out, tmp_path):
    controller = steer(0.1)
    first = improve(logged(controller, episodes=200), out)
    assert first.verdict == "undecided"
    with pytest.raises(InputError, match="none has been judged better"):
        offbeat.load_policy(out)
    with offbeat.deploy(out, tmp_path / "log", explore=0.5, baseline=controller, seed=0) as agent:
        drive(agent, 400)
    second = offbeat.improve(tmp_path / "log", out, "iql", settings=quick(**{"offline.updates": 2000}))
    assert second.verdict == "better" and true_return(second.policy) > true_return(controller)


def test_a_kill_leaves_nothing_half_done(plant, monkeypatch):
    def killed(*_):
        raise KeyboardInterrupt

    record = plant / "rounds" / "1" / "round.json"
    write_json(record, read_json(record) | {"settled": False})
    (plant / "policy").unlink()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("offbeat.data.journal.Journal.flush", killed)
        improve(logged(steer(0, 0.5), seed=5), plant)
    assert improve(WEEK, plant).number == Rounds(plant).in_service == 1
    assert offbeat.load_dataset(plant).num_steps == WEEK.num_steps


def test_a_listener_can_stop_a_round(out):
    with pytest.raises(RunError, match="stopped"):
        improve(WEEK, out, on_event=lambda event: False)
    assert Rounds(out).all == []


def test_nothing_is_overwritten(plant, tmp_path):
    with locked(plant), pytest.raises(InputError, match="in use"):
        improve(WEEK, plant)
    (tmp_path / "data").mkdir()
    with pytest.raises(InputError, match="would overwrite"):
        improve(WEEK, tmp_path)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"learner": "bcq"}, "does not take continuous"),
        ({"learner": "pex"}, "from logs alone"),
        ({"settings": {"offline.update": 1}}, "did you mean 'offline.updates'"),
    ],
)
def test_a_mistake_leaves_no_folder(arguments, message, out):
    with pytest.raises(InputError, match=message):
        offbeat.improve(WEEK, out, **arguments)
    assert not out.exists()


def write_series(path, first_day):
    rng, lines = np.random.default_rng(first_day), ["when,x,c,push"]
    for minute in range(31):
        lines.append(f"2026-01-{first_day:02} 00:{minute:02}:00,{rng.normal():.3f},7,{rng.random():.3f}")
    path.write_text("\n".join(lines))
    return str(path)


def test_the_command_remembers_how_the_logs_are_read(out, tmp_path, capsys):
    def run(file, *options):
        settings = [f"{key}={value}" for key, value in quick(**{"offline.updates": 2}).items()]
        with pytest.raises(SystemExit) as stop:
            main(
                [
                    "improve",
                    file,
                    "--out",
                    str(out),
                    "--learner",
                    "bc",
                    "--json",
                    *options,
                    "--set",
                    *settings,
                ]
            )
        return stop.value.code, *capsys.readouterr()

    reading = "--observation x c --action push --reward -abs(next.x) --time when --episode-length 10"
    assert run(write_series(tmp_path / "1.csv", 1), *reading.split())[0] == 0
    result = json.loads(run(write_series(tmp_path / "2.csv", 8))[1])
    assert (result["round"], result["data"]["episodes"], result["in_service"]) == (2, 6, None)
    status, _, message = run(str(tmp_path / "2.csv"), "--reward", "x")
    assert status == 2 and "new folder" in message
