"""Names that users chose stay text in every format."""

import base64
import csv
import io
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from offbeat.report.figure import Figure, Panel, pens
from offbeat.report.page import Facts, Section, write_page
from offbeat.report.table import Number, Table, rounded_alike

NAMES = [
    '<script>alert(1)</script> "><img src=x>',
    "=SUM(A1)",
    r"$\frac{a$ \input{x} 100% a_b & #1 ~^",
    "_a_ | **b** [c](d) `e` &amp;",
    "{{ 7 * 7 }} 日本語",
]
TABLE = Table("names", NAMES[0], ["name", NAMES[3]], [[name, Number(-1.5, 0.25)] for name in NAMES], NAMES[2])


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)


def test_html_and_its_figures(tmp_path):
    panels = [Panel(name, lambda axes: axes.plot([0, 1]), rows=[name, "a\0b"]) for name in NAMES]
    figure = Figure("names", NAMES[0], panels, pens(NAMES), NAMES[0])
    blocks = [NAMES[0], Facts([(NAMES[0], NAMES[0])]), TABLE, figure]
    write_page(tmp_path / "page.html", NAMES[0], NAMES[0], [Section(NAMES[0], [block]) for block in blocks])
    page = Page((tmp_path / "page.html").read_text(encoding="utf-8"))
    assert set(NAMES) <= set(page.texts)
    assert "script" not in dict(page.tags)
    links = [value for _, found in page.tags for key, value in found.items() if key in ("src", "href")]
    assert all(link.startswith(("data:image/svg+xml;", "#")) for link in links)
    images = [base64.b64decode(link.partition(",")[2]) for link in links if link.startswith("data:")]
    for name, image in zip(NAMES, images, strict=True):
        assert name in ElementTree.fromstring(image).itertext()
    assert figure.pdf().startswith(b"%PDF")


def test_markdown():
    page = Page(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(TABLE.markdown()))
    assert set(NAMES) <= set(page.texts)
    assert {tag for tag, _ in page.tags} == {"p", "strong", "table", "thead", "tbody", "tr", "th", "td"}


def test_csv():
    header, *rows = csv.reader(io.StringIO(TABLE.csv()))
    assert header == ["name", NAMES[3], f"{NAMES[3]} se"]
    assert rows[1] == ["'=SUM(A1)", "-1.5", "0.25"]
    assert [row[0].removeprefix("'") for row in rows] == NAMES


def test_latex():
    latex = TABLE.latex()
    escaped = r"\$\textbackslash{}frac\{a\$ \textbackslash{}input\{x\} 100\% a\_b \& \#1"
    assert rf"{escaped} \textasciitilde{{}}\textasciicircum{{}} & $-$1.50 $\pm$ 0.25 \\" in latex
    assert all(len(re.findall(r"(?<!\\)&", line)) == 1 for line in latex.splitlines() if line.endswith("\\"))


@pytest.mark.parametrize(
    ("number", "parts"),
    [
        (Number(1234.56, 78.9), ("1,235", "± 79")),
        (Number(0.012345), ("0.0123", "")),
        (Number(-0.01, interval=(-12.34, 12.32)), ("0.0", "[-12.3, 12.3]")),
        (Number(900, interval=(476, 1308)), ("900", "[476, 1308]")),
    ],
)
def test_a_value_and_its_spread_are_rounded_alike(number, parts):
    assert number.parts == parts


def test_a_columns_decimals_hide_no_interval():
    cells = rounded_alike([Number(0.3, interval=(0.1, 0.5)), Number(95.2), Number(120), Number(300)])
    assert [cell.parts for cell in cells[:3]] == [("0.300", "[0.100, 0.500]"), ("95.2", ""), ("120.0", "")]
