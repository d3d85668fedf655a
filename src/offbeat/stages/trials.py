"""Playing several policies from the same starts, and telling which did best."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from offbeat.data.dataset import Dataset
from offbeat.data.steps import CALLED, RETURNED
from offbeat.envs.meter import Job
from offbeat.policy.players import Player
from offbeat.stages.base import Context, reset_seed

_MOST_ATTEMPTS = 3


class Trials(NamedTuple):
    scores: np.ndarray
    """By player and trial; NaN where there is none."""
    failures: np.ndarray
    """How many attempts at each a crash cut."""
    whole: bool
    """Whether all the scores are whole returns."""

    def counted(self) -> np.ma.MaskedArray:
        """A trial that failed every time counts as the worst that anyone played."""
        worst = np.nanmin(self.scores, initial=np.inf)
        return np.ma.masked_invalid(np.where(self.failures >= _MOST_ATTEMPTS, worst, self.scores))

    def ranked(self, rows: list[int]) -> list[int]:
        """These players, best first and the later of equals. Trials are centred, as a few may be missing."""
        known = self.counted()[rows]
        if not known.count():
            return rows[::-1]
        means = (known - known.mean(axis=0)).mean(axis=1).filled(-np.inf)
        rounded = np.round(means / (np.abs(known).max() or 1), 12)
        return [rows[at] for at in np.argsort(rounded, kind="stable")[::-1]]

    def beats(self, challenger: int, holder: int) -> bool:
        """Whether the challenger leads by more than a standard error, on the trials that both played."""
        known = self.counted()
        leads = (known[challenger] - known[holder]).compressed()
        error = leads.std(ddof=1) / math.sqrt(len(leads)) if len(leads) > 1 else 0
        return bool(len(leads) and leads.mean() > error)


def play(context: Context, players: Mapping[str, Player], trials: range, length: int, until: int) -> Trials:
    """An episode starts only if the steps up to `until` cover its longest case, so none is lost for length.

    One that a crash cut is played again if they allow, up to `_MOST_ATTEMPTS` times.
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
            return Trials(scores, failures, whole)


def race(
    context: Context, players: Mapping[str, Player], holders: int, episodes: int, length: int, steps: int
) -> tuple[Trials, int]:
    """Sequential halving (Karnin et al., 2013): all the trials, and the row of the winner.

    The first `holders` players are never dropped, and the best of them wins unless it is beaten.
    """
    names, held = list(players), list(range(holders))
    challengers = list(range(holders, len(names)))
    ends = _round_ends(len(names), holders, length, steps)
    shape = len(names), len(ends) * episodes
    played = Trials(np.full(shape, np.nan), np.zeros(shape, int), True)
    for number, until in enumerate(ends):
        # Holders go last, where no shortfall falls on them.
        rows, trials = [*challengers, *held], range(number * episodes, (number + 1) * episodes)
        latest = play(context, {names[row]: players[names[row]] for row in rows}, trials, length, until)
        places = np.ix_(rows, trials)
        played.scores[places], played.failures[places] = latest.scores, latest.failures
        played = played._replace(whole=played.whole and latest.whole)
        best = played.ranked(challengers)
        challengers = sorted(best[: math.ceil(len(best) / 2)])
    holder = played.ranked(held)[:1]
    return played, best[0] if best and (not holder or played.beats(best[0], holder[0])) else holder[0]


def race_quotas(players: int, holders: int, episodes: int, length: int, steps: int) -> list[int]:
    """The episodes that each player of a round gets, if none ends early."""
    quotas, taken, challengers = [], 0, players - holders
    for until in _round_ends(players, holders, length, steps):
        playing = challengers + holders
        played = min((until - taken) // length, playing * episodes)
        quotas.append(played // playing)
        taken, challengers = taken + played * length, math.ceil(challengers / 2)
    return quotas


def _round_ends(players: int, holders: int, length: int, steps: int) -> list[int]:
    """The most steps taken by the end of each round."""
    rounds = max(1, math.ceil(math.log2(players - holders + bool(holders))))
    return [max(steps * (number + 1) // rounds, players * length) for number in range(rounds)]
