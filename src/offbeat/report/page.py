"""One HTML page that needs no other file and runs no script. All text is escaped here."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from offbeat.errors import require
from offbeat.folder import write_bytes
from offbeat.report.figure import Figure
from offbeat.report.table import Number, Table, cell_text


@dataclass(frozen=True)
class Facts:
    """Labelled lines, as in a summary."""

    lines: Sequence[tuple[str, str]]


Block = str | Facts | Table | Figure
"""Text is a paragraph."""


@dataclass(frozen=True)
class Section:
    """Tables without rows and figures without panels are left out, and so is a section with nothing else."""

    title: str
    blocks: Sequence[Block]

    @property
    def shown(self) -> list[Block]:
        return [block for block in self.blocks if _content(block)]


def _content(block: Block) -> Sequence[object]:
    match block:
        case Table(rows=content) | Figure(panels=content) | Facts(lines=content):
            return content
    return block


def write_page(path: Path, title: str, about: str, sections: Sequence[Section]) -> None:
    jinja2 = require("jinja2", "study", "A report")
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("offbeat.report", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"text": cell_text, "base64": lambda data: base64.b64encode(data).decode()}
    kinds = {"table": Table, "figure": Figure, "facts": Facts, "estimate": Number}
    templates.tests |= {
        name: lambda value, kind=kind: isinstance(value, kind) for name, kind in kinds.items()
    }
    shown = [section for section in sections if section.shown]
    page = templates.get_template("page.html").render(title=title, about=about, sections=shown)
    write_bytes(path, page.encode(errors="replace"))
