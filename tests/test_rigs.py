"""Baselines, guards, head starts, fragile simulators and real time."""

from dataclasses import replace
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from hypothesis import given
from hypothesis import strategies as st
from test_budget import PAPER_A
from tiny_learners import TINY_IQL, TINY_SAC, tiny
from toys import Flaky, Slide, policy_bytes, slide, toward_zero

import offbeat
from offbeat import SAC, Offline, Online, Select
from offbeat.envs.guard import allowed
from offbeat.learners import compiled
from offbeat.spaces import Spaces

SHORT = [Online(TINY_SAC, warmup=50), Select(steps=160)]


def gently(observation, action):
    return np.clip(action, -0.25, 0.25)


@pytest.mark.parametrize("recipe", PAPER_A)
def test_no_recipe_crosses_a_guard(out, recipe):
    rig = Slide()
    run = offbeat.train(rig, 1500, recipe, out=out, settings=tiny(recipe), guard=gently, baseline=toward_zero)
    assert np.abs(rig.actions).max() <= 0.25
    assert np.array_equal(np.concatenate([episode.actions for episode in run.dataset.episodes]), rig.actions)
    assert run.to_json()["interventions"] == np.count_nonzero(np.abs(rig.actions) == 0.25) > 0


@given(st.floats(0, 0.9), st.floats(-1, 1, width=32))
def test_rounding_never_crosses_a_guards_limit(limit, proposed):
    def guard(_, action):
        return np.clip(action.astype(np.float64), -limit, limit)

    action, changed = allowed(guard, Spaces(Box(0, 1), Box(-1, 1)), None, np.float32([proposed]))
    assert abs(float(action[0])) <= limit
    assert changed == (abs(proposed) > limit)


@pytest.mark.parametrize(
    "guard", [lambda *_: None, lambda *_: [7.0], lambda *_: [np.nan], lambda *_: 1 / 0], ids=lambda _: ""
)
def test_a_broken_guard_lets_nothing_through(out, guard):
    rig = Slide()
    with pytest.raises(offbeat.RunError, match="guard"):
        offbeat.train(rig, 300, SHORT, out=out, guard=guard)
    assert rig.calls == 0


@pytest.mark.parametrize("recipe", ["auto", "rainbow", "iorl"])
def test_no_discrete_recipe_crosses_a_guard(out, recipe):
    slider = Slide()
    rig = gymnasium.wrappers.TransformAction(slider, lambda push: np.float32([push - 1]), Discrete(3))
    settings = {"horizon": 10, "online.learner.hidden": (8,), "online.learner.batch_size": 16}
    if recipe == "iorl":
        settings |= {"offline.updates": 5, "offline.learner.hidden": (8,), "collect.explorer": "random"}
    offbeat.train(rig, 800, recipe, out=out, settings=settings, guard=lambda _, push: min(push, 1))
    assert np.unique(slider.actions).tolist() == [-1, 0]


class RateLimit:
    def reset(self):
        self.last = np.zeros(1)

    def __call__(self, observation, action):
        self.last = np.clip(action, self.last - 0.1, self.last + 0.1)
        return self.last


@pytest.mark.parametrize("options", [{}, {"envs": 2}, {"monitor": 20, "monitor_episodes": 1}], ids=str)
def test_a_guard_with_state_keeps_it_for_each_episode(out, options):
    run = offbeat.train(partial(slide, 7), 100, [Online(TINY_SAC)], out=out, guard=RateLimit(), **options)
    for episode in run.dataset.episodes:
        assert np.abs(np.diff(episode.actions[:, 0], prepend=0)).max() < 0.1001


def test_a_controller_that_edits_its_observation_does_not_blind_the_guard():
    def controller(observation):
        observation -= 100
        return [1.0]

    rig = Slide()
    offbeat.evaluate(controller, rig, guard=lambda observation, action: action * (observation[0] < 2))
    assert rig.position < 2.5


def test_another_baseline_is_refused_for_a_finished_run_and_a_guard_can_be_mended(out):
    train = partial(offbeat.train, slide, 300, SHORT, out=out)
    with pytest.raises(offbeat.RunError, match="guard raised"):
        train(baseline=toward_zero, guard=lambda *_: 1 / 0)
    assert "guard was changed" in train(baseline=toward_zero, guard=gently).summary()
    assert train(baseline=toward_zero, guard=gently).finished
    with pytest.raises(offbeat.InputError, match="another baseline"):
        train(baseline=lambda _: [0], guard=gently)


def test_a_policy_that_breaks_the_simulator_does_not_beat_the_baseline(out):
    class Brittle(gymnasium.Wrapper):
        """From starts on the right, only the baseline's full push is safe."""

        def step(self, action):
            if self.unwrapped.position > 0 and action[0] != 1 and breaking:
                raise RuntimeError("the solver diverged")
            return self.env.step(action)

    breaking = []
    recipe = [Online(replace(TINY_SAC, learning_rate=0.01), warmup=50), Select(steps=600)]
    run = offbeat.train(
        lambda: Brittle(slide()),
        1600,
        recipe,
        out=out,
        settings={"restarts": 1000},
        baseline=lambda observation: np.where(observation[:1] > 0, 1, -1),
        on_event=lambda event: breaking.append(1) if event.stage == "select" else None,
    )
    duel = run.to_json()["baseline"]
    assert duel["interval"][0] > 0
    assert duel["failures"]["winner"] > duel["failures"]["baseline"] == 0
    assert "not beaten" in run.summary()


def test_a_recipe_that_ends_untested_says_so(out):
    run = offbeat.train(slide, 400, [*SHORT, Online(TINY_SAC)], out=out, baseline=toward_zero)
    assert "keep the baseline" in run.summary()


def test_a_log_is_read_in_the_environments_spaces(out, tmp_path):
    rows = [f"{step // 5},{step / 10},0,{step / 100},-1,{step % 5 == 4}" for step in range(20)]
    (log := tmp_path / "log.csv").write_text("\n".join(["episode,obs0,obs1,action,reward,terminated", *rows]))
    for name, data in ("path", log), ("dataset", offbeat.load_dataset(log)):
        run = offbeat.train(slide, 1, [Offline(TINY_IQL, updates=1)], out=out / name, data=data)
        assert run.result["stages"][0]["data"]["steps"] == 20


def test_a_file_can_name_a_live_instance_and_runs_once(out, tmp_path):
    source = "from toys import Slide\nrig = Slide()\nguard = lambda _, action: action * (rig.calls < 5)\n"
    (plant := tmp_path / "plant.py").write_text(source)
    run = offbeat.train(f"{plant}:rig", 20, [Online(TINY_SAC)], out=out, guard=f"{plant}:guard")
    assert run.to_json()["interventions"] == 15


def test_a_start_that_always_fails_is_replaced(out):
    class Fussy(gymnasium.Wrapper):
        def reset(self, *, seed=None, options=None):
            if seed % 4 == 0:
                raise ValueError("no steady state")
            return self.env.reset(seed=seed)

    run = offbeat.train(lambda: Fussy(slide()), 200, [Online(TINY_SAC)], out=out, settings={"restarts": 100})
    assert run.dataset.num_steps == 200
    assert "at a reset" in run.summary()


def test_a_failure_while_monitoring_does_not_stop_the_run(out):
    envs = iter([slide(), slide(fault="raise", at=(3,)), slide()])
    run = offbeat.train(lambda: next(envs), 100, [Online(TINY_SAC, warmup=20)], out=out, monitor=40)
    assert run.finished
    assert [point["spent"] for point in run.curve] == [80]


def test_a_guarded_policy_is_not_run_without_its_guard(tmp_path):
    run = offbeat.train(slide, 300, SHORT, out=tmp_path / "first", guard=gently)
    with pytest.raises(offbeat.InputError, match="behind a guard"):
        offbeat.evaluate(run.folder, slide)
    with pytest.raises(offbeat.InputError, match="behind a guard"):
        offbeat.train(slide, 300, SHORT, out=tmp_path / "second", start=run)
    with pytest.raises(offbeat.InputError, match="behind a guard"):
        offbeat.train(slide, 300, SHORT, out=tmp_path / "second", baseline=run.folder)
    assert offbeat.evaluate(run.folder, slide, guard=lambda *_: [0]).interventions == 100
    assert offbeat.evaluate(run.folder, slide, unguarded=True).interventions == 0


def test_a_good_baseline_warms_up_and_is_kept(out):
    run = offbeat.train(slide, 300, SHORT, out=out, baseline=toward_zero)
    first = run.dataset.episodes[0]
    noise = first.actions - [toward_zero(observation) for observation in first.observations[:-1]]
    assert 0 < np.abs(noise).max() < 0.4
    assert len(run.to_json()["baseline"]["baseline"]) == 4
    assert "keep the baseline" in run.summary()


def test_a_poor_baseline_is_beaten_on_fresh_starts(out):
    recipe = [Online(replace(TINY_SAC, learning_rate=0.01), warmup=50), Select(steps=160)]
    run = offbeat.train(slide, 1160, recipe, out=out, baseline=lambda observation: np.sign(observation[:1]))
    assert run.to_json()["baseline"]["interval"][0] > 0
    assert "Baseline  beaten" in run.summary()
    starts = {}
    for episode in run.dataset.episodes[100:]:
        starts.setdefault(episode.observations[0, 0], set()).add(episode.notes["policy"])
    assert sorted(map(len, starts.values())) == [2, 2, 2, 2, 4, 4]


def test_start_takes_over_the_learner_and_defends_its_policy(tmp_path):
    first = offbeat.train(slide, 300, SHORT, out=tmp_path / "first")
    idle = offbeat.train(slide, 20, [Online(TINY_SAC, warmup=20)], out=tmp_path / "idle", start=first.folder)
    assert policy_bytes(idle) == policy_bytes(first)
    second = offbeat.train(slide, 300, [Online(TINY_SAC), Select(steps=160)], out=tmp_path / "2", start=first)
    assert not np.isin(
        *([e.observations[0, 0] for e in run.dataset.episodes] for run in (first, second))
    ).any()
    assert second.header["plan"][0]["warmup"] == 0
    assert second.to_json()["validation"]["entrants"][0]["name"] == "start"
    assert offbeat.load_dataset(second.folder).num_steps == sum(second.spent.values())


@pytest.mark.parametrize(
    ("learner", "words"), [(SAC(hidden=(4,)), "SAC cannot take over"), (TINY_IQL, "IQL cannot take over")]
)
def test_a_start_that_cannot_work_is_refused_before_any_step(tmp_path, learner, words):
    first, rig = offbeat.train(slide, 300, SHORT, out=tmp_path / "first"), Slide()
    with pytest.raises(offbeat.InputError, match=words):
        offbeat.train(rig, 100, [Online(learner)], out=tmp_path / "second", start=first)
    assert rig.calls == 0


def test_data_is_free_and_is_copied_once(tmp_path):
    first, rig = offbeat.train(slide, 300, SHORT, out=tmp_path / "first"), Slide()
    train = partial(
        offbeat.train, rig, 50, [Online(TINY_SAC), Offline(TINY_IQL)], out=tmp_path / "2", data=first
    )
    train(on_event=lambda event: event.spent < 20)
    run = train()
    assert run.spent == {"online": 50}
    assert run.dataset.num_steps == rig.calls == 50
    assert run.result["stages"][-1]["data"]["steps"] == 350


@pytest.mark.parametrize("envs", [1, 4])
def test_a_simulator_that_fails_at_random_still_finishes(out, tmp_path, envs):
    env = partial(Flaky, 500, tmp_path / "tally")
    run = offbeat.train(env, 3000, "iql-buffer", out=out, settings=tiny("iql-buffer"), envs=envs)
    failed = run.to_json()["failed_steps"]
    assert run.finished
    assert failed > 0
    assert (
        sum(run.spent.values())
        == (tmp_path / "tally").stat().st_size
        == run.dataset.num_steps + failed
        <= 3000
    )


def test_a_simulator_that_keeps_failing_does_not_use_up_the_budget(out):
    made = []
    with pytest.raises(offbeat.RunError, match="after 3 restarts"):
        offbeat.train(lambda: made.append(Slide(fault="raise", at=(5,))) or made[-1], 300, SHORT, out=out)
    assert [(env.calls, env.closed) for env in made] == [(5, True)] * 4


@pytest.mark.parametrize(("fault", "words"), [("hang", "no answer in 2 s"), ("kill", "crashed its process")])
def test_a_simulator_that_hangs_or_crashes_is_rebuilt(out, tmp_path, fault, words):
    env = partial(slide, tally=tmp_path / "tally", fault=fault, at=(25,))
    run = offbeat.train(env, 100, [Online(TINY_SAC)], out=out, settings={"timeout": 2})
    assert run.dataset.lengths[:4].tolist() == [10, 10, 4, 10]
    assert run.spent == {"online": (tmp_path / "tally").stat().st_size} == {"online": 100}
    assert words in run.summary()


def test_a_live_instance_is_never_rebuilt_or_closed(out):
    rig = Slide(fault="raise", at=(95,))
    with pytest.raises(offbeat.RunError, match="the rig is gone"):
        offbeat.train(rig, 300, SHORT, out=out)
    assert (rig.calls, rig.closed) == (95, False)
    assert offbeat.load_policy(out)([0, 0]).shape == (1,)
    assert "near" in offbeat.Run(out).dataset.notes[-1]["info"]["sum"]


def test_with_whole_episode_blocks_nothing_runs_between_two_steps(out):
    rig, compiled_at_reset, seen = Slide(), [], []
    reset = rig.reset

    def counting_reset(**arguments):
        compiled_at_reset.append(
            sum(f._cache_size() for f in (compiled._updates, compiled.actor, compiled.init))
        )
        return reset(**arguments)

    rig.reset = counting_reset
    recipe = [Online(SAC(hidden=(3,), batch_size=4), block="episode"), Offline(TINY_IQL), Select(steps=40)]
    offbeat.train(rig, 240, recipe, out=out, on_event=lambda event: seen.append((event.kind, rig.calls % 10)))
    assert {steps for _, steps in seen} == {0}
    assert ("updates", 0) in seen
    assert len(set(compiled_at_reset)) == 1


def test_info_numbers_are_kept_for_each_episode(out):
    for episode in offbeat.train(slide, 100, [Online(TINY_SAC)], out=out).dataset.episodes:
        near = np.abs(episode.observations[1:, 0]) < 0.5
        assert episode.notes["info"] == {"sum": {"near": near.sum()}, "last": {"near": near[-1]}}
