import numpy as np
import pytest
from discrete_toys import TINY_CQL, TINY_RAINBOW, logged, steer
from hypothesis import given
from hypothesis import strategies as st
from tiny_learners import TINY_IQL, TINY_SAC
from toys import policy_bytes, slide

import offbeat
from offbeat import BC, ByReturn, Offline, Online
from offbeat.data.replay import Needs, Replay
from offbeat.data.samplers import FLOOR, ByReward, Prioritised, Sampler, Uniform

DRAWS = 2000


def chances(sampler, data):
    rng = np.random.default_rng(0)
    drawn = np.concatenate([sampler.episodes(data, rng).ids for _ in range(DRAWS)])
    return np.bincount(drawn, minlength=len(data.ids)) / DRAWS


def weighed(sampler, data):
    replay = Replay(data, Needs(), 0.99, 1000)
    sampler.weigh(replay)
    return replay


def shares(replay, rewards):
    drawn = replay.draw(np.random.default_rng(0), 20).reward
    return [np.mean(drawn == reward) for reward in rewards]


@pytest.mark.parametrize("shift", [0, -100])
def test_an_episode_is_drawn_in_proportion_to_its_lead_over_the_worst(shift):
    data = logged([[shift], [shift, 1], [shift, 1, 1], [shift + 4]])
    weights = np.array([0, 0.25, 0.5, 1]) + FLOOR
    assert chances(ByReturn(share=0.25), data) == pytest.approx(weights / weights.sum(), abs=0.035)


@pytest.mark.parametrize(
    ("sampler", "returns"), [(Uniform(), [0, 1, 2, 30]), (ByReturn(), [-3] * 4), (ByReturn(), [0] * 4)]
)
def test_uniform_and_equal_returns_favour_no_episode(sampler, returns):
    assert chances(sampler, logged([[value] for value in returns])) == pytest.approx([0.5] * 4, abs=0.035)


@given(st.lists(st.lists(st.floats(-1e9, 1e9), min_size=1, max_size=4), min_size=1), st.floats(0, 1))
def test_a_sample_is_whole_distinct_episodes_and_leaves_the_data_whole(rewards, share):
    data = logged(rewards)
    sample = ByReturn(share=share).episodes(data, np.random.default_rng(0))
    assert len(sample.ids) == max(1, round(share * len(rewards)))
    assert [episode.rewards.tolist() for episode in sample.episodes] == [rewards[at] for at in sample.ids]
    assert len(data.ids) == len(rewards)


def test_discounting_prefers_early_rewards():
    data = logged([[0, 0, 3], [2, 0, 0], [1, 0, 0]])
    assert ByReturn().standing(data) == pytest.approx([1, 0.5, 0])
    assert ByReturn(discount=0.5).standing(data) == pytest.approx([0, 1, 0.2])


@pytest.mark.parametrize("sign", [1, -1])
def test_a_cut_episode_counts_as_average(sign):
    data = logged([[10 * sign], [20 * sign], [sign]], cut=[2])
    assert ByReturn().standing(data) == pytest.approx([0.5 - sign / 2, 0.5 + sign / 2, 0.5])
    assert ByReturn().standing(logged([[1], [2]], cut=[0, 1])).tolist() == [1, 1]


def test_a_temperature_weighs_every_step_of_every_episode():
    sampler, data = ByReturn(temperature=0.5), logged([[99], [-1, -1, -1], [-1.5]]).select([1, 2])
    assert sampler.episodes(data, np.random.default_rng(0)) is data
    total = 3 + np.e**2
    assert shares(weighed(sampler, data), [-1, -1.5]) == pytest.approx(
        [3 / total, np.e**2 / total], abs=0.005
    )


def test_steps_are_drawn_by_reward():
    weights = np.array([0, 0.25, 1]) + FLOOR
    replay = weighed(ByReward(), logged([[-2, -1], [2]]))
    assert shares(replay, [-2, -1, 2]) == pytest.approx(weights / weights.sum(), abs=0.005)


def test_steps_are_drawn_by_the_priorities_reported():
    replay = weighed(Prioritised(), logged([[1, 3]]))
    replay.prioritise(replay.draw(np.random.default_rng(0), 1).reward)
    assert shares(replay, [1, 3]) == pytest.approx([0.25, 0.75], abs=0.005)


SAMPLERS = [Sampler(), Uniform(), ByReturn(), ByReturn(temperature=0.2), ByReward(), Prioritised()]


@pytest.mark.parametrize(
    ("env", "learner", "samplers"), [(steer, TINY_CQL, SAMPLERS), (slide, TINY_IQL, SAMPLERS[:-1])]
)
def test_each_sampler_trains_its_own_policy_and_resumes_to_the_same_bits(tmp_path, env, learner, samplers):
    data = offbeat.collect(lambda _: env().action_space.dtype.type(0), env, 400, tmp_path / "data", noise=1)

    def train(out, sampler, on_event=None):
        recipe = [Offline(learner, updates=200, sampler=sampler)]
        return offbeat.train(env, 1, recipe, out=tmp_path / out, data=data, on_event=on_event)

    policies = set()
    for index, sampler in enumerate(samplers):
        assert not train(f"stopped-{index}", sampler, lambda event: event.updates != 50).finished
        resumed, unbroken = train(f"stopped-{index}", sampler), train(f"unbroken-{index}", sampler)
        assert policy_bytes(resumed) == policy_bytes(unbroken)
        policies.add(policy_bytes(resumed))
        (report,) = resumed.result["stages"]
        assert report["data"]["steps"] == 400
        assert report.get("sample", report["data"])["steps"] == (200 if index in (1, 2) else 400)
    assert len(policies) == len(samplers)


@pytest.mark.parametrize(
    ("env", "online", "learner", "sampler", "message"),
    [
        (slide, TINY_SAC, BC(hidden=(8,)), "prioritised", "BC reports no priority"),
        (steer, TINY_RAINBOW, TINY_RAINBOW, "reward", "by its own priorities"),
    ],
)
def test_a_sampler_that_the_learner_cannot_use_is_refused_before_any_step(
    out, env, online, learner, sampler, message
):
    live = env()
    with pytest.raises(offbeat.InputError, match=message):
        offbeat.train(live, 100, [Online(online), Offline(learner, sampler=sampler)], out=out)
    assert live.unwrapped.calls == 0
