"""The budget is hard: checked by the environment's own count."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny_learners import TINY_SAC, tiny
from toys import Slide, policy_bytes, slide

import offbeat
from offbeat import Online

PAPER_A = [
    "sac",
    "sac-val",
    *(f"{learner}-{data}{tail}" for data in ("buffer", "newdata") for learner, tail in (
        ("iql", ""), ("iql", "-ft"), ("iql", "-pex"), ("calql", ""), ("calql", "-ft")
    )),
]  # fmt: skip


@pytest.mark.parametrize("recipe", PAPER_A)
@settings(max_examples=5)
@given(budget=st.integers(700, 1200), length=st.integers(1, 150), ragged=st.booleans(), stated=st.booleans())
def test_every_recipe_keeps_the_budget(tmp_path_factory, recipe, budget, length, ragged, stated):
    env = (slide if stated else Slide)(length, ragged=ragged)
    run = offbeat.train(env, budget, recipe, out=tmp_path_factory.mktemp("run"), settings=tiny(recipe))
    calls = env.unwrapped.calls
    assert 0.8 * budget < calls <= budget
    assert sum(run.spent.values()) == run.dataset.num_steps == calls
    taken = np.concatenate([episode.actions for episode in run.dataset.episodes])
    assert np.array_equal(taken, env.unwrapped.actions)


def test_copies_share_one_budget_and_repeat(tmp_path):
    runs = []
    for name in ("first", "second"):
        tally = tmp_path / f"{name}.tally"
        env, recipe = partial(slide, 7, ragged=True, tally=tally), "iql-newdata-ft"
        runs.append(offbeat.train(env, 901, recipe, out=tmp_path / name, settings=tiny(recipe), envs=3))
        assert sum(runs[-1].spent.values()) == tally.stat().st_size <= 901
    assert set(runs[0].spent) == {"online", "validation", "collection", "finetune"}
    assert policy_bytes(runs[0]) == policy_bytes(runs[1])
    for episode in runs[0].dataset.episodes:  # interleaved rows come apart again
        moved = episode.observations[:-1, 0] + 0.5 * episode.actions[:, 0]
        assert np.allclose(episode.observations[1:, 0], moved.clip(-5, 5), atol=1e-6)


def test_an_episode_that_the_budget_cuts_is_truncated_and_is_no_return(out):
    data = offbeat.train(slide(10), 25, [Online(TINY_SAC)], out=out).dataset
    assert data.lengths.tolist() == [10, 10, 5]
    assert data.complete.tolist() == [True, True, False]
    assert not data.terminated.any()


def test_an_environment_that_never_ends_gets_a_horizon(tmp_path):
    assumed = offbeat.train(Slide(10**9), 1100, [Online(TINY_SAC)], out=tmp_path / "assumed")
    assert assumed.dataset.lengths.tolist() == [1000, 100]
    assert "truncated at 1,000 steps" in assumed.summary()
    stated = offbeat.train(
        Slide(10**9), 100, [Online(TINY_SAC)], out=tmp_path / "b", settings={"horizon": 40}
    )
    assert stated.dataset.lengths.tolist() == [40, 40, 20]


def test_a_horizon_loses_no_accumulated_reward():
    plain = offbeat.evaluate(lambda _: [0.0], "Pendulum-v1", 1, horizon=25)
    delayed = offbeat.evaluate(lambda _: [0.0], "Pendulum-v1", 1, horizon=25, env_args={"accumulate": 10})
    assert delayed.mean == pytest.approx(plain.mean)


def test_monitoring_is_counted_apart_and_changes_no_weight(tmp_path):
    arguments = {"budget": 600, "recipe": "iql-buffer", "settings": tiny("iql-buffer")}
    plain = offbeat.train(slide, out=tmp_path / "plain", **arguments)
    env = partial(slide, tally=tmp_path / "tally")
    watched = offbeat.train(env, out=tmp_path / "watched", monitor=100, monitor_episodes=2, **arguments)
    assert policy_bytes(watched) == policy_bytes(plain)
    assert watched.spent == plain.spent
    assert [point["spent"] // 100 for point in watched.curve if point["stage"] == 0] == [1, 2, 3, 4, 5]
    uncharged = watched.to_json()["monitoring_steps"]
    assert (tmp_path / "tally").stat().st_size == sum(watched.spent.values()) + uncharged


@pytest.mark.parametrize(
    "wrap", [lambda rig: rig, lambda rig: lambda: rig], ids=["instance", "same instance"]
)
def test_a_live_instance_refuses_monitoring(out, wrap):
    rig = Slide()
    with pytest.raises(offbeat.InputError, match="second environment"):
        offbeat.train(wrap(rig), 100, [Online(TINY_SAC)], out=out, monitor=10)
    assert rig.calls == 0
