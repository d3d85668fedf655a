"""Tables from per-seed scores, against numbers worked out by hand."""

import pytest

from offbeat import InputError
from offbeat.report import findings
from offbeat.report.aggregate import aggregate_scores
from offbeat.report.board import Board
from offbeat.report.curves import mean_curve, monitored_curve, study_curves
from offbeat.report.figure import pens
from offbeat.study.outline import outline
from offbeat.study.scores import Score
from offbeat.study.spec import load_study

T_2 = 4.302653
"""Student's 97.5th percentile with two degrees of freedom."""
STUDY = {
    "tasks": ["dense", {"env": "delayed", "reference": "dense"}, "hopeless"],
    "budget": 100,
    "method": [
        {"recipe": "sac", "paper": {"dense": [100, 5]}},
        {"recipe": "iql-buffer-ft", "label": "tuned", "paper": {"dense": [125, 7]}},
    ],
}
RETURNS = {
    "dense": {"random": [10], "sac": [110, 210, 310], "tuned": [160, 270, 380]},
    "delayed": {"random": [10], "sac": [50, 60, 70], "tuned": [20, 30, 40]},
    "hopeless": {"random": [0], "sac": [0, 0, 0], "tuned": [0, 3, 0]},
}


@pytest.fixture
def board():
    scores = [
        Score(task, method, seed, score, 100, score + 20 + seed if method == "tuned" else None)
        for task, methods in RETURNS.items()
        for method, returns in methods.items()
        for seed, score in enumerate(returns)
    ]
    return Board(outline(load_study(STUDY)), scores)


def cell(table, column, *labels):
    [row] = [row for row in table.rows if tuple(row[: len(labels)]) == labels]
    return row[table.header.index(column)]


def test_scores_are_normalised_by_the_reference_task(board):
    table = findings.normalised_scores(board)
    assert cell(table, "dense", "sac").value == pytest.approx(100)
    assert cell(table, "delayed", "sac").value == pytest.approx(25)
    best = cell(table, "dense", "tuned")
    assert (best.value, best.error, best.strong) == (pytest.approx(130), pytest.approx(55 / 3**0.5), True)


def test_a_task_without_a_scale_is_named_and_keeps_its_raw_scores(board):
    table = findings.normalised_scores(board)
    assert "hopeless" not in table.header
    assert "hopeless" in table.note
    assert cell(findings.raw_scores(board), "hopeless", "tuned").value == 1
    assert cell(aggregate_scores(board), "mean", "tuned").value == pytest.approx((130 + 10) / 2)


def test_a_tasks_scores_have_one_number_of_decimals(board):
    table = findings.raw_scores(board)
    assert [cell(table, "dense", name).parts[0] for name in ("sac", "tuned", "random")] == [
        "210",
        "270",
        "10",
    ]
    assert [cell(table, "hopeless", name).parts[0] for name in ("sac", "tuned")] == ["0.00", "1.00"]


def test_changes_pair_the_seeds(board):
    raw, points, percent = findings.changes(board)
    half = T_2 * 10 / 3**0.5
    assert cell(raw, "dense", "tuned against sac").interval == pytest.approx((60 - half, 60 + half))
    assert cell(points, "mean", "tuned against sac").value == pytest.approx((30 - 15) / 2)
    assert cell(percent, "delayed", "tuned against sac", "ours").value == pytest.approx(-60)
    assert cell(percent, "dense", "tuned against sac", "paper").value == pytest.approx(25)
    [[_, _, chance, better, worse, undecided]] = findings.verdicts(board).rows
    assert (better, worse, undecided) == ("dense", "delayed", 1)
    assert chance.value == pytest.approx((6 / 9 + 0 + 6 / 9) / 3)


def test_before_and_after_finetuning(board):
    table = findings.finetuning(board)
    values = [cell(table, "dense", "tuned", layer).value for layer in ("before", "after", "change")]
    assert values == pytest.approx([291, 270, -21])
    assert {row[0] for row in table.rows} == {"tuned"}


def test_the_papers_values_lie_beside_ours(board):
    table = findings.beside_the_paper(board)
    assert cell(table, "dense", "tuned", "ours").value == pytest.approx(130)
    assert cell(table, "dense", "tuned", "paper").parts == ("125", "± 7")


def test_imported_scores_are_compared_unpaired_and_replace_none_of_ours(board, tmp_path):
    rows = "".join(f"{seed},sac,dense,{score}\n" for seed, score in enumerate([100, 200, 300]))
    (tmp_path / "theirs.csv").write_text(f"Seed,Method,Task,Score\n{rows}0,sac,mars,1\n")
    board.add_file(tmp_path / "theirs.csv")
    assert cell(findings.raw_scores(board), "dense", "sac").value == 210
    change = cell(findings.changes(board)[0], "dense", "sac against sac (theirs)")
    assert (change.value, change.strong) == (10, False)
    assert "mars" in board.notes[0]
    assert "sac (theirs)" in aggregate_scores(board).note  # left out, as it lacks a task

    (tmp_path / "typo.csv").write_text("task,method,seed,score\ndens,ppo,0,1\n")
    with pytest.raises(InputError, match="did you mean 'dense'"):
        board.add_file(tmp_path / "typo.csv")


def test_a_selection_that_changes_only_some_seeds_policies_is_on_the_mean_curve():
    def record(steps, *more):
        stages = [{"name": "online", "steps": 100}, {"name": "select", "steps": steps}]
        return {"stages": stages, "curve": [[50, 1, 0], [100, 2, 0], *more]}

    stages, steps, mean, error = mean_curve([*map(monitored_curve, (record(10), record(20, [120, 6, 1])))])
    assert (list(stages), list(steps), list(mean)) == ([0, 0, 1], [50, 100, 115], [1, 2, 4])
    assert error == pytest.approx([0, 0, 2])


@pytest.mark.parametrize("steps", [0, 10])
def test_a_selection_is_marked_only_if_it_took_place(steps):
    record = {"stages": [{"name": "online", "steps": 100}, {"name": "select", "steps": steps}], "curve": []}
    figure = study_curves({"task": {"sac": [record]}}, pens(["sac"]))
    assert ("after selection" in figure.legend) == bool(steps)
