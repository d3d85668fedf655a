"""A small seeded share of benchmarks/faults.py."""

import errno
import importlib
import os
import sys
from pathlib import Path

import pytest
from fixtures.make import KINDS

import offbeat

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="kills process groups")


@pytest.fixture
def faults(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    return importlib.import_module("faults")


def failures(rows):
    assert rows
    return [row for row in rows if row["outcome"] != "ok"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_damaged_file_reads_as_before_or_is_named(faults, kind):
    assert not failures(list(faults.damage(kind, seed=0)))


def test_killed_and_doubled_processes_lose_no_step(faults):
    assert not failures(faults.kills(faults.Deploy, 0, count=4))
    assert not failures(faults.kills(faults.Brief, 0, count=2))
    assert not failures(faults.two_writers(faults.Deploy, 0))


def test_a_disk_that_fills_at_any_file_loses_no_step(faults, monkeypatch):
    room = 0

    def fsync(_):
        nonlocal room
        if (room := room - 1) < 0:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with faults.trial(faults.Brief) as case:
        for allowed in range(100):
            room = allowed
            try:
                case.work()
                break
            except offbeat.RunError as error:
                assert "No space left" in str(error)
                case.check(kills=0, ended=False)
        case.check(kills=0, ended=True)
        assert allowed > 3 and not list(faults.OUT.rglob("*.partial"))
