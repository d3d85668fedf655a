import signal
import subprocess
import sys
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from discrete_toys import TINY_CQL, TINY_LEAST_SEEN, TINY_RAINBOW, steer
from tiny_learners import TINY_SAC
from toys import policy_bytes, slide

import offbeat
from offbeat import AboveMean, Collect, Offline, Online
from offbeat.explorers.base import Explorer

FIRST = 100
EXPLORER = replace(TINY_LEAST_SEEN, epsilon=0.3, refit=25)


def train(out, on_event=None, envs=1, budget=600, keep=8, explorer=EXPLORER, **faults):
    recipe = [
        Online(TINY_RAINBOW, steps=FIRST, warmup=50),
        Collect(explorer=explorer, keep=AboveMean(keep)),
        Offline(TINY_CQL, updates=50),
    ]
    env = partial(steer, tally=f"{out}.tally", ragged=True, **faults)
    return offbeat.train(env, budget, recipe, out=out, on_event=on_event, envs=envs)


def calls(out):
    return Path(f"{out}.tally").stat().st_size


def stage(run, index):
    return run.dataset.select([notes["stage"] == index for notes in run.dataset.notes])


def check_the_rule(run):
    """Returns which of the collected episodes were kept."""
    before, new = stage(run, 0), stage(run, 1)
    bar = before.returns[before.complete].mean()
    kept = new.complete & (new.returns > bar)
    _, collection, offline = run.result["stages"]
    assert offline["data"]["episodes"] == [*before.ids, *new.ids[kept]]
    assert collection["steps"] == run.spent["collection"] == calls(run.folder) - FIRST
    assert collection["collection"] == pytest.approx(
        {
            "episodes": len(new.ids),
            "mean_return": new.returns[new.complete].mean(),
            "explored_steps": sum(episode.explored.sum() for episode in new.episodes),
            "kept": kept.sum(),
            "kept_steps": new.lengths[kept].sum(),
            "kept_return": new.returns[kept].mean(),
            "wanted": run.header["plan"][1]["keep"]["episodes"],
            "bar": bar,
        }
    )
    return kept


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return train(tmp_path_factory.mktemp("unbroken") / "run")


def test_collection_ends_with_the_last_episode_wanted_and_rejects_stay_in_the_archive(unbroken):
    kept = check_the_rule(unbroken)
    assert kept.sum() == 8 < len(kept)
    assert kept[-1]
    assert unbroken.dataset.num_steps == calls(unbroken.folder) < 600


def test_only_the_steps_marked_as_explored_leave_the_policy(unbroken):
    policy = offbeat.load_policy(unbroken.folder / "snapshots" / f"0-{FIRST}.policy")
    episodes = stage(unbroken, 1).episodes
    differs = np.concatenate([policy(episode.observations[:-1]) != episode.actions for episode in episodes])
    explored = np.concatenate([episode.explored for episode in episodes])
    assert differs.any()
    assert not (differs & ~explored).any()


def test_without_earlier_data_the_first_whole_episodes_are_kept(out):
    recipe = [Online(TINY_RAINBOW, steps=FIRST, warmup=50), Collect(keep=AboveMean(3), data="none")]
    collection = offbeat.train(steer, 600, recipe, out=out).result["stages"][1]["collection"]
    assert (collection["episodes"], collection["kept"], collection["bar"]) == (3, 3, None)


def test_the_cap_holds_when_too_few_episodes_are_good_enough(out):
    run = train(out, budget=203, keep=1000)
    check_the_rule(run)
    assert calls(out) == 203


def test_stopping_after_every_episode_changes_no_bit(out, unbroken):
    stops = 0
    while not (run := train(out, lambda event: (event.stage, event.kind) != ("collect", "episode"))).finished:
        stops += 1
    assert stops == len(stage(unbroken, 1).ids)
    assert policy_bytes(run) == policy_bytes(unbroken)
    assert run.result == unbroken.result
    assert calls(out) == calls(unbroken.folder)


def test_a_kill_retakes_nothing_and_its_episode_is_not_kept(out):
    program = f"import test_collect; test_collect.train({str(out)!r}, fault='kill', at=[{FIRST + 30}])"
    done = subprocess.run([sys.executable, "-c", program], cwd=Path(__file__).parent)
    assert done.returncode == -signal.SIGKILL
    run = train(out)
    assert check_the_rule(run).sum() == 8
    assert run.dataset.num_steps == calls(out) - 1


def test_several_copies_repeat_and_finish_the_episodes_they_began(tmp_path):
    one, other = (train(tmp_path / name, envs=2) for name in "ab")
    assert check_the_rule(one).sum() in (8, 9)
    assert stage(one, 1).complete.all()
    assert policy_bytes(one) == policy_bytes(other)


@dataclass(frozen=True, kw_only=True)
class Opposite(Explorer):
    def fit(self, data, seed, earlier=None):
        return lambda observation, action, rng: -action


def test_a_users_explorer_acts_in_the_users_units_and_behind_the_guard(out):
    recipe = [Online(TINY_SAC, steps=40, warmup=40), Collect(explorer=Opposite(episodes=1, epsilon=1))]
    run = offbeat.train(slide, 80, recipe, out=out, guard=lambda _, action: np.minimum(action, 0.125))
    for episode in stage(run, 1).episodes:
        assert episode.explored.all()
        expected = np.minimum(-run.policy(episode.observations[:-1]), 0.125)
        assert episode.actions == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"collect.explorer": "thompson"}, "Thompson explores discrete actions, and these are continuous"),
        ({"collect.explorer": "leastseen"}, "did you mean 'least-seen'"),
        ({"collect.explorer": TINY_SAC}, "is not an explorer"),
        ({"collect.explorer": "least-seen", "collect.explorer.learner": "iql"}, "make its learner bc"),
        ({"collect.keep": 20}, "20 is not a keep rule"),
    ],
)
def test_parts_that_cannot_work_are_refused_in_the_plan(settings, message):
    with pytest.raises(offbeat.InputError, match=message):
        offbeat.plan(slide, 100, [Online(TINY_SAC), Collect()], settings)
