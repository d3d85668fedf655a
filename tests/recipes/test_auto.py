from dataclasses import replace

import numpy as np
import pytest
from tiny_learners import TINY_IQL, TINY_SAC
from toys import slide

import offbeat
from offbeat import Offline, Online, Select
from offbeat.recipes.plan import resolve
from offbeat.recipes.situation import Situation


def online(horizon=100, **situation):
    plan = resolve("auto", Situation(10_000, horizon, "continuous", **situation), {})
    return plan.stages[plan.names.index("online")]


@pytest.mark.parametrize(
    ("horizon", "size", "steps"), [(100, 7, 1), (1000, 1, 1), (1000, 3, 3), (100, 24, 3)]
)
def test_only_many_actions_get_long_returns(horizon, size, steps):
    assert online(horizon, action_size=size).learner.n_step == steps


@pytest.mark.parametrize(("given", "updates"), [(0, 2), (20_000, 6), (10**7, 16)])
def test_given_steps_earn_updates_up_to_a_limit(given, updates):
    assert online(given_steps=given).updates_per_step == updates


def test_effort_multiplies_the_updates_of_auto_alone():
    situation = Situation(10_000, 100, "continuous")
    assert (
        resolve("auto", situation, {"effort": 3}).stages[0].updates_per_step == 3 * online().updates_per_step
    )
    assert "effort has no effect" in resolve("sac", situation, {"effort": 3}).notices[0]
    for recipe in ("auto", "sac"):
        with pytest.raises(offbeat.InputError, match="effort"):
            resolve(recipe, situation, {"effort": 0})


@pytest.mark.parametrize("actions", ["continuous", "discrete"])
def test_given_data_gets_an_offline_policy_that_must_be_beaten(actions):
    offline, _, select = resolve("auto", Situation(2_000, 100, actions, given_steps=5_000), {}).stages
    assert offline.learner.imitation > 0 and select.defend and select.halving


def test_the_offline_stage_has_the_online_learners_settings():
    situation = Situation(2_000, 100, "continuous", given_steps=5_000)
    assert resolve("auto", situation, {"online.learner.hidden": [8]}).stages[0].learner.hidden == (8,)


@pytest.mark.parametrize(("horizon", "challengers"), [(20, 3), (250, 2), (500, 1)])
def test_few_episodes_are_shared_among_few_challengers(horizon, challengers):
    assert online(horizon, inherited=("NormSAC",)).snapshots == challengers


def test_a_run_of_another_learner_is_fine_tuned_and_defends_itself(tmp_path):
    first = offbeat.train(slide, 100, [Online(TINY_SAC), Offline(TINY_IQL)], out=tmp_path / "first")
    settings = {"online.learner.hidden": [8], "online.baseline_noise": 0}
    run = offbeat.train(slide, 400, out=tmp_path / "second", settings=settings, start=first)
    episode = run.dataset.episodes[0]
    assert np.allclose(episode.actions, first.policy(episode.observations[:-1]), atol=1e-5)
    assert run.to_json()["validation"]["entrants"][0]["name"] == "start"


@pytest.mark.parametrize(
    ("situation", "closes"),
    [
        (Situation(20_000, 100, "continuous"), True),
        (Situation(20_000, 100, "continuous", inherited=("NormSAC",)), True),
        (Situation(19_999, 100, "continuous"), False),
        (Situation(20_000, 100, "continuous", baseline=True), False),
        (Situation(20_000, 100, "continuous", given_steps=500), False),
        (Situation(20_000, 100, "discrete"), False),
    ],
)
def test_an_offline_challenger_closes_a_run_that_can_afford_a_duel(situation, closes):
    assert (resolve("auto", situation, {}).names[-2:] == ["offline", "select"]) == closes


def test_the_closing_offline_policy_meets_the_online_winner_and_the_run_can_be_continued(tmp_path):
    settings = {"online.learner.hidden": [8], "offline.learner.hidden": [8], "horizon": 2, "effort": 0.1}
    run = offbeat.train(slide, 400, out=tmp_path / "first", settings=settings)
    _, first, _, duel = run.result["stages"]
    holder, challenger = duel["validation"]["entrants"]
    assert (holder["name"], challenger["learner"]) == (first["best"]["name"], "NormIQL")
    assert len(holder["scores"]) == len(challenger["scores"]) == 6
    best = max(holder, challenger, key=lambda entrant: np.mean(entrant["scores"]))
    assert duel["best"]["name"] == best["name"]
    assert "the best of 5" in run.summary()
    again = offbeat.train(slide, 400, out=tmp_path / "second", settings=settings, start=run)
    assert again.to_json()["validation"]["entrants"][0]["name"] == "start"


@pytest.mark.parametrize("recipe", ["auto", "iql-buffer-auto"])
@pytest.mark.parametrize("key", ["select.steps", "offline_select.steps", "offline.updates"])
def test_the_closing_stage_and_its_duel_are_switched_off_together(recipe, key):
    situation = Situation(100_000, 100, "continuous")
    usual, plan = resolve(recipe, situation, {}), resolve(recipe, situation, {key: 0})
    assert plan.names == usual.names[:-2]
    assert sum(row["steps"] for row in plan.rows()) == 100_000


def test_a_run_that_kept_its_start_is_a_new_start(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    recipe = [Online(replace(TINY_SAC, learning_rate=1e-30), snapshots=1), Select(steps=40, halving=True)]
    first = offbeat.train("toys:slide", 100, recipe)
    second = offbeat.train("toys:slide", 100, recipe, start=first)
    assert second.result["winner"]["name"] == "start"
    third = offbeat.train("toys:slide", 100, recipe, start=second)
    assert third.folder != second.folder
    assert third.dataset.episodes[0].observations[0, 0] != second.dataset.episodes[0].observations[0, 0]
