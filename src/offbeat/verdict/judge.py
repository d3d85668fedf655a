"""The verdict: `better`, `worse`, or, whenever there is doubt, `undecided`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Annotated, Any

import numpy as np
from scipy.special import stdtrit

from offbeat.data.dataset import Dataset
from offbeat.data.steps import EXPLORED, TERMINATED, UNSEEN
from offbeat.errors import unknown
from offbeat.events import Events
from offbeat.learners.fqe import FQE
from offbeat.policy.players import AnyPolicy
from offbeat.settings import Positive, Range, Share, Widths, read
from offbeat.summary import counted
from offbeat.verdict.coverage import Coverage
from offbeat.verdict.gains import Gains, fitting_discount
from offbeat.verdict.incumbent import LEAST_EPISODES, standing
from offbeat.verdict.proposals import propose
from offbeat.verdict.rehearsal import Rehearsal
from offbeat.verdict.result import Comparison

LEAST_COVERAGE = 0.9
LEAST_VARIETY = 0.25
LEAST_EXPLORED = 100
"""This many steps that are marked as exploring prove variety, however rare they are."""
MARGIN = 0.005
"""A gain must exceed this share of the rewards' spread, at each step: less is within FQE's own bias."""
MOST_STEPS = 500_000
"""Fits of this length draw no more than that, so further episodes would cost memory and add nothing."""
SHARED = ("discount", "horizon")
"""The settings that have no prefix, as the learners follow them too."""

_EXPLORE = "Run the policy in service with deploy(explore=0.3), and improve again with that log."


@dataclass(frozen=True)
class Judging:
    """The settings of a verdict."""

    discount: Share | None = None
    horizon: Positive[int] | None = None
    refits: Annotated[int, Range("of 3 or more", lambda value: value >= 3)] = 8
    updates: Positive[int] = 4000
    hidden: Widths = FQE.hidden

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> Judging:
        known = {("" if part.name in SHARED else "verdict.") + part.name: part for part in fields(cls)}
        for key in settings.keys() - known.keys():
            raise unknown("setting", key, known)
        return cls(**{known[key].name: read(key, value, known[key].type) for key, value in settings.items()})

    def discount_for(self, data: Dataset) -> float:
        return fitting_discount(data, self.horizon) if self.discount is None else self.discount

    def gains(self, data: Dataset, events: Events) -> Gains:
        return Gains(FQE(discount=self.discount_for(data), hidden=self.hidden), data, self.updates, events)


def at_most(data: Dataset, steps: int = MOST_STEPS) -> Dataset:
    """Evenly spaced episodes that hold about that many steps, or all."""
    stride = min(math.ceil(data.num_steps / steps), len(data.ids) // (4 * LEAST_EPISODES))
    return data.select(slice(None, None, stride)) if stride > 1 else data


def transitions(data: Dataset) -> int:
    """How many steps have a known outcome."""
    return int(np.count_nonzero(data.steps.flags[data.rows] & (UNSEEN | TERMINATED) != UNSEEN))


def varies(data: Dataset, variety: float) -> bool:
    """Whether the logs show what more than one action does."""
    explored = np.count_nonzero(data.steps.flags[data.rows] & EXPLORED)
    return bool(variety >= LEAST_VARIETY or explored >= LEAST_EXPLORED)


def judge(
    policy: AnyPolicy,
    data: Dataset,
    baseline: AnyPolicy | None,
    against: str,
    judging: Judging,
    seed: int,
    events: Events,
) -> Comparison:
    data = at_most(data)
    found = Comparison("undecided", "", against, len(data.ids), data.num_steps)
    if found.episodes < LEAST_EPISODES or not transitions(data):
        return replace(
            found,
            reason=f"There are too few episodes to judge by: {found.episodes}, of {LEAST_EPISODES} at least.",
            advice="Log more episodes, or cut long ones into several with episode_length.",
        )
    ours = propose(policy, data)
    theirs = None if baseline is None else propose(baseline, data, "baseline")
    if (weights := standing(data, theirs)) is not None:
        theirs = None  # its own episodes speak for it better than a fit would
    coverage = Coverage(data, [seed, 0], events)
    covered = coverage.covers(ours.wanted)
    found = replace(
        found,
        logged_return=float(data.returns.mean()),
        coverage=float(covered.mean()),
        variety=coverage.variety(),
        discount=judging.discount_for(data),
    )
    if doubt := _doubt(found, data, theirs and coverage.covers(theirs.here).mean()):
        return replace(found, reason=doubt[0], advice=doubt[1])

    own = None if weights is None else data.select(np.logical_and.reduceat(weights > 0, data.starts))
    weights = np.ones(data.num_steps) if weights is None else weights
    counts = np.add.reduceat(weights, data.starts) > 0
    gains, rng, table = judging.gains(data, events), np.random.default_rng([seed, 2]), []
    for refit in range(judging.refits):
        copies = _copies(data, rng)
        gain = gains.of(ours, [seed, 3, refit], copies)
        if theirs is not None:
            gain -= gains.of(theirs, [seed, 3, refit], copies)
        gain = np.where(covered, gain, np.minimum(gain, 0))  # no credit for what the logs never tried
        table.append(np.add.reduceat(gain * weights, data.starts)[counts])
    found = decide(found, np.array(table), MARGIN * gains.reward_spread * float(data.lengths.mean()))
    if found.verdict == "undecided" and found.interval and found.interval[1] > (found.margin or 0):
        return _by_models(found, policy, data, baseline, own, judging, seed, events) or found
    if found.verdict == "better" and (model := Rehearsal.of(data, judging.updates, [seed, 1], events)):
        found = replace(found, rehearsed_gain=model.gain(policy, baseline))
    if (found.rehearsed_gain or 0) < 0:
        reason = "The fitted values favour the policy, but it loses when played in a model of the system."
        return replace(found, verdict="undecided", reason=reason, advice=_EXPLORE)
    return found


def _copies(data: Dataset, rng: np.random.Generator) -> np.ndarray:
    """How often each episode counts in a refit.

    The Bayesian bootstrap (Rubin, 1981) leaves no fit blind to a rare state. But a fit can match a few
    exploring steps whatever their weights, so only leaving some out shows how much it rests on their luck.
    """
    copies = np.ceil(10 * rng.exponential(size=len(data.ids))).astype(int)
    exploring = np.flatnonzero(np.add.reduceat(data.steps.flags[data.rows] & EXPLORED > 0, data.starts))
    copies[rng.permutation(exploring)[: len(exploring) // 2]] = 0
    return copies


def _by_models(
    found: Comparison,
    policy: AnyPolicy,
    data: Dataset,
    baseline: AnyPolicy | None,
    own: Dataset | None,
    judging: Judging,
    seed: int,
    events: Events,
) -> Comparison | None:
    """`better`, if the policy's cautious returns in faithful models clearly beat the incumbent's.

    `own` are the incumbent's episodes. A model may be unfair to it, so their real returns must be beaten too.
    """
    real = own is not None and len(own.ids) >= LEAST_EPISODES
    if baseline is None and not real:
        return None
    rng, tables = np.random.default_rng([seed, 4]), []
    for refit in range(judging.refits):
        played = own if real else None
        model = Rehearsal.of(data, judging.updates, [seed, 5, refit], events, played, _copies(data, rng))
        if not (model and model.faithful):
            return None
        tables.append(model.play(policy).cautious - [model.incumbent(baseline), *[model.real] * real])
        if tables[-1].mean(1).min() <= 0:
            return None
    decided = [decide(found, table, found.margin or 0) for table in np.swapaxes(tables, 0, 1)]
    least = min(decided, key=lambda one: one.interval or ())
    reason = "The fitted values cannot tell, but the policy clearly wins in accurate models of the system."
    return replace(least, reason=reason, advice="", estimator="model") if least.verdict == "better" else None


def _doubt(found: Comparison, data: Dataset, theirs: float | None) -> tuple[str, str] | None:
    """Why the logs cannot speak for the policy, and what would help."""
    assert found.variety is not None and found.coverage is not None
    if not varies(data, found.variety):
        reason = "The logs nearly always take the same action in the same situation"
        return f"{reason}, so they cannot show what another would do.", _EXPLORE
    for who, share in (("the policy", found.coverage), (found.against, theirs)):
        if share is not None and share < LEAST_COVERAGE:
            return (
                f"At {1 - share:.0%} of the steps, {who} takes an action that the logs do not cover.",
                _EXPLORE,
            )
    if np.ptp(data.steps.reward[data.rows]) == 0 and not data.terminated.any():
        return (
            "Every step has the same reward and no episode terminates, so no action shows as better.",
            "Use a reward that tells good steps from bad, or log episodes that fail.",
        )
    return None


def decide(found: Comparison, table: np.ndarray, margin: float) -> Comparison:
    """The verdict from each refit's (rows) gain in each episode (columns)."""
    refits, episodes = table.shape
    if episodes < LEAST_EPISODES:
        reason = f"Nearly every step explores, so the logs do not show {found.against}."
        return replace(
            found, reason=reason, advice="Pass that policy as baseline, or log it without exploring."
        )
    # Each refit saw reweighted episodes, so their spread, and not that of their mean, is the fit's error.
    fit_variance = table.mean(1).var(ddof=1) * found.episodes / (found.episodes - 1)
    error = math.sqrt(fit_variance + table.mean(0).var(ddof=1) / episodes)
    gain, half = float(table.mean()), float(stdtrit(min(refits, episodes) - 1, 0.975) * error)
    estimates = tuple(table.mean(1).tolist())
    found = replace(
        found, estimated_gain=gain, interval=(gain - half, gain + half), margin=margin, refits=estimates
    )
    if gain - half > margin:
        return replace(found, verdict="better", reason="The whole interval of the gain is clearly above 0.")
    if gain + half < -margin:
        return replace(found, verdict="worse", reason="The whole interval of the gain is clearly below 0.")
    if abs(gain) <= margin or (times := (half / (abs(gain) - margin)) ** 2) > 100:
        return replace(found, reason="The logs show no difference that matters.", advice=_EXPLORE)
    return replace(
        found,
        reason="The interval of the gain is too wide to rule out that there is none.",
        advice=f"If the estimate holds, about {math.ceil(times)} times as many episodes would decide "
        f"({counted(math.ceil(times) * found.episodes, 'episode')} to judge by).",
    )
