from functools import partial

import numpy as np
import pytest
from tiny_learners import TINY_SAC
from toys import Slide, slide, toward_zero

import offbeat
from offbeat import Online


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return offbeat.train(slide, 100, [Online(TINY_SAC)], out=tmp_path_factory.mktemp("run"))


def test_returns_match_a_plain_loop():
    expected, near = [], []
    for seed in range(7, 10):
        env = Slide()
        observation, steps = env.reset(seed=seed)[0], []
        for _ in range(10):
            observation, reward, _, _, info = env.step(toward_zero(observation))
            steps.append((reward, info["near"]))
        expected.append(sum(reward for reward, _ in steps))
        near.append(sum(flag for _, flag in steps))
    result = offbeat.evaluate(toward_zero, slide, episodes=3, seed=7)
    assert result.returns == pytest.approx(expected)
    assert result.info == {"near": {"sum": pytest.approx(np.mean(near)), "last": 1.0}}
    assert result.interval[0] < result.mean < result.interval[1]


def test_copies_give_the_same_returns(run):
    alone, together = (offbeat.evaluate(run.folder, "toys:slide", 5, envs=envs) for envs in (1, 2))
    assert np.array_equal(alone.returns, together.returns)


def test_a_controller_is_reset_for_each_episode_and_kept_in_bounds():
    class Integrator:
        resets = 0

        def reset(self):
            self.resets += 1

        def __call__(self, observation):
            return 50

    controller, rig = Integrator(), Slide()
    offbeat.evaluate(controller, rig, 3)
    assert controller.resets == 3
    assert np.array_equal(rig.actions, np.ones((30, 1)))
    assert not rig.closed


def test_a_policy_that_does_not_fit_is_refused(run):
    with pytest.raises(offbeat.InputError, match="does not fit the environment: its observations"):
        offbeat.evaluate(run.policy, "Pendulum-v1")


@pytest.mark.parametrize(("action", "words"), [([0, 0], "shape"), ([np.nan], "NaN"), (None, "None")])
def test_a_bad_action_is_never_sent(action, words):
    rig = Slide()
    with pytest.raises(offbeat.InputError, match=words):
        offbeat.evaluate(lambda _: action, rig)
    assert rig.calls == 0


def test_video(tmp_path):
    offbeat.evaluate(lambda _: [0.0], "Pendulum-v1", 1, horizon=3, video=tmp_path / "swing.mp4")
    assert b"ftyp" in (tmp_path / "swing.mp4").read_bytes()[:16]


def test_a_limit_that_nobody_stated_is_the_runs_and_is_reported(out):
    endless = partial(Slide, length=10**6)
    run = offbeat.train(endless, 60, [offbeat.Online(TINY_SAC)], out=out, settings={"horizon": 20})
    with pytest.warns(UserWarning, match="2 episodes ended at 20 steps"):
        assert offbeat.evaluate(run, endless, 2).lengths.tolist() == [20, 20]
