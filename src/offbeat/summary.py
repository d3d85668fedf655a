"""A run in a few lines of plain words, each score saying what it is."""

from collections.abc import Iterator
from statistics import fmean
from typing import Any


def summarise(run: dict[str, Any]) -> str:
    """`run` is what `Run.to_json` gives."""
    return "\n".join(f"{label:<10}{text}" for label, text in summary_lines(run))


def number(value: float) -> str:
    """Four significant digits, or all those before the point."""
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"


def summary_lines(run: dict[str, Any]) -> Iterator[tuple[str, str]]:
    parts = ", ".join(f"{purpose} {steps:,}" for purpose, steps in run["spent"].items())
    yield "Steps", f"{sum(run['spent'].values()):,} of {run['budget']:,}" + (f": {parts}" if parts else "")
    if run["failed_steps"]:
        yield (
            "",
            f"{run['failed_steps']:,} of them failed or met a crash, which cut their episodes",
        )
    if run["monitoring_steps"]:
        yield "", f"{run['monitoring_steps']:,} more went to monitoring, uncharged"
    if run["interventions"] is not None:
        yield "Guard", f"changed {counted(run['interventions'], 'action')}"
    if winner := run["winner"]:
        yield from _winner(winner, run["validation"], run["candidates"])
    if run["baseline"]:
        yield "Baseline", _verdict(run["baseline"])
    for notice in run["notices"]:
        yield "Note", notice
    if not run["finished"]:
        yield "Stopped", "before the end: run the same command again to go on"
    if run["policy"]:
        yield "Policy", run["policy"]


def _winner(
    winner: dict[str, Any], validation: dict[str, Any] | None, candidates: int
) -> Iterator[tuple[str, str]]:
    tried = {entrant["name"]: entrant["scores"] for entrant in validation["entrants"]} if validation else {}
    if validation and (scores := tried[winner["name"]]):
        what = f"reward in the first {validation['window']:,} steps" if validation["window"] else "return"
        yield "Winner", f"{winner['description']}, the best of {candidates}"
        yield (
            "",
            (
                f"mean {what} of {counted(len(scores), 'validation episode')}: {number(fmean(scores))} "
                "(biased upward by the choice; evaluate it for a fair score)"
            ),
        )
    else:
        yield "Winner", f"{winner['description']}, not validated"
    if winner["untrained"]:
        yield "Warning", "this snapshot is untrained: it has had no update"


def _verdict(duel: dict[str, Any]) -> str:
    if not duel["interval"]:
        return "not beaten, as too few episodes fitted to tell: keep the baseline"
    what = f"in the first {duel['window']:,} steps of" if duel["window"] else "over"
    ours, theirs, (low, high) = fmean(duel["winner"]), fmean(duel["baseline"]), duel["interval"]
    evidence = (
        f"{number(ours)} against its {number(theirs)} {what} {len(duel['winner'])} fresh episodes each "
        f"(difference {number(ours - theirs)}, 95% interval {number(low)} to {number(high)})"
    )
    if any((failures := duel["failures"]).values()):
        evidence += (
            f"; the environment failed {counted(failures['winner'], 'time')} under the winner, "
            f"and {failures['baseline']:,} under the baseline"
        )
    return f"beaten: {evidence}" if duel["beaten"] else f"not beaten, so keep the baseline: {evidence}"
