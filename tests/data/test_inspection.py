import numpy as np
import pytest
from tables import columns

from offbeat import load_dataset


def walks(lengths, **flags):
    """Episodes that each climb from 0, and are flagged as truncated unless `flags` say otherwise."""
    step = np.concatenate([np.arange(length) for length in lengths])
    return columns(obs=step * 1.0, truncated=np.append(step[1:] == 0, True)) | flags


def findings(log):
    return [(one["kind"], one["episode"], one["row"]) for one in load_dataset(log).inspect()["suspicious"]]


def test_sizes_returns_and_coverage():
    log = columns(episode=[0, 0, 1, 2], reward=[1, 1, 0, 10], action=[0, 5, 55, 100])
    facts = load_dataset(log, action_space="0..100").inspect()
    assert (facts["episodes"], facts["steps"], facts["returns"]["mean"]) == (3, 4, 4)
    assert facts["histogram"]["counts"] == [1, 0, 1, 0, 0, 0, 0, 0, 0, 1]
    assert facts["rpsv"] == pytest.approx(6**2 / 3)
    assert facts["actions"][0]["histogram"] == [2, 0, 0, 0, 0, 1, 0, 0, 0, 1]
    assert facts["actions"][0]["at_bounds"] == 0.5


def test_an_action_that_was_never_taken_shows():
    facts = load_dataset(columns(action=["a", "a"]), action_space="a,b").inspect()
    assert facts["actions"] == [{"action": "a", "steps": 2}, {"action": "b", "steps": 0}]


def test_a_cut_episode_is_no_return():
    facts = load_dataset(columns(truncated=[0, 1, 0], reward=[1, 1, 50])).inspect()
    assert facts["cut_short"] == 1 and facts["returns"]["max"] == 2


def test_a_sound_log_has_no_findings():
    assert findings(walks([30] * 5)) == []


def test_a_missed_flag_shows_as_a_jump_and_a_long_episode():
    log = walks([30] * 5)
    log["truncated"][59] = False
    assert findings(log) == [("jump", 1, 59), ("long", 1, 89)]


def test_a_flag_that_stays_on_shows_as_a_flood():
    assert findings(walks([9, 9, 1, 1, 9])) == [("flood", 2, 18), ("flood", 3, 19)]


def test_a_short_episode():
    assert findings(walks([9, 9, 4, 9])) == [("short", 2, 21)]


def test_a_flag_in_the_middle_of_a_named_episode():
    log = columns(episode=["a"] * 4 + ["b"] * 3, terminated=[0, 1, 0, 1, 0, 0, 1])
    assert findings(log) == [("early flag", "a", 1)]


def test_a_time_limit_logged_as_terminal():
    assert findings(columns(terminated=[0, 1] * 3)) == [("time limit", 0, 1)]
