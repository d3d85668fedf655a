from dataclasses import replace

import numpy as np
import pytest
from tiny_learners import TINY_IQL, TINY_SAC
from toys import Slide, slide

import offbeat
from offbeat import Offline, Online, Select
from offbeat.policy.frozen import load_policy
from offbeat.stages.trials import Trials


def validation(run):
    return [episode for episode in run.dataset.episodes if episode.notes["purpose"] == "validation"]


def test_the_best_mean_wins_with_equal_quotas_and_starts(out):
    recipe = [Online(TINY_SAC), Select(steps=150, episodes=3)]
    run = offbeat.train(slide(ragged=True), 600, recipe, out=out, keep_snapshots=True)
    by_policy = {}
    for episode in validation(run):
        by_policy.setdefault(episode.notes["policy"], []).append(episode)
    assert [len(episodes) for episodes in by_policy.values()] == [3] * 5
    starts = {tuple(episode.observations[0, 0] for episode in episodes) for episodes in by_policy.values()}
    assert len(starts) == 1
    best = max(by_policy, key=lambda name: sum(episode.rewards.sum() for episode in by_policy[name]))
    assert run.result["winner"]["name"] == best
    assert run.policy([1, 0]) == load_policy(out / "snapshots" / f"{best}.policy")([1, 0])


def test_shortened_episodes_are_not_called_returns(out):
    run = offbeat.train(slide(50), 300, [Online(TINY_SAC), Select(steps=40)], out=out)
    assert [len(episode) for episode in validation(run)] == [10] * 4
    assert "reward in the first 10 steps" in run.summary()


def test_validation_episodes_are_not_trained_on(out):
    recipe = [Online(TINY_SAC, steps=100), Select(steps=40), Offline(TINY_IQL)]
    run = offbeat.train(slide, 140, recipe, out=out)
    assert run.result["stages"][-1]["data"]["steps"] == 100
    assert "not validated" in run.summary()


@pytest.mark.parametrize("defend", [False, True])
def test_the_incumbent_competes_only_when_it_defends(out, defend):
    recipe = [Online(TINY_SAC, steps=100), Offline(TINY_IQL), Select(steps=40, defend=defend)]
    entrants = offbeat.train(slide, 140, recipe, out=out).to_json()["validation"]["entrants"]
    assert [entrant["learner"] for entrant in entrants] == ["SAC" if defend else "IQL", "IQL", "IQL", "IQL"]


def test_fine_tuning_starts_from_the_winner(out):
    recipe = [
        Online(TINY_SAC, steps=100),
        Offline(TINY_IQL, updates=200),
        Select(steps=40),
        Online(TINY_IQL, steps=20, warmup=20),
    ]
    run = offbeat.train(slide, 160, recipe, out=out)
    winner = load_policy(out / "snapshots" / f"{run.result['stages'][2]['best']['name']}.policy")
    observations = np.random.default_rng(0).normal(size=(5, 2))
    assert np.array_equal(run.policy(observations), winner(observations))


def test_short_episodes_without_a_stated_limit_get_their_quota(out):
    run = offbeat.train(Slide, 600, [Online(TINY_SAC), Select(steps=400)], out=out)
    assert [len(entrant["scores"]) for entrant in run.to_json()["validation"]["entrants"]] == [5] * 4


def test_halving_gives_later_rounds_to_the_better_half(out):
    recipe = [Online(TINY_SAC, snapshots=4), Select(steps=160, episodes=9, halving=True)]
    result = offbeat.train(slide, 600, recipe, out=out).to_json()
    scores = {entrant["name"]: entrant["scores"] for entrant in result["validation"]["entrants"]}
    by_first_round = sorted(scores, key=lambda name: sum(scores[name][:2]))
    assert [len(scores[name]) for name in by_first_round] == [2, 2, 6, 6]
    assert result["winner"]["name"] == max(by_first_round[2:], key=lambda name: sum(scores[name]))


@pytest.mark.parametrize(("steps", "snapshots", "defend"), [(160, 4, False), (100, 4, False), (170, 3, True)])
def test_the_plan_counts_the_episodes_of_halving(out, steps, snapshots, defend):
    select = Select(steps=steps, episodes=9, defend=defend, halving=True)
    recipe = [Online(TINY_SAC, steps=40), Online(TINY_SAC, snapshots=snapshots), select]
    row = offbeat.plan(slide, 400, recipe).rows()[-1]
    entrants = offbeat.train(slide, 400, recipe, out=out).to_json()["validation"]["entrants"]
    played = sorted(len(entrant["scores"]) for entrant in entrants)
    assert row["episodes"] == played[0]
    assert row["finalist_episodes"] <= played[-2] <= row["finalist_episodes"] + 1


@pytest.mark.parametrize(
    ("challenger", "beats"),
    [([2, 3, 4], True), ([1, 2, 3], False), ([9, -2, 2], False), ([np.nan, np.nan, 4], True)],
)
def test_a_holder_is_beaten_only_by_a_standard_error(challenger, beats):
    played = Trials(np.array([[1.0, 2, 3], challenger]), np.zeros((2, 3), int), True)
    assert played.beats(1, 0) == beats


def test_an_incumbent_plays_every_round_and_keeps_a_tie(out):
    still = Online(replace(TINY_SAC, learning_rate=1e-30), steps=60, snapshots=3)
    recipe = [Online(TINY_SAC, steps=100), still, Select(steps=160, defend=True, halving=True)]
    result = offbeat.train(slide, 320, recipe, out=out).to_json()
    assert result["winner"]["name"] == "0-100"
    played = [len(entrant["scores"]) for entrant in result["validation"]["entrants"]]
    assert played[0] > played[1] == 2


def test_an_incumbent_keeps_a_tie_without_halving(out):
    still = Online(replace(TINY_SAC, learning_rate=1e-30), steps=60, snapshots=1)
    recipe = [Online(TINY_SAC, steps=100), still, Select(steps=40, defend=True)]
    assert offbeat.train(slide, 200, recipe, out=out).to_json()["winner"]["name"] == "0-100"


def test_the_best_policy_so_far_warms_up_a_new_learner(out):
    fresh = Online(TINY_IQL, steps=20, warmup=20, baseline_noise=0)
    run = offbeat.train(slide, 120, [Online(TINY_SAC), fresh], out=out, keep_snapshots=True)
    episode, first = run.dataset.episodes[-1], load_policy(out / "snapshots" / "0-100.policy")
    assert np.allclose(episode.actions, first(episode.observations[:-1]), atol=1e-5)
