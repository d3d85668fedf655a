"""A table of text and numbers, and its forms as CSV, Markdown and LaTeX. Text stays text in each."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median_low

from offbeat.study.scores import as_csv
from offbeat.summary import number

_LATEX = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    # Braces, because after \\ a bracket or a star would be read as its argument.
    **{character: f"{{{character}}}" for character in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "`": r"\textasciigrave{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
}


@dataclass(frozen=True)
class Number:
    """A value with its standard `error` or its 95% `interval`."""

    value: float
    error: float | None = None
    interval: tuple[float, float] | None = None
    strong: bool = False
    """Printed in bold."""
    rounded_as: float | None = None
    """A size to round by in place of its own, so that a column has one number of decimals."""

    @property
    def size(self) -> float:
        return max(map(abs, (self.value, self.error or 0, *(self.interval or ()))))

    @property
    def parts(self) -> tuple[str, str]:
        """The value and its spread, rounded alike: three digits of the largest, or all before the point."""
        size = self.rounded_as or self.size
        places = min(8, max(0, 2 - math.floor(math.log10(size)))) if 0 < size < math.inf else 0

        def text(value: float) -> str:
            return f"{value:z{'' if self.interval else ','}.{places}f}"

        if self.interval:
            return text(self.value), f"[{text(self.interval[0])}, {text(self.interval[1])}]"
        return text(self.value), "" if self.error is None else f"± {text(self.error)}"


Cell = str | int | float | Number | None


def rounded_alike(cells: Sequence[Cell]) -> list[Cell]:
    """Each number with the decimals of the one of middling size, unless they would hide its interval."""
    sizes = [cell.size for cell in cells if isinstance(cell, Number) and cell.size]
    size = median_low(sizes or [0.0])

    def rounded(cell: Number) -> Number:
        return cell if cell.interval and cell.size < size / 10 else replace(cell, rounded_as=size)

    return [rounded(cell) if isinstance(cell, Number) else cell for cell in cells]


@dataclass(frozen=True)
class Table:
    name: str
    """Of its files."""
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    note: str = ""

    @property
    def numeric(self) -> list[bool]:
        return [not any(isinstance(row[at], str) for row in self.rows) for at in range(len(self.header))]

    def csv(self) -> str:
        """Unrounded, with columns of their own for errors and intervals."""
        columns = []
        for at, name in enumerate(self.header):
            cells = [row[at] for row in self.rows]
            columns.append([name, *(cell.value if isinstance(cell, Number) else cell for cell in cells)])
            errors = [getattr(cell, "error", None) for cell in cells]
            lows, highs = (
                [(getattr(cell, "interval", None) or [None] * 2)[end] for cell in cells] for end in (0, 1)
            )
            for suffix, values in (("se", errors), ("low", lows), ("high", highs)):
                if any(value is not None for value in values):
                    columns.append([f"{name} {suffix}", *values])
        return as_csv(zip(*columns, strict=True))

    def markdown(self) -> str:
        def escaped(text: str) -> str:
            return re.sub(r"[\\`*_\[\]<>|&~$]|:(?=//)|(?<=www)\.", r"\\\g<0>", printable(text))

        def written(cell: Cell) -> str:
            if isinstance(cell, Number):
                value, spread = cell.parts
                return f"{f'**{value}**' if cell.strong else value} {spread}".rstrip()
            return escaped(cell_text(cell))

        rule = ["---:" if numeric else "---" for numeric in self.numeric]
        lines = [map(written, self.header), rule, *(map(written, row) for row in self.rows)]
        grid = "\n".join(f"| {' | '.join(line)} |" for line in lines)
        return f"**{escaped(self.title)}.** {escaped(self.note)}".rstrip() + f"\n\n{grid}\n"

    def latex(self) -> str:
        """A `table` environment, which needs the booktabs package."""

        def escaped(text: str) -> str:
            return "".join(_LATEX.get(character, character) for character in printable(text))

        def written(cell: Cell) -> str:
            if isinstance(cell, Number):
                value, spread = (escaped(part).replace("-", "$-$") for part in cell.parts)
                return " ".join(filter(None, [f"\\textbf{{{value}}}" if cell.strong else value, spread]))
            return escaped(cell_text(cell))

        header, *rows = (" & ".join(map(written, row)) + r" \\" for row in (self.header, *self.rows))
        alignment = "".join("r" if numeric else "l" for numeric in self.numeric)
        caption = escaped(f"{self.title}. {self.note}".rstrip())
        lines = [
            r"\begin{table}",
            r"\centering",
            f"\\caption{{{caption}}}",
            f"\\begin{{tabular}}{{{alignment}}}",
        ]
        lines += [r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", r"\end{table}"]
        return "\n".join(lines) + "\n"


def cell_text(cell: Cell) -> str:
    if isinstance(cell, Number):
        return " ".join(cell.parts).rstrip()
    if isinstance(cell, float):
        return number(cell)
    return f"{cell:,}" if isinstance(cell, int) else cell or ""


def printable(text: str) -> str:
    """On one line, and without the control characters that XML and TeX refuse."""
    return "".join(character if character.isprintable() else " " for character in text)
