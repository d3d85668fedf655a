from typing import Annotated

from cyclopts import Parameter

import offbeat
from offbeat.cli import text


def report(
    folder: str,
    /,
    *,
    out: str | None = None,
    study: str | None = None,
    scores: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    as_json: text.Json = False,
) -> None:
    """Write one HTML page on a study or a run, with its tables as CSV, Markdown and LaTeX and figures as PDF.

    Args:
        folder: A study's or a run's, finished or not.
        out: The folder to write to; by default report inside that one.
        study: Which of the studies that share the folder; by default the one that last ran.
        scores: CSV files of other methods' returns, with the columns task, method, seed and score.
    """
    page = offbeat.write_report(folder, out, study=study, scores=scores or ())
    if as_json:
        text.show_json({"page": str(page), "folder": str(page.parent)})
    else:
        print(page)
