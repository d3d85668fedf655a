"""A figure of one or more panels: an SVG for each, so that a page can reflow them, and one PDF for all."""

import contextlib
import io
import math
import textwrap
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from offbeat.errors import require
from offbeat.report.table import printable

# Told apart with the common kinds of colour blindness (Okabe and Ito, and Tol's muted scheme).
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#332288", "#882255", "#555555")
_DASHES = ("solid", "dashed", "dotted")
MARKERS = {"●": "o", "▲": "^", "■": "s", "◆": "D", "▼": "v"}
"""As a page shows them, and as Matplotlib calls them."""
_WIDTH, _LEFT, _RIGHT, _BOTTOM, _TOP, _LINE = 3.7, 0.76, 0.22, 0.46, 0.36, 0.19  # inches
_WIDE = 6.8
"""Of a figure's only panel, where there is room."""
_MOST_COLUMNS = 4
_LETTER = 0.068  # inches, on average
_NAME_LETTERS = 6.5
"""On one line of a row's name, for each inch of the panel."""
_STYLE = {
    "text.parse_math": False,
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#888888",
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-3, 5),
    "grid.color": "#ececec",
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "lines.linewidth": 1.4,
    "svg.fonttype": "none",
    "svg.hashsalt": "offbeat",
    "pdf.fonttype": 42,  # many publishers refuse Matplotlib's default, Type 3
}


class Pen(NamedTuple):
    colour: str
    dash: str = "solid"
    marker: str = ""
    """One of `MARKERS`, in place of a line."""

    @property
    def style(self) -> dict[str, Any]:
        """Keywords for Matplotlib's `plot`."""
        if self.marker:
            return {
                "color": self.colour,
                "linestyle": "none",
                "marker": MARKERS[self.marker],
                "markersize": 4.5,
            }
        return {"color": self.colour, "linestyle": self.dash}


def pens(names: Sequence[str]) -> dict[str, Pen]:
    """A look for each name: other colours first, and then other dashes."""
    count = len(_COLOURS)
    return {
        name: Pen(_COLOURS[at % count], _DASHES[at // count % len(_DASHES)]) for at, name in enumerate(names)
    }


@dataclass(frozen=True)
class Panel:
    title: str
    draw: Callable[[Any], object]
    """Takes Matplotlib's `Axes`."""
    x: str = ""
    y: str = ""
    rows: Sequence[str] = ()
    """Names in place of a y axis, from the top down, for what is drawn at y = 0, 1, ..."""


@dataclass(frozen=True)
class Figure:
    name: str
    """Of its file."""
    title: str
    panels: Sequence[Panel]
    legend: Mapping[str, Pen] = field(default_factory=dict)
    note: str = ""

    def svgs(self, wide: bool = False) -> list[bytes]:
        with _canvas() as new:
            figures = (_grid(new, [panel], 1, _WIDE if wide else _WIDTH) for panel in self.panels)
            return [_saved(figure, "svg", Date=None) for figure in figures]

    def pdf(self) -> bytes:
        count = len(self.panels)
        columns = math.ceil(count / math.ceil(count / _MOST_COLUMNS))
        each = _WIDTH if count > 1 else _WIDE
        with _canvas() as new:
            from matplotlib.lines import Line2D

            longest = max((len(name) for name in self.legend), default=0)
            across = max(1, int(columns * each / (0.7 + 0.075 * longest)))
            figure = _grid(new, self.panels, columns, each, math.ceil(len(self.legend) / across))
            if self.legend:
                lines = [Line2D([], [], **pen.style) for pen in self.legend.values()]
                legend = figure.legend(
                    lines, ["-"] * len(lines), loc="lower center", ncols=across, frameon=False
                )
                for text, name in zip(legend.get_texts(), self.legend, strict=True):
                    text.set_text(printable(name))  # as a label, one that begins with _ might be hidden
            return _saved(figure, "pdf", CreationDate=None)


def _grid(new: Any, panels: Sequence[Panel], columns: int, each: float, legend_lines: int = 0) -> Any:
    """Margins are worked out here, as Matplotlib's own layout would draw everything twice."""
    room = round(_NAME_LETTERS * each)
    names = [[textwrap.fill(_short(name, 3 * room), room) for name in panel.rows] for panel in panels]
    lines = [name.splitlines() for own in names for name in own]
    left = max([_LEFT, *(0.2 + _LETTER * len(line) for name in lines for line in name)])
    inner = (0.1 + 0.14 * max(map(len, lines))) * max(2, *map(len, names)) if lines else 1.2 + 0.22 * each
    high = _BOTTOM + inner + (_TOP if any(panel.title for panel in panels) else 0.18)
    width = columns * each
    height = math.ceil(len(panels) / columns) * high + _LINE * (legend_lines + bool(legend_lines))
    figure = new(figsize=(width, height))
    for at, (panel, rows) in enumerate(zip(panels, names, strict=True)):
        x, y = at % columns * each, height - (at // columns + 1) * high + _BOTTOM
        axes = figure.add_axes(
            ((x + left) / width, y / height, (each - left - _RIGHT) / width, inner / height)
        )
        axes.locator_params(nbins=round(1.3 * each))
        panel.draw(axes)
        axes.set(xlabel=printable(panel.x), ylabel=printable(panel.y))
        title = _short(panel.title, round(11 * each))
        figure.text((x + 0.08) / width, (y + inner + 0.16) / height, title, weight="bold")
        if rows:
            axes.set_yticks(range(len(rows)), rows)
            axes.set_ylim(len(rows) - 0.5, -0.5)
            axes.tick_params(axis="y", length=0)
            axes.locator_params(axis="x", nbins=round(1.5 * (each - left)))
    return figure


def steps_axis(axis: Any) -> None:
    """Ticks such as 50K and 1.5M."""

    def text(steps: float, _: object) -> str:
        return f"{steps / 1e6:g}M" if steps >= 1e6 else f"{steps / 1e3:g}K" if steps >= 1e3 else f"{steps:g}"

    axis.set_major_formatter(text)


def _short(text: str, most: int) -> str:
    """Keeps both ends, as the labels of a grid differ at their end."""
    return printable(text if len(text) <= most else f"{text[: most // 2 - 1]}…{text[-(most // 2) :]}")


@contextlib.contextmanager
def _canvas() -> Iterator[Any]:
    """Matplotlib's `Figure` class, under our style whatever the user's own."""
    style, figure = (require(f"matplotlib.{name}", "study", "A report") for name in ("style", "figure"))
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser has fonts of its own
        yield figure.Figure


def _saved(figure: Any, kind: str, **metadata: None) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format=kind, metadata=metadata)
    return file.getvalue()
