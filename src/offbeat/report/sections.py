"""What the page of a study shows, and that of a single run."""

from collections import defaultdict
from typing import Any

from offbeat.report import aggregate, details, findings
from offbeat.report.board import Board
from offbeat.report.curves import Records, run_curve, study_curves
from offbeat.report.figure import pens
from offbeat.report.page import Block, Facts, Section
from offbeat.report.statistics import mean_and_error
from offbeat.report.table import Cell, Table
from offbeat.run import Run
from offbeat.study.record import describe_run
from offbeat.study.results import Results
from offbeat.summary import counted, summary_lines


def study_sections(results: Results, board: Board) -> list[Section]:
    records, looks = _records(results), pens([*board.method_facts, *board.imported])
    verdicts, aggregates = findings.verdicts(board), aggregate.aggregate_scores(board)
    overall: list[Block] = [
        aggregate.aggregate_figure(aggregates, looks),
        aggregates,
        aggregate.profile_figure(board, looks),
    ]
    budgets = {label: method["budget"] for label, method in board.method_facts.items()}
    scores = [findings.normalised_scores(board), findings.raw_scores(board)] if board.tasks else []
    counts = {len(board.rows(run.task, run.method)) for run in results.outcomes}
    if counts != {len({run.seed for run in results.outcomes})} or board.imported:
        scores.append(findings.seeds(board))
    return [
        Section("Summary", [_overview(results, board), _failures(results), verdicts]),
        Section("Scores", scores),
        Section("Learning curves", [study_curves(records, looks)]),
        Section("Changes", [*findings.changes(board), aggregate.improvement_figure(verdicts, looks)]),
        Section("All tasks together", overall),
        Section("Fine-tuning", [findings.finetuning(board)]),
        Section("Rounds", details.study_rounds(records, looks)),
        Section("Beside the paper", [findings.beside_the_paper(board)]),
        Section("Budget", details.budget(records, budgets)),
        Section("Offline data", details.study_datasets(records, board, looks)),
        Section("Info", [details.study_info(records)]),
    ]


def _records(results: Results) -> Records:
    records: dict[str, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for run in results.outcomes:
        if run.record:
            records[run.task][run.method].append(run.record)
    return {task: dict(methods) for task, methods in records.items()}


def _overview(results: Results, board: Board) -> Facts:
    finished, total = sum(run.record is not None for run in results.outcomes), len(results.outcomes)
    size = f"{counted(len(board.method_facts), 'method')} on {counted(len(board.task_facts), 'task')}"
    size += f", with {counted(len({run.seed for run in results.outcomes}), 'seed')}"
    episodes = " or ".join(map(str, sorted({task["episodes"] for task in board.task_facts.values()})))
    lines = [
        ("Runs", f"{finished:,} of {total:,} are finished: {size}."),
        (
            "Scores",
            f"A run scores the mean return of {episodes} fresh, uncharged episodes of its final policy.",
        ),
    ]
    if finished < total:
        lines.insert(1, ("Unfinished", "Everything here rests on the finished runs alone."))
    if board.imported:
        lines.append(("Imported", f"{', '.join(board.imported)}: scores from a file, taken as given."))
    notices = (notice for run in results.outcomes if run.record for notice in run.record["notices"])
    return Facts([*lines, *(("Note", note) for note in dict.fromkeys([*board.notes, *notices]))])


def _failures(results: Results) -> Table:
    rows: list[list[Cell]] = [[run.task, run.method, run.seed, run.failure] for run in results.failures]
    note = "They are in no score, which may flatter a method that fails on its hard seeds."
    return Table("failures", "Failed runs", ["task", "method", "seed", "cause"], rows, note)


def run_sections(run: Run) -> list[Section]:
    record, request = describe_run(run), run.header["request"]
    # A page is passed around, so it names no path on this machine.
    summary = Facts(list(summary_lines(run.to_json() | {"policy": None})))
    unscored = "A report takes no step, so it holds no final score: offbeat evaluate gives one."
    name = request["recipe"] or "this run"
    return [
        Section("Summary", [summary, unscored]),
        Section("Learning curve", [run_curve(record)]),
        Section("Stages", [_stages(record["stages"], request["guard"]), _candidates(run)]),
        Section("Rounds", details.run_rounds(record)),
        Section("Budget", details.budget({"": {name: [record]}}, {name: request["budget"]})),
        Section("Offline data", details.run_datasets(record)),
        Section("Info", [details.run_info(record)]),
    ]


def _stages(stages: list[dict[str, Any]], guarded: bool) -> Table:
    columns = {"steps": "steps", "episodes": "episodes"}
    columns |= {"interventions": "actions that the guard changed"} if guarded else {}
    rows = [
        [
            f"{stage['name']} ({at})",
            *(stage[key] for key in columns),
            (stage.get("best") or {}).get("description"),
        ]
        for at, stage in enumerate(stages, 1)
    ]
    return Table("stages", "What each stage did", ["stage", *columns.values(), "policy at its end"], rows)


def _candidates(run: Run) -> Table:
    rows: list[list[Cell]] = []
    for at, stage in enumerate(run.result.get("stages", ()), 1):
        validation = stage.get("validation", {"entrants": ()})
        for entrant in validation["entrants"]:
            what = f"reward in {validation['window']:,} steps" if validation["window"] else "return"
            won = "won" if entrant["name"] == stage["best"]["name"] else ""
            scores, origin = entrant["scores"], entrant["name"].partition("-")[0]
            name = entrant["description"] + (f" of stage {int(origin) + 1}" if origin.isdigit() else "")
            rows.append(
                [
                    f"{stage['stage']} ({at})",
                    name,
                    len(scores),
                    mean_and_error(scores),
                    what,
                    won,
                ]
            )
    note = "A winner's mean is biased upward by the choice."
    return Table(
        "candidates", "Selection", ["stage", "candidate", "episodes", "mean", "of", "result"], rows, note
    )
