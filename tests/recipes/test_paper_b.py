import numpy as np
import pytest
from discrete_toys import TINY_CQL, TINY_LEAST_SEEN, TINY_RAINBOW, steer
from hypothesis import given
from hypothesis import strategies as st
from toys import SMALL, slide

import offbeat
from offbeat import IQL, SAC, AboveMean, ByReturn, DiscreteCQL, LeastSeen, Rainbow, Select
from offbeat.explorers.thompson import Thompson
from offbeat.recipes.parts import build, is_ours
from offbeat.recipes.plan import resolve, steps_of
from offbeat.recipes.situation import Situation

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


def test_auto_takes_either_kind_of_action_and_rainbow_only_discrete_ones():
    online, select = plan("auto").stages
    assert (type(online.learner), type(select)) == (Rainbow, Select)
    assert plan("auto", actions="continuous") == plan("iql-buffer", actions="continuous")
    with pytest.raises(offbeat.InputError, match="Rainbow takes discrete actions"):
        plan("Rainbow", actions="continuous")


def test_auto_runs_on_discrete_actions(out):
    run = offbeat.train(steer, 400, out=out, settings={"online.learner": TINY_RAINBOW})
    assert run.spent == {"online": 360, "validation": 40}
    assert steer().action_space.contains(run.policy(np.zeros(2, np.float32)))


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
        means = {entrant["name"]: np.mean(entrant["scores"]) for entrant in select["validation"]["entrants"]}
        assert means[select["best"]["name"]] >= means[before["best"]["name"]]
    assert offbeat.evaluate(run.policy, env, 50).mean > data.returns.mean() + 3
