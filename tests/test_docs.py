"""Runs the guides. A block with a file name after its language is saved, and other Python blocks are run."""

import re
from pathlib import Path

import pytest

import offbeat

DOCS = Path(__file__).parents[1] / "docs"


def blocks(page):
    return re.findall(r"^```(\w+) ?(\S*)\n(.*?)^```", (DOCS / page).read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", ["own-learner.md", "rigs.md", "tutorial.md"])
def test_the_guide_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    program = ""
    for language, name, text in blocks(page):
        if name:
            Path(name).write_text(text)
        elif language == "python":
            program += text
    assert "assert" in program
    exec(compile(program, page, "exec"), {})


def test_the_example_learner_is_under_60_lines():
    assert len(blocks("own-learner.md")[0][2].splitlines()) < 60


def test_links_lead_somewhere():
    for page in [DOCS.parent / "README.md", *DOCS.rglob("*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def test_the_documented_service_log_joins_a_plants_own_columns(tmp_path):
    (tmp_path / "own.csv").write_text("episode,x,c,push,profit\n0,1,7,-0.5,2\n0,0.5,7,0.5,1")
    reading = offbeat.load_dataset(tmp_path / "own.csv", action="push", reward="profit").reading
    _, name, text = blocks("deploy.md")[-1]
    (tmp_path / name).write_text(text)
    (episode,) = offbeat.load_dataset(tmp_path / name, reading=reading).episodes
    assert episode.observations[:, 0] == pytest.approx([0.5, 0.3, 0.15]) and episode.complete
