import numpy as np
import pytest
from tiny_learners import TINY_IQL, TINY_SAC
from toys import Slide, slide

import offbeat
from offbeat import Offline, Online, Select
from offbeat.policy.frozen import load_policy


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
