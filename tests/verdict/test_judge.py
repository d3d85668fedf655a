import itertools

import numpy as np
import pytest
from logs import CONTINUOUS, DISCRETE, QUICK, logged, steer, switch, true_return

from offbeat import evaluate
from offbeat.cli import main
from offbeat.data.steps import EXPLORED
from offbeat.errors import InputError
from offbeat.verdict.gains import Gains, fitting_discount
from offbeat.verdict.incumbent import standing
from offbeat.verdict.judge import decide
from offbeat.verdict.proposals import propose
from offbeat.verdict.result import Comparison

BLANK = Comparison("undecided", "", "the logging policy", 20, 200)


@pytest.mark.parametrize(
    ("spaces", "logger", "policy", "verdict"),
    [
        (CONTINUOUS, steer(0.1, 0.6), steer(0.7), "better"),
        (CONTINUOUS, steer(0.7, 0.6), steer(0.0), "worse"),
        (DISCRETE, switch(1, 0.9), switch(1), "better"),
        (DISCRETE, switch(1, 0.6), switch(-1), "worse"),
    ],
)
def test_verdict_and_gain_agree_with_true_returns(spaces, logger, policy, verdict):
    found = evaluate(policy, logged(logger, spaces), settings=QUICK)
    truth = true_return(policy, spaces) - true_return(logger, spaces)
    assert found.verdict == verdict
    assert 0.4 < found.estimated_gain / truth < 2.5
    assert "estimated, not measured" in found.summary()


def test_a_policy_that_stands_still_is_not_better():
    logger = switch(1, 0.6)
    assert true_return(lambda observation: 0, DISCRETE) < true_return(switch(1, 0.6), DISCRETE)
    assert evaluate(lambda observation: 0, logged(logger, DISCRETE), settings=QUICK).verdict != "better"


def test_a_baseline_is_the_one_to_beat():
    data = logged(steer(0.1, 0.6))
    assert evaluate(steer(0.3), data, baseline=steer(0.7), settings=QUICK).verdict != "better"
    same = evaluate(steer(0.7), data, baseline=steer(0.7), settings=QUICK)
    assert (same.verdict, same.estimated_gain) == ("undecided", 0)


class Integrator:
    def reset(self):
        self.total = 0.0

    def __call__(self, observation):
        self.total += observation[0]
        return -0.1 * observation[:1] - 0.05 * self.total


@pytest.mark.parametrize("controller", [steer(0.2), Integrator()])
def test_noise_free_logs_are_undecided_even_for_a_better_policy(controller):
    found = evaluate(steer(0.25), logged(controller), settings=QUICK)
    assert (found.verdict, found.estimated_gain) == ("undecided", None)
    assert "same action" in found.reason and "explore" in found.advice


def test_a_policy_outside_the_logged_actions_is_undecided():
    found = evaluate(steer(2), logged(steer(0.1, 0.15)), settings=QUICK)
    assert found.verdict == "undecided" and "do not cover" in found.reason


def test_a_rule_is_not_judged_as_if_clipped_to_the_logged_range():
    found = evaluate(lambda observation: -50 * observation[:1], logged(steer(0.1, 0.6)), settings=QUICK)
    assert found.verdict == "undecided" and "do not cover" in found.reason


def test_a_loss_in_the_model_denies_better(monkeypatch):
    monkeypatch.setattr(Gains, "of", lambda self, policy, *_: np.ones(len(policy.here)))
    data = logged(steer(0.4, 0.6))
    poor, good = (evaluate(steer(gain), data, settings=QUICK) for gain in (0, 0.9))
    assert poor.interval[0] > 0 and poor.verdict == "undecided" and "model" in poor.reason
    assert good.verdict == "better"
    for found, gain in ((poor, 0), (good, 0.9)):
        truth = true_return(steer(gain)) - true_return(steer(0.4, 0.6))
        assert found.rehearsed_gain == pytest.approx(truth, rel=0.5)


def test_faithful_models_decide_where_fitted_values_cannot(monkeypatch):
    signs = itertools.cycle([1, -1])
    monkeypatch.setattr(Gains, "of", lambda self, policy, *_: np.full(len(policy.here), next(signs)))
    data, settings = logged(steer(0.1, 0.6)), QUICK | {"verdict.updates": 1500}
    good = evaluate(steer(0.7), data, settings=settings)
    assert (good.verdict, good.estimator) == ("better", "model")
    assert 0 < good.interval[0] < true_return(steer(0.7)) - true_return(steer(0.1, 0.6))
    assert evaluate(steer(0), data, settings=settings).verdict == "undecided"
    assert evaluate(steer(0.3), data, baseline=steer(0.7), settings=settings).verdict == "undecided"
    data.steps.reward[data.rows] += np.random.default_rng(0).normal(size=data.num_steps)
    assert evaluate(steer(0.7), data, settings=settings).verdict == "undecided"


def test_only_the_incumbents_own_episodes_stand_for_it():
    deployed = {"purpose": "deployment", "policy": "baseline"}
    notes = [{}] * 10 + [deployed | {"policy": "round 1"}] * 10 + [deployed] * 10
    data = logged(steer(0.7), episodes=30, notes=notes)

    def counted(data, baseline=None):
        weights = standing(data, baseline and propose(baseline, data))
        return weights if weights is None else np.flatnonzero(weights[data.starts]).tolist()

    assert counted(data) == list(range(20, 30))
    assert counted(data.select(slice(20))) == list(range(10))
    assert counted(data, steer(0.7)) == list(range(30))
    assert counted(data, steer(0.2)) is None
    data.steps.flags[data.rows[data.starts[-1]]] |= EXPLORED
    assert counted(data) == list(range(20, 29))


def test_the_command_judges_a_rule_on_a_file_and_explains_it(tmp_path, capsys):
    action, rows = "<b>push", []
    for number, episode in enumerate(logged(steer(0.1, 0.6)).episodes):
        steps = zip(episode.observations, episode.actions, episode.rewards, strict=False)
        rows += [f"{number},{x},{c},{push},{reward}" for (x, c), (push,), reward in steps]
    (tmp_path / "log.csv").write_text("\n".join([f"episode,x,c,{action},reward", *rows]))
    (tmp_path / "rule.py").write_text("def rule(seen):\n    return max(-1, min(1, -0.7 * seen[0]))")
    settings = ["verdict.refits=5", "verdict.updates=400", "verdict.hidden=16"]
    files = [f"{tmp_path / 'rule.py'}:rule", str(tmp_path / "log.csv"), "--report", str(tmp_path / "a.html")]
    with pytest.raises(SystemExit, match="0"):
        main(["evaluate", *files, "--action", action, "--set", *settings])
    assert "better, against the logging policy" in capsys.readouterr().out
    page = (tmp_path / "a.html").read_text()
    assert "Proposed against logged &lt;b&gt;push" in page and action not in page


def test_arguments_of_the_other_kind_of_evaluation_are_refused():
    with pytest.raises(InputError, match="leave video out"):
        evaluate(steer(1), logged(steer(0), episodes=1), video="a.mp4")
    with pytest.raises(InputError, match="baseline is for judging a policy on logs"):
        evaluate(steer(1), "Pendulum-v1", baseline=steer(0))
    with pytest.raises(InputError, match="no dataset at"):
        evaluate(steer(1), "missing.csv")


def test_beating_a_controller_only_while_it_explores_is_not_better():
    exploring, own = logged(steer(0.7, 0.8)), logged(steer(0.7), seed=1)
    exploring.steps.flags[exploring.rows] |= EXPLORED
    own.copy_to(exploring.steps)
    both = type(own)(exploring.steps)
    assert evaluate(steer(0.7), both, settings=QUICK).verdict == "undecided"


def test_few_episodes_are_undecided():
    found = evaluate(steer(0.7), logged(steer(0.1, 0.6), episodes=4))
    assert found.verdict == "undecided" and "too few" in found.reason


def test_the_interval_covers_both_refits_and_episodes():
    steady = np.full((8, 20), 5.0)
    assert decide(BLANK, steady, 1).verdict == "better"
    assert decide(BLANK, -steady, 1).verdict == "worse"
    assert decide(BLANK, steady, 6).verdict == "undecided"
    by_refit = decide(BLANK, steady + np.resize([3, -3], 8)[:, None], 1)
    assert by_refit.interval[1] - 5 == pytest.approx(2.3646 * np.sqrt(72 / 7 * 20 / 19), rel=1e-4)
    by_episode = decide(BLANK, steady + np.resize([10, -10], 20), 1)
    assert by_episode.interval[1] - 5 == pytest.approx(2.3646 * np.sqrt(100 / 19), rel=1e-4)
    assert by_refit.verdict == by_episode.verdict == "undecided"
    assert "2 times as many" in by_episode.advice


def test_proposals_follow_each_episode_with_a_reset_between():
    data = logged(Integrator(), episodes=3)
    proposals = propose(Integrator(), data)
    np.testing.assert_allclose(proposals.here, data.steps.action[data.rows], atol=1e-6)
    np.testing.assert_array_equal(proposals.next[:9], proposals.here[1:10])


def test_the_discount_follows_the_horizon():
    data = logged(steer(0), episodes=1)
    assert [fitting_discount(data, horizon) for horizon in (None, 100, 1000)] == [0.9, 0.98, 0.99]


def test_wrong_settings_are_named():
    data = logged(steer(0), episodes=1)
    with pytest.raises(InputError, match=r"did you mean 'verdict\.refits'"):
        evaluate(steer(1), data, settings={"refits": 3})
    with pytest.raises(InputError, match="3 or more"):
        evaluate(steer(1), data, settings={"verdict.refits": 1})
