"""`index` on files with several tracks and channels, and on trees and workers that trouble it."""

import sqlite3
import subprocess
import time
from contextlib import closing

import numpy as np
import pytest

from streamspk.archive.indexing import pool
from streamspk.archive.indexing.outcome import Outcome
from streamspk.archive.indexing.work import Advance, Task
from streamspk.archive.search.excerpts import Excerpt, cut
from streamspk.labels.rttm import read_rttm
from streamspk.store import migrations
from streamspk.store.index.rows import File
from streamspk.units import RATE
from tests.audio.encode import Take, encode_tracks


@pytest.fixture
def index(cli, enrolled):
    return lambda *arguments: cli("index", *arguments, "--state", enrolled.path).stderr


@pytest.fixture(scope="module")
def ada(voices):
    return voices["Ada"][RATE : 11 * RATE]


@pytest.fixture(scope="module")
def ben(voices):
    return voices["Ben"][RATE : 11 * RATE]


def speakers(path):
    return {segment.speaker for segment in read_rttm(path)}


def test_each_programme_is_a_recording(index, cli, enrolled, lines, ada, ben, tmp_path):
    takes = [Take(samples, "pcm_s24le", 48_000) for samples in (ada, ada, ben, 0 * ben)]
    path = encode_tracks(tmp_path / "a.mxf", *takes, picture_s=10)
    index(path, "--out", tmp_path)
    assert (speakers(tmp_path / "a.rttm"), speakers(tmp_path / "a.ch3.rttm")) == ({"Ada"}, {"Ben"})
    assert [(row["channel"], row["mixing"]) for row in lines(enrolled, "recordings")] == [
        (
            None,
            "channel 1 used; channel 2 is a copy; no speech on channel 4;"
            " another programme on channel 3",
        ),
        (3, "channel 3 used; another programme on channels 1 and 2"),
    ]
    assert "another programme" in cli("recordings", "--state", enrolled.path).stdout
    assert "1 unchanged" in index(path)
    assert "Ada is now Cora" in cli("correct", path, 3, "Cora", "--state", enrolled.path).stdout
    for row, voice in zip(enrolled.index().recordings(), (ada, ben), strict=True):
        (clip,) = cut([Excerpt(row, 0, len(voice))])
        assert np.corrcoef(clip, voice)[0, 1] > 0.99

    index(path, "--channels", "mix")
    assert "1 unchanged" in index(path)
    assert [row["channel"] for row in lines(enrolled, "recordings")] == [None]


def test_what_two_programmes_share_is_indexed_once(index, voices, ada, ben, save, tmp_path):
    shared = voices["Ada"][20 * RATE : 28 * RATE]
    both = np.stack([np.concatenate([shared, own]) for own in (ada, ben)], axis=1)
    index(save(tmp_path / "a.wav", both), "--out", tmp_path)
    assert speakers(tmp_path / "a.rttm") == {"Ada"}
    assert min(segment.start for segment in read_rttm(tmp_path / "a.ch2.rttm")) > 7.5 * RATE


def test_a_track_for_each_side_is_one_recording_and_apart_reaches_both(
    index, enrolled, lines, ada, ben, tmp_path
):
    path = encode_tracks(tmp_path / "a.mkv", Take(ada), Take(ben, start_s=10))
    index(path, "--out", tmp_path)
    assert speakers(tmp_path / "a.rttm") == {"Ada", "Ben"}
    assert [row["mixing"] for row in lines(enrolled, "recordings")] == ["channels 1 and 2 joined"]
    index(path, "--channels", "apart", "--out", tmp_path)
    assert [speakers(tmp_path / f"a.ch{n}.rttm") for n in (1, 2)] == [{"Ada"}, {"Ben"}]


def test_what_the_first_release_may_have_misread_is_marked_to_be_read_again(monkeypatch):
    rows = [
        ("mono.wav", 0, 1, "done", False),
        ("stereo.wav", 0, 2, "done", True),
        ("apart.wav", 1, 2, "done", False),
        ("video.MKV", 0, 1, "done", True),
        ("joined.mp3", 0, 1, "partial", True),
        ("call.ulaw", 0, None, "passed over", True),
    ]
    with closing(sqlite3.connect(":memory:")) as db:
        with monkeypatch.context() as patch:
            patch.setattr(migrations, "MIGRATIONS", migrations.MIGRATIONS[:1])
            migrations.migrate(db)
        db.executemany(
            "INSERT INTO recordings (name, path, relative, channel, channels, status)"
            " VALUES (?, ?, '', ?, ?, ?)",
            [(name, name.encode(), *rest) for name, *rest, _ in rows],
        )
        migrations.migrate(db)
        found = db.execute("SELECT read_again, channel_mode FROM recordings ORDER BY id").fetchall()
    assert found == [(again, "apart" if channel else "auto") for _, channel, *_, again in rows]


def test_a_marked_file_is_read_again_once(index, enrolled, ada, save, tmp_path):
    index(path := save(tmp_path / "a.wav", ada[:RATE]))
    with enrolled.transaction() as db:
        db.execute("UPDATE recordings SET read_again = 1")
    assert "Indexed 1 file" in index(path)
    assert "1 unchanged" in index(path)


def test_a_stuck_file_is_given_up_while_another_worker_reports(pipeline, monkeypatch):
    def work(_, task, report):
        while True:
            time.sleep(0.02)
            if task.file.path == "busy":
                report(Advance(task.file, 0, 0))

    monkeypatch.setattr(pool, "index_file", work)
    monkeypatch.setattr(pool, "STALL_S", 0.5)
    tasks = [Task(File(name, name, 1, 1), "auto", True) for name in ("stuck", "busy")]
    with closing(pool.run_here(pipeline, tasks, jobs=2)) as steps:
        outcome = next(step for step in steps if isinstance(step, Outcome))
    assert (outcome.file.path, outcome.note) == ("stuck", "reading it stalled for 0.5 s")


def test_a_tree_1100_folders_deep_is_indexed_and_exported(index, ada, save, tmp_path):
    deep = "a/" * 1_100
    try:
        subprocess.run(["mkdir", "-p", tmp_path / "in" / deep], check=True)
        save(tmp_path / "in" / deep / "b.wav", ada)
        index(tmp_path / "in", "--out", tmp_path / "out")
        assert speakers(tmp_path / "out" / deep / "b.rttm") == {"Ada"}
    finally:
        subprocess.run(["rm", "-rf", tmp_path / "in", tmp_path / "out"], check=True)
