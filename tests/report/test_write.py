"""Reports on real runs."""

import csv
import html
import json
from dataclasses import replace

import cloudpickle
import numpy as np
import pytest
from tiny_learners import TINY_IQL, TINY_SAC, tiny
from toys import slide, toward_zero

import offbeat
from offbeat import Collect, Offline, Online, Repeat, Select
from offbeat.cli import main
from offbeat.folder import write_json
from offbeat.study.engine import manifest
from offbeat.study.jobs import build_graph
from offbeat.study.results import MANIFEST, Results
from offbeat.study.spec import load_study
from offbeat.study.work import work

ONLINE = Online(TINY_SAC, steps=100, warmup=40)
LEARN = [Offline(TINY_IQL, updates=50, snapshots=1), Select(steps=80, defend=True)]
ROUNDS = [ONLINE, *LEARN, Repeat(2, [Collect(steps=30), *LEARN])]
TUNED = {**tiny("iql-buffer-ft"), "online.warmup": 40, "online.steps": 100, "select.steps": 80}
STUDY = {
    "title": "<b>Toys</b>",
    "tasks": [slide],
    "seeds": 2,
    "budget": 400,
    "episodes": 3,
    "monitor": 100,
    "monitor_episodes": 1,
    "method": [
        {"recipe": "sac", "settings": {**tiny("sac"), "online.warmup": 40}, "paper": {"slide": [100, 3]}},
        {"recipe": "iql-buffer-ft", "settings": {**TUNED, "offline.updates": 200}},
        {"recipe": ROUNDS, "label": "rounds"},
    ],
}


def rows(folder, name):
    with (folder / "report" / f"{name}.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def lay_out(folder, failure=None):
    study = load_study(STUDY)
    graph = build_graph(study, folder)
    failed = {graph.cells[0].job: failure}
    write_json(folder / f"study{MANIFEST}", manifest(study, graph, folder, failed))
    return graph


def test_a_study(tmp_path, capsys):
    for job in lay_out(tmp_path).pending:
        assert work(cloudpickle.dumps(replace(job, after=[]))) is None
    with pytest.raises(SystemExit) as stop:
        main(["report", str(tmp_path), "--json"])
    page = tmp_path / "report" / "report.html"
    assert (stop.value.code, json.loads(capsys.readouterr().out)["page"]) == (0, str(page))
    assert "&lt;b&gt;Toys" in page.read_text(encoding="utf-8")
    one_run = offbeat.write_report(Results(tmp_path).outcomes[0].folder)
    assert "<title>slide: sac<" in one_run.read_text(encoding="utf-8")

    files = {path.name for path in page.parent.iterdir()}
    figures = "learning-curves budget datasets aggregates profiles improvement round-returns round-steps"
    tables = "raw-scores change-raw comparisons fine-tuning paper budget datasets rounds info"
    assert {f"{name}.pdf" for name in figures.split()} <= files
    assert {f"{name}.{kind}" for name in tables.split() for kind in ("csv", "md", "tex")} <= files

    scores = {row["method"]: float(row["slide"]) for row in rows(tmp_path, "raw-scores")}
    outcomes = [run for run in Results(tmp_path).outcomes if run.method == "rounds"]
    assert scores["rounds"] == pytest.approx(np.mean([run.score for run in outcomes]))
    rounds = rows(tmp_path, "rounds")
    assert [float(row["of which collecting"]) for row in rounds] == [0, 30, 30]
    assert float(rounds[-1]["return"]) == pytest.approx(scores["rounds"])
    spent = np.mean([sum(offbeat.Run(run.folder).spent.values()) for run in outcomes])
    assert (
        sum(float(row["steps"]) for row in rounds)
        == spent
        == 400 - int(rows(tmp_path, "budget")[2]["unspent"])
    )
    assert {row["number"] for row in rows(tmp_path, "info")} == {"near"}


def test_a_study_with_nothing_finished_names_its_failures(tmp_path):
    lay_out(tmp_path, "the <rig> is gone")
    page = offbeat.write_report(tmp_path).read_text(encoding="utf-8")
    assert "0 of 6 are finished" in page
    assert "the &lt;rig&gt; is gone" in page


def test_a_run_with_rounds_a_baseline_and_a_guard(out):
    changed = []

    def guard(observation, action):
        changed.append(abs(action[0]) > 0.5)
        return np.clip(action, -0.5, 0.5)

    rig = slide()
    run = offbeat.train(rig, 400, ROUNDS, out=out, baseline=toward_zero, guard=guard)
    calls, page = rig.unwrapped.calls, html.unescape(offbeat.write_report(run).read_text(encoding="utf-8"))
    assert rig.unwrapped.calls == calls
    assert "keep the baseline" in page
    assert f"changed {sum(changed)} actions" in page
    assert str(out) not in page
    assert sum(int(row["actions that the guard changed"]) for row in rows(out, "stages")) == sum(changed)
    assert sum(int(row["steps"]) for row in rows(out, "rounds")) == calls

    online = [episode.rewards for episode in run.dataset.episodes if episode.notes["stage"] == 0]
    near = np.mean([np.sum(rewards > -0.5) for rewards in online])
    assert float(rows(out, "info")[0]["sum over an episode"]) == pytest.approx(near)


def test_a_stopped_run_and_files_that_are_not_ours(out, tmp_path):
    offbeat.train(slide, 100, [ONLINE], out=out, on_event=lambda event: event.spent < 30)
    assert "run the same command again" in offbeat.write_report(out).read_text(encoding="utf-8")
    (out / "report" / "notes.txt").write_text("mine")
    offbeat.write_report(out)
    assert (out / "report" / "notes.txt").read_text() == "mine"

    (tmp_path / "budget.csv").write_text("mine")
    with pytest.raises(offbeat.InputError, match="not from an earlier report"):
        offbeat.write_report(out, tmp_path)
    assert (tmp_path / "budget.csv").read_text() == "mine"
    with pytest.raises(offbeat.InputError, match="single run"):
        offbeat.write_report(out, scores="others.csv")
    with pytest.raises(offbeat.InputError, match="neither a study nor a run"):
        offbeat.write_report(tmp_path)
