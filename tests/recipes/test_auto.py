import numpy as np
import pytest
from tiny_learners import TINY_IQL, TINY_SAC
from toys import slide

import offbeat
from offbeat import Offline, Online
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
