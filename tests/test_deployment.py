import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from gymnasium.spaces import Box
from logs import CONTINUOUS, drive, observe, steer

from offbeat import InputError, Policy, deploy, load_dataset
from offbeat.folder import write_json
from offbeat.policy.actors import Gaussian
from offbeat.policy.layers import Dense
from offbeat.rounds.folder import Rounds
from offbeat.spaces import Spaces
from offbeat.verdict.result import Comparison

POLICY = Policy(CONTINUOUS, Gaussian((Dense(np.float32([[-1], [0]]), np.float32([0])),)))


def folder(path, verdict, policy=POLICY, reading=None):
    """An improve folder of one round, whose data had a mean return of -6."""
    write_json(
        path / "improve.json", {"spaces": policy.spaces.to_json(), "reading": reading or {}, "rows": 0}
    )
    policy.save(Rounds(path).place(1) / "policy")
    comparison = Comparison(verdict, "", "", 0, 0).to_json()
    Rounds(path).finish(1, {"comparison": comparison, "data": {"mean_return": -6}})
    return path


@pytest.fixture
def plant(tmp_path):
    return folder(tmp_path / "plant", "better")


def test_the_winner_serves_and_each_step_is_recorded(plant, out):
    with deploy(plant, out, baseline=steer(0)) as agent:
        actions = drive(agent, 3)
    episodes = load_dataset(out).episodes
    np.testing.assert_array_equal(np.concatenate([episode.actions for episode in episodes]), actions)
    for episode in episodes:
        np.testing.assert_array_equal(episode.actions, POLICY(episode.observations[:-1]))
        np.testing.assert_allclose(episode.rewards, -abs(episode.observations[:-1, 0]), atol=1e-6)
        assert episode.notes["policy"] == "round 1" and episode.complete and not episode.explored.any()
    with pytest.raises(InputError, match="closed"):
        agent.reset(observe(0))


def test_an_observation_may_name_the_logs_columns(tmp_path, out):
    with deploy(folder(tmp_path / "plant", "better", reading={"observation": ["x", "c"]}), out) as agent:
        assert agent.reset({"c": 7, "other": 1, "x": 0.5}) == [-0.5]
        with pytest.raises(InputError, match="has no 'c'"):
            agent.step({"x": 0.5}, 0)


def test_an_unproven_policy_never_serves(tmp_path, out):
    plant = folder(tmp_path / "plant", "undecided")
    with pytest.raises(InputError, match="pass it as baseline"):
        deploy(plant, out)
    with deploy(plant, out, baseline=lambda observation: observation[0]) as agent:
        assert (agent.version, agent.reset(observe(0.25))) == ("baseline", [0.25])
        with pytest.warns(UserWarning, match="clipped"):
            assert agent.step(observe(3), 0) == [1]


def test_exploration_is_gated_marked_and_guarded(plant, out):
    with deploy(plant, out, 0.5, guard=lambda observation, action: np.minimum(action, 0.5), seed=0) as agent:
        assert drive(agent, 100).max() <= 0.5
    episodes = load_dataset(out).episodes
    assert 35 < sum(episode.explored.any() for episode in episodes) < 65
    for episode in episodes:
        own = np.minimum(POLICY(episode.observations[:-1]), 0.5)
        assert episode.explored[(episode.actions != own)[:, 0]].all()


def test_a_guarded_policy_needs_its_guard(tmp_path, out):
    plant = folder(tmp_path / "plant", "better", Policy(CONTINUOUS, POLICY.actor, guarded=True))
    with pytest.raises(InputError, match="guard"):
        deploy(plant, out)


def test_units_keep_their_own_episodes_and_controllers(tmp_path, out):
    class Counter:
        def reset(self):
            self.calls = 0

        def __call__(self, observation):
            self.calls += 1
            return self.calls / 16

    plant = folder(tmp_path / "plant", "worse")
    with deploy(plant, out, baseline=Counter()) as agent, ThreadPoolExecutor(4) as pool:
        assert [agent.reset(observe(0), unit=unit)[0] for unit in "ab"] == [1 / 16] * 2
        assert [agent.step(observe(0), 0, unit=unit)[0] for unit in "ab"] == [2 / 16] * 2
        list(pool.map(lambda unit: drive(agent, 10, unit), range(4)))
    data = load_dataset(out)
    assert data.lengths[data.complete].tolist() == [10] * 40 and len(data.ids) == 42
    assert {note["unit"] for note in data.notes} == set("ab0123")


def test_processes_share_a_folder_without_jax_and_a_kill_loses_nothing(plant, out):
    code = f"""import os, sys, logs, offbeat
logs.drive(offbeat.deploy({str(plant)!r}, {str(out)!r}, explore=0.1), 12)
os._exit("jax" in sys.modules)"""
    workers = [subprocess.Popen([sys.executable, "-c", code]) for _ in range(2)]
    assert [worker.wait() for worker in workers] == [0, 0]
    assert load_dataset(out).num_steps == 240


def test_twenty_good_episodes_call_for_the_next_round(plant, out):
    with deploy(plant, out) as agent:
        drive(agent, 19)
        agent.reset(observe(0))
        agent.step(observe(0), -7, True)
        assert (agent.good_episodes, agent.retrain_due) == (19, False)
    with deploy(plant, out) as agent:
        drive(agent, 1)
        assert agent.retrain_due


def test_a_series_is_cut_into_windows_and_keeps_its_history(tmp_path, out):
    spaces = Spaces(Box(-9, 9, (2, 1)), Box(-9, 9, (1,)), frames=2)
    earlier = Policy(spaces, Gaussian((Dense(np.float32([[1 / 9], [0]]), np.float32([0])),)))
    with deploy(folder(tmp_path / "plant", "better", earlier, {"episode_length": 3}), out) as agent:
        actions = [agent.reset([1.0])] + [agent.step([float(row)], 0) for row in range(2, 9)]
    np.testing.assert_allclose(np.ravel(actions), [1, 1, 2, 3, 4, 5, 6, 7], rtol=1e-6)
    assert load_dataset(out).lengths.tolist() == [3, 3, 1]


@pytest.mark.parametrize(
    ("observation", "reward", "message"),
    [
        (observe(np.nan), 0, "NaN"),
        ([1], 0, "shape"),
        (observe(0), np.inf, "reward"),
        (observe(0), None, "reward"),
    ],
)
def test_a_bad_step_is_refused_and_cuts_the_episode(plant, out, observation, reward, message):
    with deploy(plant, out) as agent:
        agent.reset(observe(1))
        agent.step(observe(1), 0)
        with pytest.raises(InputError, match=message):
            agent.step(observation, reward)
        with pytest.raises(InputError, match="call reset first"):
            agent.step(observe(1), 0)
    assert load_dataset(out).lengths.tolist() == [1]


def test_a_damaged_log_is_named_and_keeps_no_service_from_starting(plant, out):
    with deploy(plant, out) as agent:
        drive(agent, 1)
    next(out.glob("*/reward.bin")).write_bytes(b"")
    with pytest.warns(UserWarning, match=r"reward\.bin is damaged"), deploy(plant, out) as agent:
        drive(agent, 1)


def test_a_damaged_policy_is_never_put_back_in_service(plant):
    Rounds(plant).restore(0)
    (plant / "rounds" / "1" / "policy").write_bytes(b"")
    with pytest.raises(InputError, match="damaged"):
        Rounds(plant).restore(1)
    assert Rounds(plant).in_service is None
