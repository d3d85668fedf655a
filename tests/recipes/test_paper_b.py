import numpy as np
import pytest
from discrete_toys import TINY_CQL, TINY_LEAST_SEEN, steer, steer_to_zero
from hypothesis import given
from hypothesis import strategies as st
from tiny_learners import SMALL
from toys import slide

import offbeat
from offbeat import (
    IQL,
    SAC,
    AboveMean,
    ByReturn,
    Collect,
    DiscreteCQL,
    LeastSeen,
    NormDQN,
    Offline,
    Rainbow,
    Select,
)
from offbeat.explorers.thompson import Thompson
from offbeat.recipes.parts import build, is_ours
from offbeat.recipes.plan import resolve, steps_of
from offbeat.recipes.situation import Situation
from offbeat.study.spec import load_study, presets

ROUND = ["collect", "offline", "select"]


def plan(recipe="iorl", budget=100_000, actions="discrete", settings=None, horizon=500, **situation):
    return resolve(recipe, Situation(budget, horizon, actions, **situation), settings or {})


@pytest.mark.parametrize(
    ("actions", "online", "offline"), [("discrete", Rainbow, DiscreteCQL), ("continuous", SAC, IQL)]
)
def test_iorl_is_five_rounds_that_each_end_in_a_defended_selection(actions, online, offline):
    found = plan("IORL", actions=actions)
    assert found.names == ["online", "offline", "select", *ROUND * 5]
    first, *_, collect, learn, select = found.stages
    assert (type(first.learner), type(learn.learner)) == (online, offline)
    assert (collect.explorer, collect.keep, learn.sampler) == (LeastSeen(), AboveMean(20), ByReturn())
    assert select.defend
    assert select.halving
    assert is_ours(found.to_json())
    assert tuple(build("stage", stage, actions) for stage in found.to_json()) == found.stages


def test_iorl_starts_from_data_or_from_an_earlier_policy():
    assert plan(given_steps=1000).names[:5] == ["offline", "select", *ROUND]
    assert plan(inherited=("DiscreteCQL",)).names[:3] == ROUND


@given(
    st.sampled_from(["iorl", "rainbow", "auto"]),
    st.integers(400, 10**9) | st.integers(400, 5000),
    st.integers(1, 27_000),
    st.booleans(),
    st.booleans(),
)
def test_any_budget_is_shared_out_whole(recipe, budget, horizon, data, baseline):
    found = plan(recipe, budget, horizon=horizon, given_steps=1000 * data, baseline=baseline)
    assert sum(map(steps_of, found.stages)) == budget


def test_settings_reach_every_round():
    settings = {"collect.explorer": "thompson", "collect.keep.episodes": 3, "repeat.rounds": 2}
    collects = plan(settings=settings).stages[3::3]
    assert [(stage.explorer, stage.keep) for stage in collects] == [(Thompson(), AboveMean(3))] * 2
    plain = plan(settings={"collect.explorer": "none", "collect.keep": "none"}).stages[3]
    assert (plain.explorer, plain.keep) == (None, None)


def test_rounds_whose_selections_outgrow_any_budget_are_told_the_setting_that_helps():
    with pytest.raises(offbeat.InputError, match=r"lower select\.steps, as 41 such stages take 136,653"):
        plan(settings={"repeat.rounds": 40})
    assert plan(settings={"repeat.rounds": 40, "select.steps": 500}).names.count("select") == 41


def test_a_repeat_of_nothing_is_refused():
    with pytest.raises(offbeat.InputError, match="nothing to repeat"):
        offbeat.Repeat(2, [])


def test_a_value_range_of_words_is_refused():
    with pytest.raises(offbeat.InputError, match="value_range must be"):
        plan([offbeat.Online(Rainbow(value_range=("low", "high")))])


def test_rainbow_takes_only_discrete_actions():
    with pytest.raises(offbeat.InputError, match="Rainbow takes discrete actions"):
        plan("Rainbow", actions="continuous")


@pytest.mark.parametrize(
    ("situation", "learner"),
    [
        ({}, NormDQN),
        ({"images": ((10, 10, 4),)}, NormDQN),
        ({"images": ((4, 84, 84),)}, Rainbow),
        ({"inherited": ("Rainbow",)}, Rainbow),
    ],
)
def test_auto_chooses_its_discrete_learner(situation, learner):
    online, select = plan("auto", **situation).stages
    assert (type(online.learner), type(select)) == (learner, Select)


def test_auto_learns_discrete_actions(out):
    run = offbeat.train(steer, 1000, out=out, settings={"online.learner.hidden": (32,)})
    assert run.spent["online"] == 900
    ours, by_hand = (offbeat.evaluate(policy, steer, 50).mean for policy in (run.policy, steer_to_zero))
    idle = offbeat.evaluate(lambda _: 0, steer, 50).mean
    assert ours - idle > 0.8 * (by_hand - idle) > 0


@pytest.mark.parametrize("preset", [name for name in presets() if name.startswith("iorl")])
def test_the_presets_learn_offline_only_from_recorded_episodes(preset):
    for method in load_study(preset).methods:
        stages = plan(method.recipe, method.budget, settings=method.settings, horizon=5000).stages
        assert sum(map(steps_of, stages)) == method.budget
        assert {stage.data for stage in stages if isinstance(stage, Offline)} == {"collected"}
        first, *later = (stage for stage in stages if isinstance(stage, Collect))
        assert first.explorer is None
        if "figure2" in preset:
            name = method.settings["offline_collect.explorer"]
            gate = {"epsilon": 0.2} if "minatar" in preset else {}
            explorer = None if name == "none" else build("explorer", {"type": name, **gate}, "discrete")
            assert [(stage.explorer, stage.keep) for stage in later] == [(explorer, AboveMean(20))] * 5


def trials(run, stage, policy):
    played = zip(run.dataset.notes, run.dataset.scores, strict=True)
    return {
        note["trial"]: score
        for note, score in played
        if (note["stage"], note.get("policy")) == (stage, policy)
    }


@pytest.mark.parametrize(("env", "learner"), [(steer, TINY_CQL), (slide, IQL(**SMALL, learning_rate=3e-3))])
def test_iorl_improves_on_random_data_and_deploys_only_winners(out, tmp_path, env, learner):
    data = offbeat.collect(lambda _: 0, env, 500, tmp_path / "data", noise=1)
    settings = {"offline.learner": learner, "offline.updates": 1500, "collect.explorer": TINY_LEAST_SEEN}
    run = offbeat.train(env, 3000, "iorl", out=out, data=data, settings=settings | {"repeat.rounds": 2})
    stages = run.result["stages"]
    for at in (2, 5):
        before, collect, offline, select = stages[at - 1 : at + 3]
        assert collect["best"] == before["best"]
        assert (
            offline["data"]["steps"] == stages[at - 2]["data"]["steps"] + collect["collection"]["kept_steps"]
        )
        ours, theirs = (trials(run, at + 2, stage["best"]["name"]) for stage in (select, before))
        lead = np.mean([ours[trial] - theirs[trial] for trial in ours.keys() & theirs.keys()])
        assert lead > 0 or select["best"] == before["best"]
    assert offbeat.evaluate(run.policy, env, 50).mean > data.returns.mean() + 3
