"""Indexing works without what only Linux has, and shows its progress with or without a terminal."""

import fcntl
import os
import sys

import pytest

from streamspk.archive.indexing import watch
from streamspk.archive.indexing.outcome import Outcome
from streamspk.archive.indexing.pool import usable_cores
from streamspk.archive.indexing.work import Advance, Task
from streamspk.cli.progress import IndexProgress
from streamspk.store.index.rows import File


def test_without_affinity_all_cores_are_used(monkeypatch):
    monkeypatch.delattr(os, "sched_getaffinity", raising=False)
    monkeypatch.setattr(os, "cpu_count", lambda: 7)
    assert usable_cores() == 7


@pytest.mark.parametrize("missing", ["F_SETLEASE", "F_SETSIG", "/proc/mounts"])
def test_where_writers_cannot_be_seen_a_file_only_has_to_stand_still(
    missing, tmp_path, monkeypatch
):
    if missing == "/proc/mounts":
        monkeypatch.setattr(watch, "_MOUNTS", tmp_path / "absent")
    else:
        monkeypatch.delattr(fcntl, missing, raising=False)
    with (tmp_path / "a.wav").open("wb", buffering=0) as writer:
        writer.write(b"RIFF")
        found = next(watch.arrivals([tmp_path], 0, leave_out=tmp_path / "state"))
    assert [file.relative for file in found.files] == ["a.wav"]


@pytest.mark.parametrize("on_terminal", [False, True])
def test_progress_shows_the_share_and_leaves_paths_as_they_are(on_terminal, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: on_terminal)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "100")
    monkeypatch.setattr("streamspk.cli.progress._DRAW_EVERY_S", 0)
    monkeypatch.setattr("streamspk.cli.progress._LOG_EVERY_S", 0)
    file = File(f"/[red]{'x' * 200}.wav", "x.wav", 100, 0)
    with IndexProgress() as progress:
        progress([Task(file, "auto", False)])
        progress(Advance(file, 10, 0.5))
        progress(Outcome(file, "failed", "broken"))
    said = capsys.readouterr()
    assert "50%  0/1 files" in said.err
    assert f"failed: {file.path}: broken\n" in said.err
    assert ("\x1b" in said.err) == on_terminal
    assert said.out == ""
