import pytest

from offbeat import IQL, InputError
from offbeat.envs.tasks import TASKS
from offbeat.recipes.named import RECIPES
from offbeat.recipes.plan import resolve
from offbeat.recipes.situation import Situation


def plan(recipe, budget, task="hopper", **settings):
    situation = Situation(budget, TASKS[task].horizon, "continuous", task)
    return resolve(recipe, situation, {key.replace("__", "."): value for key, value in settings.items()})


def thousands(plan):
    return [row["steps"] / 1000 for row in plan.rows()]


@pytest.mark.parametrize(
    ("recipe", "budget", "split"),
    [
        ("SAC", 1500, [1500]),
        ("sac-val", 110, [100, 10]),
        ("IQL(SAC)", 110, [100, 0, 10]),
        ("IQL(SAC)", 55, [50, 0, 5]),
        ("CalQL(SAC)", 1050, [1000, 0, 50]),
        ("IQL(SAC)", 2100, [2000, 0, 100]),
        ("SAC+IQL", 120, [80, 10, 20, 0, 10]),
        ("sac + calql", 1100, [800, 50, 200, 0, 50]),
        ("IQL(SAC)+FT[IQL]", 1500, [1000, 0, 50, 450]),
        ("SAC+IQL+FT[PEX]", 1500, [800, 50, 200, 0, 50, 400]),
        ("SAC+CalQL+FT[CalQL]", 1500, [800, 50, 200, 0, 50, 400]),
    ],
)
def test_the_papers_splits(recipe, budget, split):
    assert thousands(plan(recipe, 1000 * budget)) == split


def test_shares_are_interpolated_in_log_budget():
    middle = round((110_000 * 1_050_000) ** 0.5)
    assert plan("iql-buffer", middle).stages[-1].steps == round(middle * (10 / 110 + 50 / 1050) / 2)


@pytest.mark.parametrize(
    ("task", "episodes", "counts"),
    [
        ("kitchen-new", 20, {50_000: 8, 100_000: 17}),
        ("door", 20, {20_000: 5, 50_000: 12, 100_000: 25}),  # the table prints 10 at 50K, against its formula
        ("pen", 20, {20_000: 10, 50_000: 25, 100_000: 50}),  # and 20 here
        ("ant", 5, {20_000: 4, 50_000: 10, 100_000: 20}),
        ("maze-umaze", 5, {20_000: 13, 50_000: 33, 100_000: 66}),
        ("maze-medium", 5, {20_000: 6, 50_000: 16, 100_000: 33}),
        ("maze-large", 5, {20_000: 5, 50_000: 12, 100_000: 25}),
    ],
)
def test_table_11(task, episodes, counts):
    for steps, count in counts.items():
        row = plan("iql-buffer", 1_050_000, task, select__steps=steps).rows()[-1]
        assert (row["candidates"], row["episodes"]) == (count, episodes)


def test_episodes_are_cut_until_four_candidates_fit():
    row = plan("iql-buffer", 110_000, "kitchen-new").rows()[-1]
    assert (row["candidates"], row["episodes"], row["episode_steps"]) == (4, 8, 280)


@pytest.mark.parametrize(
    ("task", "expectile", "inverse_temperature"),
    [("walker2d", 0.7, 3), ("pen", 0.7, 0.5), ("kitchen-mixed", 0.7, 0.5), ("maze-large", 0.9, 10)],
)
def test_table_13(task, expectile, inverse_temperature):
    online, offline, _, finetune = plan("iql-buffer-pex", 1_500_000, task).stages
    assert (online.warmup, offline.updates, finetune.warmup) == (10_000, 500_000, 5_000)
    for learner in (offline.learner, finetune.learner):
        assert (learner.expectile, learner.inverse_temperature) == (expectile, inverse_temperature)


def test_tables_3_and_10():
    assert thousands(plan("iql-buffer", 1_000_000, select__steps=0)) == [1000, 0, 0]
    one_off = plan("iql-newdata", 120_000, online_select__steps=0)
    assert (thousands(one_off), one_off.stages[0].snapshots) == ([90, 0, 20, 0, 10], 1)
    early = plan("iql-newdata", 700_000, online__steps="400k", select__steps="50k", collect__steps="200k")
    assert thousands(early) == [400, 50, 200, 0, 50]


def test_settings_reach_every_stage_of_a_name_and_no_other():
    stages = plan(
        "iql-newdata-ft", 200_000, discount=0.9, online__block=1, offline__learner__hidden="8,8"
    ).stages
    assert [stage.learner.discount for stage in stages if hasattr(stage, "learner")] == [0.9] * 3
    assert (stages[0].block, stages[-1].block) == (1, 20)
    assert stages[3].learner == IQL(discount=0.9, hidden=(8, 8))


def test_a_fixed_key_that_is_not_used_gets_a_notice():
    assert "offline.updates has no effect" in plan("sac", 1000, offline__updates=5).notices[0]


def test_stages_that_exceed_the_budget_are_refused():
    with pytest.raises(InputError, match="too small"):
        plan("iql-buffer", 110_000, online__steps="105k")


def test_every_label_names_its_recipe():
    for name, recipe in RECIPES.items():
        if recipe.module == "paper_a" and recipe.label:
            assert plan(recipe.label, 10**6) == plan(name, 10**6)
