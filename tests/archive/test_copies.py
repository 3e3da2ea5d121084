"""A recording is its audio: copies count once, and corrections follow it wherever it goes."""

import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from streamspk import bundled
from streamspk.archive.indexing.identity import content_id
from streamspk.archive.indexing.outline import Outline
from streamspk.archive.indexing.sameness import is_same_content
from streamspk.audio.media import read_audio
from streamspk.labels.rttm import read_rttm
from streamspk.state.directory import State
from streamspk.store.index.contents import Content
from streamspk.units import RATE
from tests.audio.encode import encode

RELEASED = Path(__file__).parents[1] / "formats/1/builtin/state"


@pytest.fixture
def run(cli, enrolled):
    return lambda *arguments, **options: cli(*arguments, "--state", enrolled.path, **options)


@pytest.fixture
def master(run, talk, save, tmp_path):
    """An indexed file, in which Eve is named at 0:03 by a correction."""
    path = save(tmp_path / "arch/season1/a.wav", talk[: 12 * RATE])
    run("index", tmp_path / "arch")
    run("correct", path, 3, "Eve")
    return path


@pytest.fixture
def totals(enrolled, lines):
    return lambda *arguments: lines(enrolled, "search", "--totals", *arguments)


@pytest.fixture
def with_eve(enrolled, lines):
    def names(*arguments):
        hits = lines(enrolled, "search", "Eve", *arguments)
        return [Path(hit["recording"]).name for hit in hits]

    return names


def test_a_copied_archive_counts_once_and_outlives_the_original(run, master, totals, tmp_path):
    before = totals()
    run("index", shutil.copytree(tmp_path / "arch", tmp_path / "copy"))
    assert totals() == before
    shutil.rmtree(tmp_path / "arch")
    assert "No such file" in run("index", tmp_path / "arhc", "--forget-missing", status=1).stderr
    said = run("index", tmp_path / "arch", "--forget-missing").stderr
    assert "Forgot 1 missing recording." in said
    assert "correction" not in said
    assert totals() == before


def test_corrections_wait_for_audio_that_has_gone(run, master, with_eve, save, tmp_path):
    samples = read_audio(master)
    master.unlink()
    assert "Kept 1 correction" in run("index", master.parent, "--forget-missing").stderr
    assert with_eve() == []
    run("index", save(tmp_path / "elsewhere/b.flac", samples))
    assert with_eve() == ["b.flac"]


def test_corrections_follow_a_rename_and_a_swap(run, master, with_eve, talk, save):
    old = master.rename(master.with_name("old.wav"))
    save(master, talk[20 * RATE : 32 * RATE])
    assert "Left aside" not in run("index", master.parent).stderr
    assert with_eve() == ["old.wav"]
    spare = old.rename(old.with_name("spare"))
    master.rename(old)
    spare.rename(master)
    assert "Left aside" not in run("index", master.parent).stderr
    assert with_eve() == ["a.wav"]


def test_links_add_no_airtime_and_export_the_corrections(run, master, totals, tmp_path):
    before = totals()
    (tmp_path / "arch/latest").symlink_to("season1")
    (tmp_path / "arch/best.wav").symlink_to(master)
    run("index", tmp_path / "arch", "--out", tmp_path / "out")
    assert totals() == before
    for name in ("season1/a.rttm", "best.rttm"):
        assert "Eve" in {turn.speaker for turn in read_rttm(tmp_path / "out" / name)}


def test_the_review_site_counts_a_copy_once(run, master, tmp_path):
    def eves_row():
        run("export", "--out", tmp_path / "site", "--format", "html")
        home = (tmp_path / "site/index.html").read_text()
        return re.search(r">Eve<.*?\d:\d\d:\d\d.*?(?=<tr|</table)", home, re.DOTALL)[0]

    before = eves_row()
    run("index", shutil.copy(master, master.with_name("b.wav")))
    assert eves_row() == before


def test_an_access_copy_counts_once_and_a_repeat_again(run, master, totals, with_eve, tmp_path):
    before = totals()
    access = encode(master.with_suffix(".mp3"), read_audio(master) / 2, "libmp3lame", 22_050)
    run("index", master.parent)
    assert totals() == before
    assert (with_eve(), with_eve("--path", "*.mp3")) == (["a.wav"], ["a.mp3"])
    run("correct", access, 3, "Flo")
    assert [row["recordings"] for row in totals("Flo", "--path", "*.wav")] == [1]
    run("correct", "a", 3, "--undo")
    assert not {"Eve", "Flo"} & {row["speaker"] for row in totals("--path", "*.mp3")}
    once = totals()
    for name in ("2024-03-01.wav", "2024-03-01 again.wav", "2024-03-08.wav"):
        shutil.copy(master, master.with_name(name))
    run("index", master.parent, "--aired", "%Y-%m-%d")
    assert [(row["turns"], row["recordings"]) for row in totals()] == [
        (2 * row["turns"], 2) for row in once
    ]
    assert totals("--since", "2024-03-08") == once
    master.with_name("2024-03-08.wav").rename(master.with_name("2024-03-15.wav"))
    run("index", master.parent, "--aired", "%Y-%m-%d")
    assert {row["recordings"] for row in totals()} == {3}


def test_a_file_that_grows_keeps_its_corrections_and_no_withdrawn_one(
    run, master, with_eve, talk, save
):
    assert "Left aside" not in run("index", save(master, talk[: 16 * RATE])).stderr
    assert with_eve() == ["a.wav"]
    run("correct", master, 3, "--undo")
    run("index", save(master, talk[: 20 * RATE]))
    assert with_eve() == []


def test_forget_asks_before_the_last_copy_takes_corrections_with_it(run, master, enrolled):
    copy = shutil.copy(master, master.with_name("b.wav"))
    run("index", copy)
    vectors = [vector for (vector,) in enrolled.db.execute("SELECT vector FROM voiceprints")]
    run("correct", master, 3, "Evangeline")
    assert f"stays in the index as {copy}" in run("forget", master).stderr
    assert "This deletes 1 correction" in run("forget", "b", input="n\n", status=1).stderr
    assert "Evangeline" in run("search", "--totals").stdout
    run("forget", "b", "--yes")
    stored = b"".join(path.read_bytes() for path in enrolled.path.iterdir())
    assert vectors and not any(secret[:64] in stored for secret in (b"Evangeline", *vectors))
    assert "not in the index" in run("forget", copy, status=1).stderr
    assert copy.exists()


def test_forget_reaches_the_corrections_of_a_file_that_has_gone(run, master, enrolled):
    master.unlink()
    run("index", master.parent, "--forget-missing")
    assert "This deletes 1 correction" in run("forget", master, "--yes").stderr
    assert enrolled.db.execute("SELECT * FROM contents").fetchall() == []


def content(samples):
    outline = Outline()
    outline.push(samples)
    return Content(len(samples), None, outline.detail, outline.levels)


@pytest.mark.parametrize("seconds", [3, 32])
@pytest.mark.parametrize(
    ("suffix", "codec", "rate"),
    [("aac", "aac", 16_000), ("mp2", "mp2", 32_000), ("wav", "pcm_alaw", 8_000)],
)
def test_a_recoded_copy_is_found_among_many_of_its_length(
    state, talk, tmp_path, seconds, suffix, codec, rate
):
    clips = [np.roll(talk, -at * RATE)[: seconds * RATE] for at in range(1, 45)]
    copy = read_audio(encode(tmp_path / f"a.{suffix}", clips[-1] / 3, codec, rate))
    with state.transaction() as db:
        ids = [content_id(db, content(clip)) for clip in clips]
        assert len(set(ids)) == len(clips)
        assert content_id(db, content(copy)) == ids[-1]


def test_an_edition_with_one_other_item_is_no_copy(talk):
    show = np.tile(talk, 10)
    edition = show.copy()
    edition[200 * RATE : 220 * RATE] = read_audio(bundled.GUEST)[: 20 * RATE]
    assert not is_same_content(content(show), content(edition))


def test_a_released_states_copies_and_spellings_become_one(cli, lines, tmp_path):
    path = shutil.copytree(RELEASED, tmp_path / "state")
    with State(shutil.copytree(RELEASED, tmp_path / "plain")) as plain:
        expected = lines(plain, "search", "--totals", "--path", "*.opus")
    with closing(sqlite3.connect(path / "streamspk.db")) as db, db:
        ((own, name),) = db.execute("SELECT id, name FROM recordings WHERE path NOTNULL")
        (corrected,) = db.execute("SELECT name FROM corrections").fetchone()
        db.execute(
            "INSERT INTO corrections SELECT NULL, recording_id, start, end, upper(name), levels"
            " FROM corrections"
        )
        db.execute("UPDATE turns SET correction_id = last_insert_rowid() WHERE correction_id")
        # Two larger files with no corrections: one with the same digest, and one recoded.
        for new, digest in ((100, "digest"), (200, "x'00'")):
            db.executescript(
                f"""
                INSERT INTO recordings SELECT {new}, '/{new}.opus', channel, '{new}.opus', status,
                    note, samples, aired, outdated, recogniser, CAST('/{new}.opus' AS BLOB),
                    channels, size + {new}, mtime_ns, {digest} FROM recordings WHERE id = {own};
                INSERT INTO outlines SELECT {new}, levels FROM outlines WHERE recording_id = {own};
                CREATE TEMP TABLE copied AS SELECT * FROM voices WHERE recording_id = {own};
                INSERT INTO turns SELECT voice_id + {new}, start, end, membership, aired, NULL
                    FROM turns WHERE voice_id IN (SELECT id FROM copied);
                UPDATE copied SET id = id + {new}, recording_id = {new};
                INSERT INTO voices SELECT * FROM copied;
                DROP TABLE copied;
                """
            )
    with State(path) as state:
        assert corrected in {row["speaker"] for row in expected}
        for copy in (name, "/100.opus"):
            assert lines(state, "search", "--totals", "--path", copy) == expected
        (tmp_path / "empty").mkdir()
        cli("index", tmp_path / "empty", "--state", path)
        assert lines(state, "search", "--totals", "--path", "*.opus") == expected
        assert state.db.execute("PRAGMA foreign_key_check").fetchall() == []
