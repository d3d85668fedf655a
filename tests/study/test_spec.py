from pathlib import Path

import pytest

from offbeat import InputError
from offbeat.envs.tasks import TASKS
from offbeat.recipes.plan import resolve, steps_of
from offbeat.recipes.situation import Situation
from offbeat.study.outline import outline
from offbeat.study.spec import load_study, presets

BASE = {"tasks": ["hopper"], "budget": 1000, "method": [{"recipe": "sac"}]}
EVIDENCE = sorted((Path(__file__).parents[2] / "benchmarks" / "studies").glob("*.toml"))


def splits(study, label, task="hopper"):
    method = next(method for method in study.methods if method.label == label)
    situation = Situation(method.budget, TASKS[task].horizon, "continuous", task)
    return [steps_of(stage) // 1000 for stage in resolve(method.recipe, situation, method.settings).stages]


def test_lists_make_a_labelled_grid(tmp_path):
    (tmp_path / "grid.toml").write_text("""
        tasks = [{ env = "hopper", env_args = { accumulate = [10, 30] } }, "pen"]
        seeds = [3, 7]
        [[method]]
        recipe = "iql-buffer"
        tasks = ["hopper"]
        budget = ["10k", 20500]
        settings = { offline.learner.expectile = [0.7, 0.9], offline.learner.hidden = [[8, 8]] }
    """)
    study = load_study(tmp_path / "grid.toml")
    assert [task.label for task in study.tasks] == ["hopper accumulate=10", "hopper accumulate=30", "pen"]
    assert [method.label for method in study.methods] == [
        f"iql-buffer@{budget} offline.learner.expectile={value}"
        for budget in ("10K", 20500)
        for value in (0.7, 0.9)
    ]
    last = study.methods[-1]
    assert last.settings == {"offline.learner.expectile": 0.9, "offline.learner.hidden": [8, 8]}
    assert (last.budget, last.seeds, len(last.tasks)) == (20500, (3, 7), 2)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 3}, "did you mean 'seeds'"),
        ({"seeds": 0}, "seeds must be"),
        ({"seeds": []}, "empty list"),
        ({"tasks": []}, "needs tasks"),
        ({"tasks": [3]}, "a name or a factory"),
        ({"method": {"recipe": "sac"}}, r"\[\[method\]\]"),
        ({"method": [{}]}, "has no recipe"),
        ({"method": [{"recipe": "sac"}] * 2}, "Two methods are called 'sac'"),
        ({"method": [{"recipe": "sac", "tasks": ["hoper"]}]}, "did you mean 'hopper'"),
        ({"method": [{"recipe": "sac", "paper": {"hoper": 1}}]}, "did you mean 'hopper'"),
        ({"method": [{"recipe": "sac", "label": "random"}]}, "random policy"),
        ({"method": [{"recipe": "sac", "label": " "}]}, "label is empty"),
        ({"method": [{"recipe": "sac", "paper": {"hopper": [1, -2]}}]}, "its standard error"),
        ({"extends": "figure2", "method": [{"recipe": "sac", "paper": {"hoper": 1}}]}, "mean 'hopper'"),
        ({"extends": "table2", "tasks": ["hopper-ras30"]}, "normalised by the task 'hopper': add it"),
        ({"reference": "sack"}, "did you mean 'sac'"),
        ({"settings": {"online.learner.hidden": [64, 64]}}, r"write \[\[64, 64\]\]"),
        ({"extends": "tabel1"}, "did you mean 'table1'"),
    ],
)
def test_a_mistake_is_named(change, message):
    with pytest.raises(InputError, match=message):
        load_study(BASE | change)


def test_a_list_of_recipes_names_is_a_grid(tmp_path):
    (tmp_path / "grid.toml").write_text("""
        tasks = ["hopper"]
        budget = 1000
        method = [
            { recipe = ["sac", "mine.toml"] },
            { recipe = ["sac", "auto"], label = "slow" },
            { recipe = [{ type = "online", learner = "sac" }, "select"] },
        ]
    """)
    methods = load_study(tmp_path / "grid.toml").methods
    assert [method.label for method in methods] == ["sac", "mine", "slow sac", "slow auto", "custom"]
    assert [method.recipe for method in methods[:2]] == ["sac", str(tmp_path / "mine.toml")]


def test_a_part_of_a_preset_keeps_its_tasks_as_defined():
    study = load_study({"extends": "table2", "tasks": ["hopper", "hopper-ras30"]})
    assert [task.reference for task in study.tasks] == ["hopper", "hopper"]
    assert {method.tasks for method in study.methods[1:]} == {("hopper-ras30",)}
    delayed = load_study({"extends": "figure5", "tasks": ["ant", "ant-ras10"]}).tasks[1]
    assert (delayed.env, delayed.env_args) == ("ant", {"accumulate": 10})


def test_a_study_cannot_extend_itself(tmp_path):
    (tmp_path / "loop.toml").write_text('extends = "loop.toml"')
    with pytest.raises(InputError, match="extends itself"):
        load_study(tmp_path / "loop.toml")


@pytest.mark.parametrize("source", [*presets(), *EVIDENCE], ids=lambda source: Path(source).stem)
def test_every_method_of_every_shipped_study_resolves(source):
    study = load_study(source)
    for task in (task for task in study.tasks if task.env in TASKS):
        for method in (method for method in study.methods if task.label in method.tasks):
            situation = Situation(method.budget, TASKS[task.env].horizon, "continuous", task.env)
            assert (
                sum(map(steps_of, resolve(method.recipe, situation, method.settings).stages)) == method.budget
            )


@pytest.mark.parametrize(
    ("preset", "label", "thousands", "reference"),
    [
        ("table1", "SAC+IQL", [800, 50, 200, 0, 50], "SAC@1500K"),
        ("table3", "SAC+IQL, no validation", [800, 0, 200, 0, 0], "SAC@1500K"),
        ("table3", "SAC+IQL", [700, 50, 200, 0, 50], "SAC@1500K"),
        ("table3", "IQL(SAC)", [950, 0, 50], "SAC@1500K"),
        ("table4", "IQL(SAC)+FT[PEX]", [1000, 0, 50, 450], "SAC@1500K"),
        ("table5", "SAC+CalQL, 1000K collected", [800, 50, 1000, 0, 50], "SAC@1500K"),
        ("table10", "SAC@400K+IQL", [400, 50, 200, 0, 50], "SAC@1500K"),
        ("table12", "SAC+IQL, 100K", [800, 100, 200, 0, 100], "SAC@1000K"),
        ("table16", "SAC@80K+IQL", [80, 10, 20, 0, 10], "SAC@100K"),
        ("figure3", "SAC+IQL+FT[IQL]", [800, 50, 200, 0, 50, 1000], "SAC@1500K"),
    ],
)
def test_presets_have_the_papers_splits_and_references(preset, label, thousands, reference):
    study = load_study(preset)
    assert (splits(study, label), study.reference) == (thousands, reference)


def test_a_method_is_compared_with_sac_at_its_budget_and_place_in_a_grid():
    methods = [{"recipe": "iql-buffer"}, {"recipe": "sac"}, {"recipe": "auto", "budget": 7}]
    study = BASE | {"budget": ["1k", "2k"], "settings": {"discount": [0.9, 0.99]}, "method": methods}
    found = outline(load_study(study))
    assert found["reference"] == "sac@1K discount=0.9"
    for method in found["methods"]:
        label = method["label"]
        assert method["versus"] == ([label.replace("iql-buffer", "sac")] if "iql" in label else [])


def test_a_method_is_compared_with_a_sac_that_runs_on_its_tasks():
    methods = [{"recipe": "sac", "label": task, "tasks": [task]} for task in ("hopper", "pen")]
    study = BASE | {"tasks": ["hopper", "pen"], "method": [*methods, {"recipe": "auto", "tasks": ["pen"]}]}
    assert [method["versus"] for method in outline(load_study(study))["methods"]] == [[], [], ["pen"]]
