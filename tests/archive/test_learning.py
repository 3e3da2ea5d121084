"""Corrected speech joins an enrollment, so that other recordings gain, and leaves it again."""

import shutil

import pytest

from streamspk import bundled
from streamspk.store.clips import read_flacs
from streamspk.store.speakers import find_speaker
from tests.archive.made import assert_finds


@pytest.fixture
def run(cli, indexed):
    return lambda *arguments, **options: cli(*arguments, "--state", indexed.path, **options)


@pytest.fixture
def guest(archive_once):
    return archive_once / "audio/old/guest_2023-12-31_2300.wav"


def test_a_voice_of_one_recording_is_enrolled_from_its_label_until_that_is_undone(
    run, indexed, lines, guest
):
    before = lines(indexed, "search", "--totals")
    assert "Cora: enrolled with" in run("voices", "name", guest, "unknown-1", "Cora").stdout
    assert_finds(lines(indexed, "search", "Cora", "--path", "show"), "guest")
    assert any(row["learned"] for row in lines(indexed, "corrections"))
    assert "already has" in run("correct", guest, "unknown-1", "cora", "--learn").stdout
    middle = next(iter(read_flacs(indexed.db, find_speaker(indexed.db, "Cora").id).values()))[999:]
    assert "Cora is enrolled no more" in run("correct", guest, "unknown-1", "--undo").stdout
    assert lines(indexed, "search", "--totals") == before
    indexed.db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    assert middle[:64] not in (indexed.path / "streamspk.db").read_bytes()


def test_another_name_for_learned_speech_takes_it_out_of_the_enrollment(run, indexed, lines, show):
    ben = find_speaker(indexed.db, "Ben")
    profile = indexed.pipeline().roster.speakers[1].profile
    turn = max(lines(indexed, "search", "Ben"), key=lambda hit: hit["end"] - hit["start"])
    assert "Ben: added" in run("correct", show, turn["start"], "Ben", "--learn").stdout
    assert indexed.pipeline().roster.speakers[1].profile != profile
    run("correct", show, f"{turn['start'] + 1}-{turn['start'] + 2}", "Dan")
    assert find_speaker(indexed.db, "Ben") == ben
    assert indexed.pipeline().roster.speakers[1].profile == profile


def test_what_cannot_be_learned_is_still_corrected(run, indexed, lines, show, tmp_path):
    before = lines(indexed, "speakers", "list")
    turn = max(lines(indexed, "search", "Ada"), key=lambda hit: hit["end"] - hit["start"])
    stretch = f"{turn['start']}-{turn['start'] + 4}"
    for name, cause in (("Ben", "sounds more like Ada"), ("Dan", "10 s are needed")):
        assert cause in run("correct", show, stretch, name, "--learn", status=1).stderr
    assert len(lines(indexed, "search", "Dan")) == 1
    run("index", copy := shutil.copy(bundled.GUEST, tmp_path))
    (tmp_path / bundled.GUEST.name).unlink()
    assert "has moved" in run("voices", "name", copy, "unknown-1", "Cora", status=1).stderr
    assert lines(indexed, "speakers", "list") == before
    assert "Ben: added" in run("correct", show, stretch, "Ben", "--learn", "--force").stdout


def test_correcting_one_turn_leaves_the_rest_in_their_recurring_voice(run, indexed, lines, show):
    (voice,) = lines(indexed, "voices", "list")
    first, *rest = lines(indexed, "search", "--voice", voice["id"], "--path", "show")
    run("correct", show, first["start"], "Dan")
    (still,) = lines(indexed, "voices", "list")
    assert (still["id"], still["recordings"]) == (voice["id"], 2)
    assert still["seconds"] == pytest.approx(voice["seconds"] - first["end"] + first["start"])
    assert lines(indexed, "search", "--voice", voice["id"], "--path", "show") == rest
    run("correct", show, first["start"], "Dan", "--voice")
    assert lines(indexed, "voices", "list") == []
