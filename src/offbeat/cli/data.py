import sys
from collections import Counter
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import offbeat
from offbeat.cli import text
from offbeat.cli.log_options import LogOptions, given
from offbeat.summary import counted, number

_BAR, _SHOWN = 30, 5


def data(
    sources: Annotated[list[str], Parameter(name="DATA", required=True)],
    /,
    *,
    to: tuple[Literal["minari", "parquet", "csv"], str] | None = None,
    log: LogOptions | None = None,
    as_json: text.Json = False,
) -> None:
    """Check a log or a dataset: how it is read, its returns, its actions and its suspicious ends.

    Args:
        sources: Files, folders or globs: CSV, TSV, Excel, Parquet, JSON Lines, HDF5, Minari or runs.
        to: A format and a new path, to export the episodes to.
    """
    dataset = offbeat.load_dataset(sources, **given(log))
    if to:
        dataset.export(*to)
        print(f"Wrote {to[1]}", file=sys.stderr)
    facts = dataset.inspect()
    if as_json:
        text.show_json(facts | {"reading": dataset.reading, "notices": dataset.notices})
        return
    print(dataset.describe(), end="\n\n")
    print("\n".join(f"{label:<13}{line}".rstrip() for label, line in _lines(facts)))


def _lines(facts: dict[str, Any]) -> Iterator[tuple[str, str]]:
    ends = ", ".join(
        f"{facts[end]:,} {end.replace('_', ' ')}" for end in ("terminated", "truncated", "cut_short")
    )
    yield "Size", f"{counted(facts['steps'], 'step')} in {counted(facts['episodes'], 'episode')}: {ends}"
    if not facts["steps"]:
        return
    yield "Lengths", _spread(facts["lengths"])
    whole = facts["episodes"] - facts["cut_short"]
    which = f", of the {whole:,} whole episodes" if whole else ", of episodes that were all cut short"
    yield "Returns", _spread(facts["returns"]) + (which if facts["cut_short"] else "")
    edges, counts = facts["histogram"].values()
    yield from _bars([f"{number(edges[at])} to {number(edges[at + 1])}" for at in range(len(counts))], counts)
    yield "RPSV", f"{number(facts['rpsv'])} (the mean squared excess of the returns over their mean)"
    yield from _actions(facts["actions"])
    yield from _suspicious(facts["suspicious"])


def _spread(summary: dict[str, float]) -> str:
    return ", ".join(f"{name} {number(summary[name])}" for name in ("min", "median", "mean", "max"))


def _bars(labels: list[str], counts: list[int]) -> Iterator[tuple[str, str]]:
    for label, count in zip(labels, counts, strict=True):
        bar = "#" * -(-count * _BAR // max(counts))
        yield "", f"{label:>{max(map(len, labels))}}  {count:>{len(f'{max(counts):,}')},}  {bar}"


def _actions(actions: list[dict[str, Any]]) -> Iterator[tuple[str, str]]:
    if "steps" in actions[0]:
        yield (
            "Coverage",
            f"{sum(one['steps'] > 0 for one in actions):,} of {counted(len(actions), 'action')} taken",
        )
        shown = actions if len(actions) <= 20 else sorted(actions, key=lambda one: -one["steps"])[:20]
        yield from _bars([str(one["action"]) for one in shown], [one["steps"] for one in shown])
        return
    for at, one in enumerate(actions):
        shares = " ".join(f"{count / sum(one['histogram']):.0%}" for count in one["histogram"])
        yield "" if at else "Coverage", f"{one['action']}: {_spread(one)}; {one['at_bounds']:.0%} at a bound"
        yield "", f"  by tenths of {number(one['low'])} to {number(one['high'])}: {shares}"


def _suspicious(findings: list[dict[str, Any]]) -> Iterator[tuple[str, str]]:
    yield "Suspicious", counted(len(findings), "episode end") if findings else "no episode end"
    seen: Counter[str] = Counter()
    for one in findings:
        seen[one["kind"]] += 1
        if seen[one["kind"]] <= _SHOWN:
            row = f" ({one['source']}, row {one['row']})" if "row" in one else ""
            yield "", f"episode {one['episode']}, step {one['step']}{row}: {one['problem']}"
    if hidden := sum(max(count - _SHOWN, 0) for count in seen.values()):
        yield "", f"and {hidden:,} more like these, which --json lists"
