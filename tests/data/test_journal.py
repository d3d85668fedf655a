import errno
import os

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

from offbeat import InputError, RunError, load_dataset
from offbeat.data.dataset import Dataset
from offbeat.data.journal import Journal, drop_unsealed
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


def overwrite(path, at, content):
    with path.open("r+b") as file:
        file.seek(at)
        file.write(content)


@pytest.mark.parametrize(
    ("name", "at", "content"),
    [
        ("flags.bin", 9, b"\0"),
        ("flags.bin", 9, b"\4"),
        ("episode.bin", 36, b"\7"),
        ("episodes.jsonl", -1, b""),
    ],
)
def test_rows_that_a_power_cut_left_in_pieces_are_refused_and_can_be_dropped(tmp_path, name, at, content):
    journal = Journal(tmp_path, SPACES)
    add_episode(journal, 5)
    journal.flush()
    sealed = (tmp_path / name).stat().st_size
    add_episode(journal, 7)
    overwrite(tmp_path / name, at, content) if content else os.truncate(tmp_path / name, sealed)
    with pytest.raises(InputError, match=f"{name} is damaged"):
        Journal(tmp_path, SPACES)
    drop_unsealed(tmp_path)
    add_episode(Journal(tmp_path, SPACES), 2)
    assert Dataset(Journal(tmp_path)).lengths.tolist() == [5, 2]


def test_the_seal_follows_flushes_and_rewinds_over_pictures(tmp_path):
    journal = Journal(tmp_path, Spaces(Box(0, 255, (8, 8), np.uint8), Discrete(2)))
    for shade in range(1, 9):
        row = journal.start([np.full((8, 8), shade)], purpose="test")
        for _ in range(29):
            journal.finish(row := journal.call(row, 0), [np.full((8, 8), shade)], 1, 1)
        journal.flush()
    assert Journal(tmp_path).size == 240
    journal.rewind(150)
    assert Journal(tmp_path).size == 150
    with pytest.raises(InputError, match="150 of its 151 rows"):
        journal.rewind(151)
    overwrite(tmp_path / "observation-0.bin", 64 * 70, bytes(64 * 64))
    with pytest.raises(InputError, match=r"observation-0\.bin is damaged"):
        Journal(tmp_path)


def test_a_copy_that_was_interrupted_does_not_pass_for_a_dataset(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    add_episode(journal := Journal(tmp_path / "whole", SPACES), 5)
    with monkeypatch.context() as patch, pytest.raises(RunError, match="No space left"):
        patch.setattr(np.memmap, "flush", full)
        Dataset(journal).save(tmp_path / "copy")
    with pytest.raises(InputError, match=r"copy.dataset\.json"):
        load_dataset(tmp_path)


@pytest.mark.skipif(not hasattr(os, "SEEK_HOLE"), reason="no way to find holes")
def test_the_room_in_a_sparse_copy_is_claimed_again(tmp_path):
    add_episode(journal := Journal(tmp_path, SPACES), 5)
    del journal
    for path in tmp_path.glob("*.bin"):
        os.truncate(path, 2**20)
    Journal(tmp_path, SPACES).reserve(10_000)
    with (tmp_path / "reward.bin").open("rb") as file:
        assert os.lseek(file.fileno(), 0, os.SEEK_HOLE) > 80_000
