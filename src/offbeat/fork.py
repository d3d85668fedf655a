"""Laying one run's work into another's folder, so that `train` finds it done and goes on from there.

Both runs have one copy of the same environment, the same seed and no head start, and the one that takes the
work has not yet taken a step.
"""

import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from offbeat.data.journal import HEADER, Journal
from offbeat.data.steps import RESET, RETURNED
from offbeat.envs.monitor import read_curve
from offbeat.folder import append_line, read_arrays, writing
from offbeat.run import CURVE, DATA, SNAPSHOTS


def has_journal(folder: Path) -> bool:
    return (folder / DATA / HEADER).exists()


def take_stages(folder: Path, donor: Path, count: int) -> None:
    """Take the first `count` stages of a finished run."""
    journal = Journal(donor / DATA)
    _copy_rows(journal, folder, int(np.count_nonzero(_row_stages(journal) < count)))
    for stage in range(count):
        for path in (donor / SNAPSHOTS).glob(f"{stage}-*"):
            if "checkpoint" not in path.name:
                _link(path, folder / SNAPSHOTS / path.name)
    for point in read_curve(donor / CURVE):
        if point["stage"] < count:
            append_line(folder / CURVE, point)


def take_steps(folder: Path, donors: Sequence[Path], marks: Sequence[int]) -> None:
    """Take what `donors` have of a first `Online` stage that leaves snapshots at `marks`, ending at the last.

    Each donor is that stage alone, finished or not, of any length that ends between two blocks.
    """
    journal = max((Journal(donor / DATA) for donor in donors), key=lambda journal: len(_steps(journal)))
    steps = _steps(journal)
    rows = int(steps[marks[-1] - 1]) + 1 if len(steps) >= marks[-1] else _last_episode_start(journal)
    reached = int(np.count_nonzero(steps < rows))
    _copy_rows(journal, folder, rows)

    saved = {position: path for donor in donors for position, path in _saved(donor, 0) if position <= reached}
    places = {f"0-{mark}": saved[mark] for mark in marks if mark in saved}
    missing = [mark for mark in marks if mark not in saved]
    if missing and (earlier := [position for position in saved if position < missing[0]]):
        places["0-checkpoint-0"] = saved[max(earlier)]
    for name, path in places.items():
        for suffix in (".learner", ".policy"):
            _link(path.with_suffix(suffix), folder / SNAPSHOTS / f"{name}{suffix}")
    points = {point["position"]: point for donor in donors for point in read_curve(donor / CURVE)}
    for position in sorted(points):
        if position <= reached:
            append_line(folder / CURVE, points[position])


def retake_cut_episode(folder: Path, caps: Sequence[int]) -> None:
    """Forget the episode that a crash cut, so that the run ends as if it had never been stopped.

    `caps` has the most steps of each stage.
    """
    journal = Journal(folder / DATA, Journal(folder / DATA).spaces) if has_journal(folder) else None
    if journal is None or not journal.size:
        return
    stages, steps, rows = _row_stages(journal), _steps(journal), _last_episode_start(journal)
    stage = int(stages[-1])
    steps = steps[stages[steps] == stage]
    if len(steps) == caps[stage] or any(any(_saved(folder, later)) for later in range(stage + 1, len(caps))):
        return  # the stage had ended
    for position, path in list(_saved(folder, stage)):
        if position > np.count_nonzero(steps < rows):
            path.unlink()  # a snapshot without its policy counts as missing
    journal.rewind(rows)


def _steps(journal: Journal) -> np.ndarray:
    """The rows of the steps that came back."""
    return np.flatnonzero(journal.flags[: journal.size] & RETURNED)


def _row_stages(journal: Journal) -> np.ndarray:
    return np.array([note["stage"] for note in journal.notes], int)[journal.episode[: journal.size]]


def _last_episode_start(journal: Journal) -> int:
    """An episode is retaken even if it ended, as it may lack the note that follows its last step."""
    starts = np.flatnonzero(journal.flags[: journal.size] & RESET)
    return int(starts[-1]) if len(starts) else 0


def _copy_rows(source: Journal, folder: Path, rows: int) -> None:
    journal = Journal(folder / DATA, source.spaces)
    if not rows:
        return
    journal.reserve(rows)
    notes = source.notes[: source.episode[rows - 1] + 1]
    if rows < source.size and not source.flags[rows] & RESET:
        notes[-1] = {key: value for key, value in notes[-1].items() if key != "info"}  # noted at its end
    for episode, facts in enumerate(notes):
        journal.note(episode, **facts)
    for name, column in journal.columns.items():
        column[:rows] = source.columns[name][:rows]
    journal.flush()


def _saved(folder: Path, stage: int) -> Iterator[tuple[int, Path]]:
    """A stage's snapshots and checkpoints, with their positions."""
    for path in (folder / SNAPSHOTS).glob(f"{stage}-*.policy"):
        mark = path.stem.partition("-")[2]
        yield int(mark) if mark.isdigit() else read_arrays(path.with_suffix(".learner"))[0]["position"], path


def _link(source: Path, target: Path) -> None:
    """Snapshots are replaced and never written in place, so two runs can hold the same file."""
    with writing(target):
        target.parent.mkdir(exist_ok=True)
        try:
            target.hardlink_to(source)
        except OSError:  # some network file systems have no hard links
            shutil.copyfile(source, target)
