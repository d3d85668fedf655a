"""No silent overwrite."""

from dataclasses import replace

import pytest
from gymnasium.spaces import Box
from tiny_learners import TINY_SAC, tiny
from toys import Slide, policy_bytes, slide

import offbeat
from offbeat import Online
from offbeat.folder import read_json, write_json
from offbeat.recipes import named

ARGUMENTS = {"env": slide, "budget": 300, "recipe": "sac", "settings": tiny("sac")}


def wider():
    env = slide()
    env.observation_space = Box(-5, 5, (3,))
    return env


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"budget": 400}, "budget = 300, not 400"),
        ({"seed": 1}, "seed = 0, not 1"),
        ({"recipe": "sac-val"}, "recipe = online, not online, select"),
        ({"settings": tiny("sac") | {"discount": 0.9}}, r"learner.discount = 0.99, not 0.9"),
        ({"settings": tiny("sac") | {"precision": "float32"}}, "precision = auto, not float32"),
        ({"guard": lambda _, action: action}, "guard = False, not True"),
        ({"env": wider}, "other spaces"),
    ],
)
def test_other_arguments_are_refused(out, change, words):
    before = policy_bytes(offbeat.train(out=out, **ARGUMENTS))
    with pytest.raises(offbeat.InputError, match=f"{words}.*start=.*data="):
        offbeat.train(out=out, **ARGUMENTS | change)
    assert policy_bytes(offbeat.Run(out)) == before


def test_a_second_writer_is_refused(out):
    refusals = []

    def intrude(event):
        if event.kind == "stage":
            with pytest.raises(offbeat.InputError, match="in use") as refusal:
                offbeat.train(out=out, **ARGUMENTS)
            refusals.append(refusal)

    assert offbeat.train(out=out, on_event=intrude, **ARGUMENTS).finished
    assert len(refusals) == 1


def test_a_folder_with_the_users_own_files_is_left_alone(tmp_path):
    (tmp_path / "policy").write_text("mine")
    with pytest.raises(offbeat.InputError, match="would overwrite"):
        offbeat.train(out=tmp_path, **ARGUMENTS)
    assert (tmp_path / "policy").read_text() == "mine"


def test_a_run_keeps_its_plan_when_its_recipe_changes(out, monkeypatch):
    offbeat.train(out=out, on_event=lambda event: event.spent < 100, **ARGUMENTS)
    later = replace(named.RECIPES["sac"], pick=lambda _: lambda _: [Online(TINY_SAC, steps=200)])
    monkeypatch.setitem(named.RECIPES, "sac", later)
    assert offbeat.train(out=out, **ARGUMENTS).spent == {"online": 300}


def test_a_stored_plan_cannot_name_code(out, tmp_path):
    offbeat.train(out=out, on_event=lambda event: event.spent < 100, **ARGUMENTS)
    (tmp_path / "trap.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    header = read_json(out / "run.json")
    header["plan"][0]["learner"]["type"] = f"{tmp_path / 'trap.py'}:Learner"
    write_json(out / "run.json", header)
    with pytest.raises(offbeat.InputError, match="holds a run with"):
        offbeat.train(out=out, **ARGUMENTS)
    assert not (tmp_path / "ran").exists()


def test_default_folders_resume_a_name_and_never_mix_up_two_instances(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    by_name = [offbeat.train("toys:slide", 100, "sac", settings=tiny("sac")).folder for _ in range(2)]
    by_instance = [offbeat.train(Slide(), 100, "sac", settings=tiny("sac")).folder for _ in range(2)]
    assert by_name[0] == by_name[1]
    assert by_instance[0] != by_instance[1]


def test_an_edited_environment_does_not_get_the_old_result(out, tmp_path):
    (plant := tmp_path / "plant.py").write_text("from toys import slide\nmake = lambda: slide(10)\n")
    offbeat.train(f"{plant}:make", 40, [Online(TINY_SAC)], out=out)
    plant.write_text("from toys import slide\nmake = lambda: slide(10, ragged=True)\n")
    with pytest.raises(offbeat.InputError, match="another environment"):
        offbeat.train(f"{plant}:make", 40, [Online(TINY_SAC)], out=out)
