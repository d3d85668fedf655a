"""The page that explains a verdict. It needs no extra, runs no script, and escapes all text."""

from collections.abc import Iterable, Iterator, Sequence
from html import escape
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np

from offbeat.data.dataset import Dataset
from offbeat.folder import write_bytes
from offbeat.policy.players import AnyPolicy
from offbeat.summary import number
from offbeat.verdict.judge import LEAST_COVERAGE, LEAST_EXPLORED, LEAST_VARIETY, at_most
from offbeat.verdict.proposals import propose
from offbeat.verdict.result import Comparison

_MEANING = {
    "better": "The logs show that the policy would earn more than {}.",
    "worse": "The logs show that the policy would earn less than {}.",
    "undecided": "The logs cannot tell whether the policy would earn more than {}.",
}
_STEPS, _POINTS, _PANELS, _LABELS = 20_000, 600, 12, 12
_BLUE, _GREY = "#0072b2", "#5a6470"


def write_verdict(
    path: Path,
    title: str,
    found: Comparison,
    policy: AnyPolicy,
    data: Dataset,
    *,
    action_names: Sequence[str] = (),
    candidates: Sequence[dict[str, Any]] = (),
    history: Sequence[Comparison] = (),
    notices: Sequence[str] = (),
) -> None:
    """`data` is what judged the policy, and `history` holds every round's verdict."""
    parts = [
        _tag("h1", f"{title}: {found.verdict}"),
        _tag("p", _MEANING[found.verdict].format(found.against)),
        _facts([*found.lines()[1:], *(("Note", notice) for notice in notices)]),
        *_gain(found),
        *_checks(found),
        *(_actions(policy, at_most(data, _STEPS), action_names) if data.num_steps else ()),
        *_candidates(candidates),
        *_history(history),
    ]
    style = resources.files("offbeat.report").joinpath("templates/page.css").read_text()
    page = f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
{_tag("title", title)}
<style>{style} svg {{ width: 100%; max-width: 26rem; font-size: 11px; }} .wide {{ max-width: 42rem; }}</style>
</head>
<body><main>{"".join(parts)}</main></body>
</html>
"""
    write_bytes(path, page.encode(errors="replace"))


def _gain(found: Comparison) -> Iterator[str]:
    if found.estimated_gain is None or found.interval is None or found.margin is None:
        return
    marks = [*found.interval, *found.refits, -found.margin, found.margin]
    span = np.ptp(marks) or 1

    def x(value: float) -> float:
        return round(50 + 460 * (value - min(marks)) / span, 1)

    low, high = found.interval
    shapes = [
        f'<rect x="{x(-found.margin)}" y="20" width="{x(found.margin) - x(-found.margin):.1f}" height="60" '
        'fill="#e4e7eb"/>',
        _line(x(0), 20, x(0), 80, _GREY),
        _text(x(0), 14, "no gain"),
        _line(x(low), 60, x(high), 60, _BLUE, 3),
        _dot(x(found.estimated_gain), 60, 6),
        *(_dot(x(refit), 38, 3, 0.5) for refit in found.refits),
        _text(x(low) + 4, 96, number(low), "end"),
        _text(x(high) - 4, 96, number(high), "start"),
    ]
    yield _tag("h2", "The gain")
    how = f"fitted Q evaluation with a discount of {found.discount:.4g}"
    if found.estimator == "model":
        how = "playing it in models of the system, with no credit for situations that the logs lack"
    yield _tag(
        "p",
        f"How much more reward the policy would earn in an episode, estimated by {how}. Each small dot is "
        "one refit to reweighted episodes, and the bar is the 95% interval. To decide, the whole bar must "
        "lie to one side of the grey band.",
    )
    yield _svg("The estimated gain and its interval", 560, 104, shapes, "wide")


def _checks(found: Comparison) -> Iterator[str]:
    if found.variety is None or found.coverage is None:
        return
    rows = [
        (
            "Steps at which the logs vary their action",
            f"{found.variety:.0%}",
            f"{LEAST_VARIETY:.0%}, or {LEAST_EXPLORED} steps marked as exploring",
        ),
        (
            "Steps at which the logs cover the policy's action",
            f"{found.coverage:.0%}",
            f"{LEAST_COVERAGE:.0%}",
        ),
    ]
    if found.rehearsed_gain is not None:
        rows.append(
            ("Gain when played in a model of the system", number(found.rehearsed_gain), "no clear loss")
        )
    yield _tag("h2", "Whether the logs can speak for the policy")
    yield _table(("Check", "Found", "Needed"), rows)


def _actions(policy: AnyPolicy, data: Dataset, names: Sequence[str]) -> Iterator[str]:
    action: Any = data.spaces.action
    logged, proposed = action.encode(data.steps.action[data.rows]), propose(policy, data).here
    yield _tag("h2", "Proposed against logged actions")
    if action.kind == "discrete":
        shown = np.sort(np.argsort(-np.bincount(np.append(logged, proposed)), kind="stable")[:_LABELS])
        labels = [str(action.table[index].tolist()) for index in shown]
        rows = [
            (label, *(f"{np.count_nonzero((logged == row) & (proposed == column)):,}" for column in shown))
            for label, row in zip(labels, shown, strict=True)
        ]
        yield _tag(
            "p",
            f"The policy agrees with the logs at {np.mean(logged == proposed):.0%} of {len(logged):,} steps. "
            "The table counts steps, for the commonest actions.",
        )
        yield _table(("Logged", *(f"Proposed {label}" for label in labels)), rows)
        return
    names = names if len(names) == action.size else [f"action {index}" for index in range(action.size)]
    chosen = np.random.default_rng(0).permutation(len(logged))[:_POINTS]
    panels = [
        _scatter(name, logged[chosen, at], proposed[chosen, at], action.low[at], action.high[at])
        for at, name in enumerate(names[:_PANELS])
    ]
    more = f" These are the first {_PANELS} of {action.size} actions." if action.size > _PANELS else ""
    yield _tag("p", f"Each dot is a logged step. On the diagonal, the policy would do what was done.{more}")
    yield f'<div class="panels">{"".join(panels)}</div>'


def _scatter(name: str, logged: np.ndarray, proposed: np.ndarray, low: float, high: float) -> str:
    """Encoded actions, on axes that run from `low` to `high`."""
    shapes = [
        '<rect x="60" y="24" width="220" height="220" fill="none" stroke="#c4cad2"/>',
        _line(60, 244, 280, 24, _GREY),
        *(_dot(170 + 110 * x, 134 - 110 * y, 2, 0.35) for x, y in zip(logged, proposed, strict=True)),
        _text(170, 14, name),
        _text(60, 260, number(low)),
        _text(170, 260, "logged"),
        _text(280, 260, number(high)),
        _text(54, 244, number(low), "end"),
        _text(54, 138, "proposed", "end"),
        _text(54, 32, number(high), "end"),
    ]
    return _svg(f"Proposed against logged {name}", 310, 270, shapes)


def _candidates(candidates: Sequence[dict[str, Any]]) -> Iterator[str]:
    if candidates:
        rows = [
            (
                one["name"],
                "" if (score := one["ranking_score"]) is None else number(score),
                f"{one['coverage']:.0%}",
                one["doubt"],
            )
            for one in candidates
        ]
        yield _tag("h2", "Candidates")
        yield _tag(
            "p",
            "Only the first was judged. The scores are estimated on the episodes that trained the "
            "candidates, so they only serve to rank them. Those that the logs cannot score are "
            "ranked by how close they stay to the logged actions.",
        )
        yield _table(("Candidate", "Ranking score", "Covered", "Ranked lower because"), rows)


def _history(history: Sequence[Comparison]) -> Iterator[str]:
    if len(history) > 1:
        rows = [
            (str(at), past.verdict, past.against, " to ".join(map(number, past.interval or ())))
            for at, past in enumerate(history, 1)
        ]
        yield _tag("h2", "Rounds so far")
        yield _table(("Round", "Verdict", "Against", "Estimated gain, 95% interval"), rows)


def _tag(name: str, text: str) -> str:
    return f"<{name}>{escape(text)}</{name}>"


def _facts(lines: Iterable[tuple[str, str]]) -> str:
    return f"<dl>{''.join(_tag('dt', label) + _tag('dd', text) for label, text in lines)}</dl>"


def _table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    lines = [[_tag("th", name) for name in header], *([_tag("td", cell) for cell in row] for row in rows)]
    body = "".join(f"<tr>{''.join(line)}</tr>" for line in lines)
    return f'<div class="scroll"><table>{body}</table></div>'


def _svg(label: str, width: int, height: int, shapes: Iterable[str], kind: str = "") -> str:
    frame = f'class="{kind}" role="img" aria-label="{escape(label)}" viewBox="0 0 {width} {height}"'
    return f"<svg {frame}>{''.join(shapes)}</svg>"


def _line(x1: float, y1: float, x2: float, y2: float, colour: str, width: int = 1) -> str:
    return f'<line x1="{x1}" y1="{y1}" x2="{x2}" y2="{y2}" stroke="{colour}" stroke-width="{width}"/>'


def _dot(x: float, y: float, radius: int, opacity: float = 1) -> str:
    return f'<circle cx="{x:.1f}" cy="{y:.1f}" r="{radius}" fill="{_BLUE}" opacity="{opacity}"/>'


def _text(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.1f}" y="{y}" text-anchor="{anchor}">{escape(text)}</text>'
