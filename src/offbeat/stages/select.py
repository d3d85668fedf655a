"""The stage that pays for episodes to find the best candidate: Paper A's best-pooling."""

from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY, asdict, dataclass, replace
from typing import Any

import numpy as np

from offbeat.data.dataset import Dataset
from offbeat.data.statistics import mean_interval
from offbeat.data.steps import CALLED, RETURNED
from offbeat.envs.meter import Job
from offbeat.policy.players import Player
from offbeat.settings import Count, Positive
from offbeat.stages.base import Carry, Context, Stage, reset_seed

LEAST_CANDIDATES = 4
MOST_CANDIDATES = 66
"""The most that Paper A ever tries. Each is a file of some megabytes until the run ends."""

_MOST_ATTEMPTS = 3
_DUEL_TRIALS = range(1_000_000, 1_000_030)


@dataclass(frozen=True)
class Select(Stage):
    """Plays every candidate from the same starts, with quotas fixed beforehand, and keeps the best mean.

    With a baseline, half the steps are kept for a duel between it and the winner on fresh starts.
    """

    _: KW_ONLY
    steps: Count | None = None
    """0 switches the stage off, so that the last snapshot wins."""
    episodes: Positive[int] = 5
    """For each candidate. Fewer if four candidates would not fit, and shortened if one each would not."""
    defend: bool = False
    """Let the policy from before the last training stage compete too."""

    purpose = "validation"

    def pool_steps(self, baseline: bool) -> int:
        return (self.steps or 0) // (1 + baseline)

    def room(self, horizon: int, baseline: bool) -> int:
        """How many candidates to try."""
        episodes = self.pool_steps(baseline) // horizon
        each = max(1, min(self.episodes, episodes // LEAST_CANDIDATES))
        return min(max(episodes // each, LEAST_CANDIDATES), MOST_CANDIDATES)

    def quota(self, entrants: int, horizon: int, baseline: bool) -> tuple[int, int]:
        """How many episodes each entrant plays, and the most steps in each."""
        steps = self.pool_steps(baseline) // entrants
        return max(1, min(self.episodes, steps // horizon)), min(horizon, steps)

    def run(self, context: Context, carry: Carry) -> Carry:
        defender = [carry.incumbent] if carry.incumbent and (self.defend or not carry.candidates) else []
        entrants = {entrant.name: entrant for entrant in (*carry.rivals, *defender, *carry.candidates)}
        winner, report = carry.best, dict[str, Any]()
        assert winner is not None
        if self.steps:
            spaces, baseline = context.journal.spaces, context.baseline is not None
            players = {name: Player(context.snapshots.policy(name), spaces) for name in entrants}
            episodes, length = self.quota(len(entrants), context.meter.horizon, baseline)
            if context.meter.assumed_horizon:  # then the episodes so far say more about how many will fit
                longest = context.dataset(carry, "all").lengths.max(initial=1)
                episodes = self.quota(len(entrants), min(int(longest), context.meter.horizon), baseline)[0]
            if len(entrants) > 1:
                scores, failures, whole = _play(
                    context, players, range(episodes), length, self.pool_steps(baseline)
                )
                if np.isfinite(scores).any():
                    winner = list(entrants.values())[_best(scores, failures)]
                rows = zip(entrants.values(), scores, strict=True)
                tried = [
                    asdict(entrant) | {"scores": row[np.isfinite(row)].tolist()} for entrant, row in rows
                ]
                report["validation"] = {"entrants": tried, "window": None if whole else length}
            if context.baseline:
                report["baseline"] = self._duel(context, winner.name, players[winner.name], context.baseline)
        learners = (
            {**carry.learners, winner.learner: winner.name} if winner not in carry.rivals else carry.learners
        )
        return replace(carry, incumbent=winner, candidates=(), learners=learners, report=report)

    def _duel(self, context: Context, name: str, winner: Player, baseline: Player) -> dict[str, Any]:
        length = min(context.meter.horizon, self.pool_steps(baseline=True) // 4)
        players = {"baseline": baseline, name: winner}
        scores, failures, whole = _play(context, players, _DUEL_TRIALS, length, self.steps or 0)
        their_failures, our_failures = failures.sum(axis=1).tolist()
        # Only episodes that came to an end have a score, which would flatter a policy that breaks things.
        reckless = our_failures > 2 * their_failures + 1
        theirs, ours = scores[:, np.isfinite(scores).all(axis=0)]
        interval = mean_interval(ours - theirs)
        return {
            "baseline": theirs.tolist(),
            "winner": ours.tolist(),
            "interval": interval,
            "window": None if whole else length,
            "failures": {"baseline": their_failures, "winner": our_failures},
            "beaten": bool(whole and interval and interval[0] > 0 and not reckless),
        }


def _play(
    context: Context, players: Mapping[str, Player], trials: range, length: int, until: int
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Scores and counts of failed attempts by player and trial, and whether all scores are whole returns.

    An episode starts only if the steps up to `until` cover its longest case, so none is lost for being long.
    One that a crash cut is played again if they allow, up to `_MOST_ATTEMPTS` times, and is NaN if not.
    """
    meter, names = context.meter, list(players)

    def jobs(places: np.ndarray) -> Iterator[Job]:
        for column, row in places:
            notes = {"policy": names[row], "trial": trials[column]}
            seed = reset_seed(context.episode_rng(trials[column]))
            yield Job(players[names[row]].episode(), seed, notes, length)

    while True:
        played = Dataset(context.journal, meter.episodes)
        scores, whole = np.full((len(names), len(trials)), np.nan), True
        for index, notes in enumerate(played.notes):
            if notes["trial"] in trials and (played.complete[index] or played.lengths[index] == length):
                scores[names.index(notes["policy"]), trials.index(notes["trial"])] = played.scores[index]
                whole &= bool(played.complete[index])
        failures, table = np.zeros(scores.shape, int), context.journal
        rows = slice(meter.cursor(0), meter.cursor(meter.taken))
        for episode in table.episode[rows][table.flags[rows] & (CALLED | RETURNED) == CALLED]:
            if (notes := table.notes[episode])["trial"] in trials:
                failures[names.index(notes["policy"]), trials.index(notes["trial"])] += 1
        wanted = np.isnan(scores) & (failures < _MOST_ATTEMPTS)
        # Trial by trial, newest player first, so that a shortfall falls on the oldest one's last trial.
        missing = np.argwhere(wanted[::-1].T) * [1, -1] + [0, len(names) - 1]
        before = meter.taken
        meter.run(jobs(missing[: max(0, until - before) // length]))
        if meter.taken == before:
            return scores, failures, whole


def _best(scores: np.ndarray, failures: np.ndarray) -> int:
    """The row with the best mean, the last of equals. Trials are centred, as a few may be missing.

    A trial that failed every time counts as the worst that anyone played.
    """
    known = np.ma.masked_invalid(np.where(failures >= _MOST_ATTEMPTS, np.nanmin(scores), scores))
    means = (known - known.mean(axis=0)).mean(axis=1).filled(-np.inf)
    tolerance = 1e-12 * np.abs(known).max()
    return int(np.flatnonzero(means >= means.max() - tolerance)[-1])
