"""Chooses learners from the data, trains them, and ranks their snapshots."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from offbeat.data.dataset import Dataset
from offbeat.data.samplers import ByReturn, Sampler
from offbeat.data.statistics import rpsv
from offbeat.data.steps import GUARDED
from offbeat.errors import InputError
from offbeat.events import Events
from offbeat.learners.base import Learner
from offbeat.learners.bc import BC
from offbeat.learners.bcq import BCQ
from offbeat.learners.crr import CRR
from offbeat.learners.discrete_cql import DiscreteCQL
from offbeat.learners.iql import IQL
from offbeat.learners.sac import SAC
from offbeat.learners.trainer import Trainer, make_setup
from offbeat.policy.frozen import Policy
from offbeat.recipes.parts import build
from offbeat.stages.offline import Offline
from offbeat.verdict.coverage import Coverage
from offbeat.verdict.fitting import scaled
from offbeat.verdict.judge import LEAST_COVERAGE, Judging, at_most, varies
from offbeat.verdict.proposals import propose
from offbeat.verdict.rehearsal import Rehearsal

FEWEST_UPDATES, MOST_UPDATES = 8000, 25_000
_SAC_UPDATES = 10_000
_AVERAGED = 21
"""A candidate is the mean of this many sets of weights, from the last fifth of its updates."""
_LARGE = 20_000
"""From this many steps on, networks have the papers' width."""


@dataclass(frozen=True)
class Candidate:
    name: str
    policy: Policy


def choose(data: Dataset, learner: Any) -> list[Offline]:
    """What to train: `learner`, or else a few that differ in how far they stray from the logs."""
    kind, returns = data.spaces.action.kind, data.whole_returns
    by_return = ByReturn(temperature=0.2)
    # A few good episodes among many poor ones are lost unless they are drawn more often.
    sampler = by_return if rpsv(returns) > 0.6 * returns.var() else Sampler()
    width = 256 if data.num_steps >= _LARGE else 64
    quick: dict[str, Any] = {"hidden": (width, width), "learning_rate": 1e-3, "target_rate": 0.02}
    usual: list[Learner] = (
        [
            IQL(**quick, reward_scale=1.0),
            IQL(**quick, reward_scale=1.0, expectile=0.85, inverse_temperature=10.0),
            # Following the critics' slope gets much further from poor logs than weighing their actions.
            SAC(**quick, layer_norm=True, initial_temperature=0.1, batch_size=128, imitation=5.0),
        ]
        if kind == "continuous"
        else [DiscreteCQL(), BCQ(), CRR()]
    )
    updates = int(np.clip(round(data.num_steps / 3, -3), FEWEST_UPDATES, MOST_UPDATES))
    if kind == "continuous" and data.num_steps < _LARGE:
        updates = MOST_UPDATES  # narrow networks are cheap, and IQL's values need this long to settle
    if learner is None:
        pairs = [*((one, sampler) for one in usual), (BC(), by_return)]
    else:
        built = build("learner", learner, kind)
        ours = [one for one in usual if isinstance(learner, str) and type(one) is type(built)]
        pairs = [(one, sampler) for one in ours or [built]]
    snapshots = 1 if len(pairs) > 1 else 2
    return [
        Offline(one, updates=_SAC_UPDATES if type(one) is SAC else updates, sampler=how, snapshots=snapshots)
        for one, how in pairs
    ]


def check(learner: Learner, kind: str) -> None:
    name = type(learner).__name__
    if kind not in learner.actions:
        raise InputError(f"{name} does not take {kind} actions: choose another learner, or leave it out.")
    if learner.builds_on:
        raise InputError(f"{name} cannot start from logs alone: choose another learner, or leave it out.")


def describe(stage: Offline) -> str:
    learner = stage.learner
    name = type(learner).__name__ + (f" (expectile {learner.expectile})" if isinstance(learner, IQL) else "")
    return name + (" weighted by return" if isinstance(stage.sampler, ByReturn) else "")


def train(
    stage: Offline, data: Dataset, seed: Sequence[int], bfloat16: bool, events: Events
) -> Iterator[Candidate]:
    view = stage.sampler.episodes(data, np.random.default_rng(seed))
    setup = make_setup(
        data, horizon=int(data.lengths.max()), bfloat16=bfloat16, online=False, updates=stage.planned_updates
    )
    trainer = Trainer(scaled(stage.learner, data), setup, view, seed, stage.chunk(1), events)
    stage.sampler.weigh(trainer.replay)
    guarded = bool((data.steps.flags[data.rows] & GUARDED).any())
    for mark in stage.marks():
        # The last weights alone jitter enough to flip a choice between actions of nearly equal value.
        actors = []
        for stop in np.linspace(max(0.8 * mark, trainer.updates), mark, _AVERAGED).round().astype(int):
            trainer.update(int(stop) - trainer.updates)
            trainer.settle()
            actors.append(trainer.actor())
        actor = jax.tree.map(
            lambda *weights: np.mean(weights, axis=0, dtype=float).astype(weights[0].dtype), *actors
        )
        yield Candidate(f"{describe(stage)} after {mark:,} updates", Policy(data.spaces, actor, guarded))


def rank(
    candidates: list[Candidate], data: Dataset, judging: Judging, seed: int, events: Events
) -> list[tuple[Candidate, dict[str, Any]]]:
    """The best first, each with its gain in a faithful model or else by FQE. Doubtful ones come last."""
    data = at_most(data)
    coverage, gains, scored = Coverage(data, [seed, 4], events), judging.gains(data, events), []
    varied = varies(data, coverage.variety())
    model = Rehearsal.of(data, judging.updates, [seed, 7], events) if varied else None
    for candidate in candidates:
        proposals = propose(candidate.policy, data)
        covered, score, doubt = coverage.covers(proposals.here), None, ""
        if covered.mean() < LEAST_COVERAGE:
            doubt = "the logs do not cover its actions"
        elif model and model.faithful:
            played = model.play(candidate.policy)
            score = float(np.mean([played.predicted, played.cautious]) - model.incumbent(None).mean())
        elif varied:
            gain = gains.of(proposals, [seed, 5])
            score = float(np.where(covered, gain, np.minimum(gain, 0)).sum() / len(data.ids))
            if model and (model.gain(candidate.policy) or 0) < 0:
                doubt = "it loses in a model of the system"
        # Where values would be guesses, the policy that is closest to the logs is the safest.
        merit = coverage.chance(proposals.here).mean() if score is None else score
        facts = {
            "name": candidate.name,
            "ranking_score": score,
            "coverage": float(covered.mean()),
            "doubt": doubt,
        }
        scored.append(((score is None, bool(doubt), -merit), candidate, facts))
    return [(candidate, facts) for _, candidate, facts in sorted(scored, key=lambda entry: entry[0])]
