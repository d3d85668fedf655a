"""`write_report`."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from offbeat.errors import InputError
from offbeat.folder import read_json, write_bytes, write_json, writing
from offbeat.report.board import Board
from offbeat.report.figure import Figure
from offbeat.report.page import Section, write_page
from offbeat.report.sections import run_sections, study_sections
from offbeat.report.table import Table
from offbeat.rounds import folder as rounds
from offbeat.run import HEADER, Run
from offbeat.study.results import Results, place_in_study
from offbeat.study.scores import Score, as_csv

PAGE = "report.html"
_LISTING = ".files.json"
"""Names the files that reports wrote, which alone a later one may replace or remove."""


def write_report(
    source: str | Path | Run | Results,
    out: str | Path | None = None,
    *,
    study: str | None = None,
    scores: str | Path | Sequence[str | Path] = (),
) -> Path:
    """Write one self-contained page, each table as CSV, Markdown and LaTeX, and each figure as PDF.

    Takes no step in any environment, and works on what is unfinished too. Returns the page's path.

    Args:
        source: A study or a run, or its folder.
        out: The folder to write to; by default `report` inside the source's.
        study: Which of the studies that share the folder; by default the one that last ran.
        scores: CSV files of other methods' returns, with the columns task, method, seed and score.
    """
    folder = source.folder if isinstance(source, Run | Results) else Path(source)
    others = [scores] if isinstance(scores, str | Path) else scores
    if (folder / rounds.HEADER).is_file():
        raise InputError(
            f"improve writes its own reports: each round has one under {folder / rounds.ROUNDS}."
        )
    if (folder / HEADER).is_file():
        if study is not None or others:
            raise InputError(f"{folder} is a single run: leave out study and scores, which are for studies.")
        run = Run(folder)
        (title, about), sections, files = _run_heading(run), run_sections(run), {}
    else:
        results = Results(folder, study or (source.name if isinstance(source, Results) else None))
        board = Board(results.manifest, results.scores())
        for path in others:
            board.add_file(path)
        title, about, sections = (
            board.outline["title"],
            board.outline["about"],
            study_sections(results, board),
        )
        files = {"scores.csv": as_csv([Score._fields, *board.scores]).encode()}

    target = folder / "report" if out is None else Path(out)
    files |= dict(_files(sections))
    _make_room(target, [PAGE, *files])
    for name, content in files.items():
        write_bytes(target / name, content)
    write_page(target / PAGE, title, about, sections)
    return target / PAGE


def _run_heading(run: Run) -> tuple[str, str]:
    request = run.header["request"]
    env = request["env"] and (Path(request["env"]).name if ".py:" in request["env"] else request["env"])
    own = env or run.folder.resolve().name, request["recipe"] or "a recipe of your own"
    title = ": ".join(place_in_study(run.folder) or own)
    return title, f"One run, with seed {request['seed']} and a budget of {request['budget']:,} steps."


def _files(sections: Sequence[Section]) -> Iterator[tuple[str, bytes]]:
    for block in (block for section in sections for block in section.shown):
        if isinstance(block, Table):
            for suffix, text in (("csv", block.csv()), ("md", block.markdown()), ("tex", block.latex())):
                yield f"{block.name}.{suffix}", text.encode()
        elif isinstance(block, Figure):
            yield f"{block.name}.pdf", block.pdf()


def _make_room(folder: Path, names: Sequence[str]) -> None:
    """Remove the last report's files, so that none goes stale, and refuse to overwrite anything else."""
    if folder.is_file():
        raise InputError(f"{folder} is a file: choose a folder for the report.")
    ours = read_json(folder / _LISTING)["files"] if (folder / _LISTING).exists() else []
    for name in names:
        if name not in ours and (folder / name).exists():
            raise InputError(
                f"{folder / name} is not from an earlier report: move it, or choose another folder."
            )
    with writing(folder):
        for path in list(folder.glob("*")):
            if path.name in ours:
                path.unlink()
    write_json(folder / _LISTING, {"files": names})
