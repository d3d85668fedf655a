"""Runs the guides, and holds the reference to the code.

In a guide, a block with a file name after its language is saved, and other Python blocks are run.
"""

import importlib
import inspect
import re
import shlex
import tomllib
from dataclasses import fields
from pathlib import Path

import pytest

import offbeat
from offbeat.cli import app
from offbeat.recipes.named import RECIPES
from offbeat.recipes.overrides import FIXED_KEYS, RunSettings
from offbeat.recipes.parts import ROLES, keys
from offbeat.study.spec import load_study, presets
from offbeat.verdict.judge import Judging

DOCS = Path(__file__).parents[1] / "docs"
PAGES = [DOCS.parent / "README.md", *DOCS.rglob("*.md")]
COMMANDS = [name for name in app if not name.startswith("-")]


def blocks(page):
    return re.findall(r"^```(\w*) ?(\S*)\n(.*?)^```", (DOCS / page).read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", ["own-learner.md", "research.md", "rigs.md", "switching.md", "tutorial.md"])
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
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            linked = page.parent / (target or page.name)
            assert linked.exists(), f"{page.name}: {target}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", linked.read_text().lower(), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
                assert anchor in anchors, f"{page.name}: {target}#{anchor}"


def test_the_documented_service_log_joins_a_plants_own_columns(tmp_path):
    (tmp_path / "own.csv").write_text("episode,x,c,push,profit\n0,1,7,-0.5,2\n0,0.5,7,0.5,1")
    reading = offbeat.load_dataset(tmp_path / "own.csv", action="push", reward="profit").reading
    _, name, text = blocks("deploy.md")[-1]
    (tmp_path / name).write_text(text)
    (episode,) = offbeat.load_dataset(tmp_path / name, reading=reading).episodes
    assert episode.observations[:, 0] == pytest.approx([0.5, 0.3, 0.15]) and episode.complete


def test_the_documented_study_shares_one_sac_among_four_methods(tmp_path):
    _, name, text = blocks("research.md")[1]
    (tmp_path / name).write_text(text)
    study = load_study(tmp_path / name)
    assert len(study.methods) == 4
    for method in study.methods:
        assert offbeat.plan("Pendulum-v1", "12k", method.recipe, method.settings).rows()[0]["steps"] == 10_000


def test_every_command_in_the_manual_parses():
    for page in PAGES:
        for language, _, text in blocks(page):
            for line in text.replace("\\\n", " ").splitlines() if language in ("sh", "") else ():
                if line.startswith("offbeat "):
                    app.parse_args(shlex.split(line, comments=True)[1:], exit_on_error=False)


def section(heading, page="reference.md"):
    """The text under a heading, up to the next one."""
    return re.search(
        rf"^#+ {heading}\n(.*?)(?=^#+ |\Z)", (DOCS / page).read_text(), re.DOTALL | re.MULTILINE
    )[1]


def listed(text, column=0):
    """The first word of each piece of code in one column of the tables."""
    cells = [line.split("|")[1:][column] for line in text.splitlines() if line.startswith("|")]
    return {word for cell in cells for word in re.findall(r"`([^` ]+)[^`]*`", cell)}


def test_the_reference_lists_every_command():
    commands = (DOCS / "reference.md").read_text().split("\n## Commands")[1].split("\n## ")[0]
    assert set(re.findall(r"^### (.*)", commands, re.MULTILINE)) == set(COMMANDS)


@pytest.mark.parametrize("command", COMMANDS)
def test_the_reference_lists_every_option(command):
    text = section(command)
    documented = listed(text) | (listed(section("Log options")) if "#log-options" in text else set())
    names = {argument.name for argument in app[command].assemble_argument_collection()}
    assert documented == {name for name in names if name.startswith("--")} - {"--json"}


def test_the_reference_has_every_public_name_and_signature():
    def plain(function):
        parameters = inspect.signature(function).parameters.values()
        bare = inspect.Signature([one.replace(annotation=one.empty) for one in parameters])
        return function.__name__ + str(bare).replace("'", '"')

    public = {name: getattr(offbeat, name) for name in offbeat.__all__}
    signatures = re.findall(r"^\w+\(.*?\)$", (DOCS / "reference.md").read_text(), re.DOTALL | re.MULTILINE)
    documented = {" ".join(signature.split()) for signature in signatures}
    assert documented == {plain(one) for one in public.values() if inspect.isfunction(one)}
    assert listed(section("Classes")) == {name for name, one in public.items() if not inspect.isfunction(one)}


def test_the_reference_has_every_setting():
    whole_run = {key for key in FIXED_KEYS if "." not in key} | {field.name for field in fields(RunSettings)}
    assert listed(section("Of a run")) == whole_run
    stages = section("Of a stage")
    real = {f"{name}.{field.name}" for name, stage in ROLES["stage"].items() for field in fields(stage)}
    assert listed(stages) == real - {"repeat.stages"}
    assert all(f"`{name}`" in stages for role in ("sampler", "explorer", "keep") for name in ROLES[role])
    assert set(re.findall(r"`(.*?)`", stages.split("Every recipe accepts")[1])) == set(FIXED_KEYS)
    verdict = {key.removeprefix("verdict.") for key in listed(section("Of a verdict"))}
    assert verdict == {field.name for field in fields(Judging)}


def test_the_settings_for_people_who_switch_exist():
    for heading, recipe in [
        ("From Stable-Baselines3", [offbeat.Online(offbeat.SAC())]),
        ("From d3rlpy", [offbeat.Offline(offbeat.IQL()), offbeat.Offline(offbeat.CQL())]),
    ]:
        known = {f"{type(stage).__name__.lower()}.{key}" for stage in recipe for key in keys(stage)}
        assert set(re.findall(r"`(o\w+line\.[\w.]+)`", section(heading, "switching.md"))) <= known


def test_every_extra_is_documented():
    project = tomllib.loads((DOCS.parent / "pyproject.toml").read_text())["project"]
    assert listed(section("Extras", "install.md")) == set(project["optional-dependencies"])


def test_the_papers_lead_to_code_and_presets_that_exist():
    text = (DOCS / "papers.md").read_text()
    for path, name in re.findall(r"`([\w/]+)\.py:?(\w*)`", text):
        assert hasattr(importlib.import_module("offbeat." + path.replace("/", ".")), name or "__name__")
    of_papers = {name for name, title in presets().items() if title.startswith("Paper")}
    assert listed(text, column=3) == of_papers | {name for name, recipe in RECIPES.items() if recipe.label}
