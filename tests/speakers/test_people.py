"""A person is one person whatever the spelling, and nothing of theirs outlives their removal."""

import json
import time

import msgspec
import pytest

from streamspk import bundled
from streamspk.model.background import load_model, save_model
from streamspk.speakers.erase import expire_voiceprints
from streamspk.state.matching import put_voices
from streamspk.store.index import corrections
from streamspk.store.index.recordings import live_recording
from streamspk.store.index.turns import add_turn
from streamspk.store.index.voices import voice_id
from streamspk.units import RATE

DAY_S = 86_400


@pytest.fixture
def run(cli, enrolled):
    return lambda *arguments, **options: cli(*arguments, "--state", enrolled.path, **options)


@pytest.fixture
def airtime(run):
    def seconds(*arguments):
        printed = run("search", "--totals", "--json", *arguments).stdout
        return {row["speaker"]: row["seconds"] for row in map(json.loads, printed.splitlines())}

    return seconds


@pytest.fixture
def live(enrolled, voices):
    """A live run in which Ben speaks for 10 s and then the guest, who is at it at midnight."""
    pipeline = enrolled.pipeline()
    heard = {
        number: pipeline.recogniser.voiceprint(voices[name][: 10 * RATE])
        for number, name in enumerate(("Ben", "guest"), 1)
    }
    with enrolled.transaction() as db:
        recording = live_recording(db, "radio", "r1")
        put_voices(db, recording, heard, pipeline, enrolled.revision())
        for number in heard:
            start = 10 * (number - 1)
            aired = DAY_S - 13 + start
            add_turn(db, recording, number, start * RATE, (start + 10) * RATE, 1.0, aired)
    return recording


def count_voiceprints(state):
    return state.db.execute("SELECT count(*) FROM voiceprints").fetchone()[0]


def stored_bytes(state):
    return b"".join(path.read_bytes() for path in state.path.iterdir())


def test_every_spelling_is_one_person_through_enrollment_and_removal(run, enrolled, airtime, live):
    run("correct", "radio", 3, "zoe bal")
    run("speakers", "rename", "Zoe_Bal", "zoe ball")
    run("enroll", "--name", "Zoe Ball", bundled.GUEST)
    assert airtime() == {"Zoe Ball": 20}
    run("speakers", "rename", "ZOE BALL", "Zoe Cook")
    assert airtime() == {"Zoe Cook": 20}
    assert "makes 1 correction say 'unknown'" in run("speakers", "remove", "zoe cook", "-y").stderr
    assert airtime() == {None: 20}
    assert b"zoe " not in stored_bytes(enrolled).lower()


def test_a_rename_joins_corrections_to_the_speaker_of_that_name(run, airtime, live):
    run("correct", "radio", 13, "Benn")
    assert "Benn is now Ben" in run("speakers", "rename", "Benn", "BEN").stdout
    assert airtime() == {"Ben": 20}
    run("correct", "radio", 13, "benno")
    run("speakers", "rename", "Ben", "Benno")
    assert airtime() == {"Benno": 20}


def test_voiceprints_that_cannot_be_compared_with_a_removed_speaker_go(
    run, enrolled, airtime, live, tmp_path
):
    assert run("search", "--like", bundled.GUEST).stdout
    model = load_model()
    save_model(msgspec.structs.replace(model, gain=1.001 * model.gain), tmp_path / "model.npz")
    run("model", "use", tmp_path / "model.npz")
    run("enroll", "--name", "Pat", bundled.GUEST)
    assert "2 voiceprints" in run("speakers", "remove", "Pat", "--yes").stdout
    run("model", "use", "builtin")
    assert not run("search", "--like", bundled.GUEST).stdout
    assert airtime() == {"Ben": 10, None: 10}


def test_a_removed_speaker_is_found_again_only_by_enrolling_again(run, enrolled, airtime):
    run("index", bundled.CONVERSATION)
    before = airtime()
    run("speakers", "remove", "Ada", "--yes")
    left = count_voiceprints(enrolled)
    assert "1 unchanged" in run("index", bundled.CONVERSATION).stderr
    run("enroll", "--name", "Cora", bundled.GUEST)
    run("index", bundled.CONVERSATION)
    assert count_voiceprints(enrolled) == left
    assert "1 unchanged" in run("index", bundled.CONVERSATION).stderr
    run("enroll", "--name", "Ada", bundled.ADA)
    run("index", bundled.CONVERSATION)
    assert airtime()["Ada"] == before["Ada"]


def test_only_strangers_live_voiceprints_expire(run, enrolled, airtime, live):
    run("index", bundled.GUEST)
    query = "SELECT vector FROM voiceprints JOIN voices ON id = voice_id WHERE number = 2"
    (vector,) = enrolled.db.execute(query).fetchone()
    before = airtime()
    assert expire_voiceprints(enrolled, time.time() - DAY_S, 0.8) == 0
    with enrolled.transaction() as db:
        guest = voice_id(db, live, 2)
        corrections.add(db, live, guest, 10 * RATE, 20 * RATE, "Pat", None)
    assert expire_voiceprints(enrolled, time.time() + DAY_S, 0.8) == 0
    run("correct", "radio", 13, "--undo")
    assert expire_voiceprints(enrolled, time.time() + DAY_S, 0.8) == 1
    assert expire_voiceprints(enrolled, time.time() + DAY_S, 0.8) == 0
    assert "radio" not in run("search", "--like", bundled.GUEST).stdout
    assert (count_voiceprints(enrolled), airtime()) == (2, before)
    enrolled.db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    assert vector[:64] not in stored_bytes(enrolled)


def test_forget_drops_a_live_run(run, enrolled, airtime, live):
    assert "Forgot radio/r1" in run("forget", "radio").stdout
    assert (count_voiceprints(enrolled), airtime()) == (0, {})
    run("index", bundled.GUEST)
    run("index", bundled.GUEST, "--again")
    assert enrolled.db.execute("SELECT count(*) FROM contents").fetchone() == (1,)


def test_a_live_turn_across_midnight_is_shared_between_the_days(airtime, live):
    assert airtime("--until", "1970-01-02T00:00Z") == {"Ben": 10, None: 3}
    assert airtime("--since", "1970-01-02T00:00Z") == {None: 7}
