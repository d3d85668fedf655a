import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

from offbeat import InputError
from offbeat.data.dataset import Dataset
from offbeat.data.journal import Journal
from offbeat.spaces import Spaces

SPACES = Spaces(Box(0, 9), Discrete(2))
ZERO = [np.zeros(1)]


def add_episode(journal, steps, **notes):
    row = journal.start(ZERO, purpose="test", **notes)
    for _ in range(steps):
        row = journal.call(row, 0)
        journal.finish(row, ZERO, 1, 1)


def test_a_torn_note_and_a_note_without_rows_spoil_nothing(tmp_path):
    journal = Journal(tmp_path, SPACES)
    add_episode(journal, 600, name="first")
    journal.note(1, purpose="test", stale=True)
    with (tmp_path / "episodes.jsonl").open("ab") as file:
        file.write(b'\n{"episode": 1, "inf')
    add_episode(Journal(tmp_path, SPACES), 2, name="second")
    data = Dataset(Journal(tmp_path))
    assert data.returns.tolist() == [600, 2]
    assert data.notes == [{"purpose": "test", "name": "first"}, {"purpose": "test", "name": "second"}]


@pytest.mark.parametrize("name", ["reward.bin", "flags.bin", "episodes.jsonl", "dataset.json"])
def test_a_cut_file_is_reported(tmp_path, name):
    add_episode(Journal(tmp_path, SPACES), 50)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:16])
    with pytest.raises(InputError, match="damaged"):
        Journal(tmp_path)


def test_a_newer_format_is_refused(tmp_path):
    Journal(tmp_path, SPACES)
    (tmp_path / "dataset.json").write_text('{"format": 999}')
    with pytest.raises(InputError, match="newer offbeat"):
        Journal(tmp_path)
