import numpy as np
import pytest
from logs import LENGTH, logged, steer

from offbeat.data.steps import TERMINATED, TRUNCATED
from offbeat.events import Events
from offbeat.verdict.dynamics import Model
from offbeat.verdict.gains import with_changes
from offbeat.verdict.rehearsal import Rehearsal


@pytest.mark.parametrize("drifts", [False, True])
def test_a_drift_that_is_not_observed_is_noticed(drifts):
    data, rng = logged(steer(0.1, 0.6), episodes=200), np.random.default_rng(0)
    pushes = rng.normal(size=(200, 1 if drifts else LENGTH + 1)) * np.ones(LENGTH + 1)
    data.steps.observation[0][:, 1] = (pushes.cumsum(1) + rng.uniform(-50, 50, (200, 1))).ravel()
    assert Model(data, 400, [0], Events(), None).lacks_state == drifts


def test_changes_stay_within_episodes():
    data = logged(steer(0.1, 0.6), episodes=5).select([1, 3])
    for plain, longer in zip(data.episodes, with_changes(data).episodes, strict=True):
        changes = np.diff(plain.observations, axis=0, prepend=plain.observations[:1])
        np.testing.assert_array_equal(longer.observations, np.hstack([plain.observations, changes]))
        np.testing.assert_array_equal(longer.actions, plain.actions)
        np.testing.assert_array_equal(longer.rewards, plain.rewards)


def test_easy_features_do_not_excuse_a_noisy_one():
    data = logged(steer(0.1, 0.6), episodes=200)
    assert Model(data, 1000, [0], Events(), None).knows_changes
    data.steps.observation[0][:, 0] += np.random.default_rng(0).normal(0, 0.045, data.steps.size)
    assert not Model(data, 1000, [0], Events(), None).knows_changes


def test_a_model_is_not_faithful_to_failures_that_strike_by_chance():
    data = logged(steer(0.1, 0.6), episodes=200)
    assert Rehearsal.of(data, 1000, [0], Events()).faithful
    data.steps.flags[data.rows[data.starts + LENGTH - 1][::3]] ^= TERMINATED | TRUNCATED
    assert not Rehearsal.of(data.select(slice(None)), 1000, [0], Events()).faithful
