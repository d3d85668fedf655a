"""The stage that pays for episodes to find the best candidate: Paper A's best-pooling."""

from dataclasses import KW_ONLY, asdict, dataclass, replace
from typing import Any

import numpy as np

from offbeat.data.statistics import mean_interval
from offbeat.policy.players import Player
from offbeat.settings import Count, Positive
from offbeat.stages.base import Carry, Context, Stage
from offbeat.stages.trials import play, race

LEAST_CANDIDATES = 4
MOST_CANDIDATES = 66
"""The most that Paper A ever tries. Each is a file of some megabytes until the run ends."""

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
    """Let the policy from before the last training stage compete too. It keeps a tie."""
    halving: bool = False
    """Play in rounds of up to `episodes`, dropping the worse half of the new candidates after each.
    An earlier policy plays to the end, and stays unless the best new one leads it by a standard error."""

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
                steps, holders = self.pool_steps(baseline), len(entrants) - len(carry.candidates)
                if self.halving:
                    played, best = race(context, players, holders, self.episodes, length, steps)
                else:
                    played = play(context, players, range(episodes), length, steps)
                    best = played.ranked([*range(holders, len(entrants)), *range(holders)])[0]
                scores, _, whole = played
                if self.halving or np.isfinite(scores).any():
                    winner = list(entrants.values())[best]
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
        scores, failures, whole = play(context, players, _DUEL_TRIALS, length, self.steps or 0)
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
