"""Naming a guest while she is on air, with a real daemon."""

import json

import numpy as np
import pytest
from msgspec.structs import replace

from streamspk import bundled
from streamspk.model.background import load_model, save_model
from streamspk.service.client.sender import send
from streamspk.state.directory import State
from streamspk.state.matching import put_voices
from streamspk.store.index.recordings import live_recording
from streamspk.store.index.turns import add_turn
from streamspk.units import RATE
from tests.archive.made import assert_finds
from tests.service.test_changes import wait_until_heard
from tools.bench.crash import check_turns
from tools.bench.rig import wait_until


def test_a_guest_is_named_in_her_first_turn_known_later_and_erased(own_rig, cli, voices, tmp_path):
    rig = own_rig
    pause = np.zeros(2 * RATE, np.float32)

    def run(*arguments, **options):
        return cli(*arguments, "--state", rig.state, **options)

    def identities(stream):
        return [event for event in rig.events(stream) if event.type == "identity"]

    def lines(*arguments):
        return list(map(json.loads, run(*arguments, "--json").stdout.splitlines()))

    def programme():
        yield voices["guest"][: 5 * RATE]
        wait_until_heard(rig, "studio", 5)
        rig.store_pending()
        heard = identities("studio")[-1]
        # No more audio comes meanwhile, so each name is the daemon's answer to the command.
        for arguments, label in (
            (("correct", "studio", heard.start, "Misheard", "--voice"), "Misheard"),
            (("correct", "studio", "--undo"), heard.label),
            (("voices", "name", "studio", heard.label, "Cordelia"), "Cordelia"),
        ):
            said = run(*arguments).stdout
            wait_until(lambda label=label: identities("studio")[-1].label == label)
            assert identities("studio")[-1].turn == heard.turn
        assert "will be enrolled once" in said
        yield from (voices["guest"][5 * RATE : 16 * RATE], pause, voices["Ben"][: 6 * RATE], pause)
        yield voices["guest"][16 * RATE :]

    send(rig.address, "studio", programme(), live=True)
    check_turns(rig.events("studio"))
    turns = [event for event in rig.events("studio") if event.type == "turn"]
    assert [turns[0].speaker, turns[-1].speaker] == ["Cordelia", "Cordelia"]
    assert "Ben" in {turn.speaker for turn in turns}
    hers = [(turn.start, turn.end) for turn in turns if turn.speaker == "Cordelia"]
    assert [(hit["start"], hit["end"]) for hit in lines("search", "Cordelia")] == hers
    assert "heard live, no clips" in run("speakers", "list").stdout

    send(rig.address, "later", bundled.CONVERSATION)
    assert_finds(lines("search", "Cordelia", "--path", "later/"), "guest", min_recall=0.5)
    assert lines("identify", bundled.GUEST)[0]["speaker"] == "Cordelia"

    model = load_model()
    save_model(replace(model, centre=model.centre + np.float32(1e-4)), tmp_path / "another.npz")
    assert (
        "No audio is kept of Cordelia"
        in run("model", "use", tmp_path / "another.npz", status=1).stderr
    )
    with State(rig.state) as state:
        assert state.setup().model is None
        (vector,) = state.db.execute("SELECT vector FROM speaker_voiceprints").fetchone()
    for name in ("Cordelia", "Misheard"):
        run("speakers", "remove", name, "--yes")
    stored = b"".join(path.read_bytes() for path in rig.state.glob("streamspk.db*"))
    assert [trace for trace in (b"Cordelia", b"Misheard", vector[:64]) if trace in stored] == []


@pytest.fixture
def run(cli, state, voices):
    """Runs a command on a state in which the guest spoke for 12 s in each of two ended runs."""
    pipeline = state.pipeline()
    with state.transaction() as db:
        for number in range(2):
            live = live_recording(db, "radio", f"r{number}")
            speech = voices["guest"][12 * number * RATE :][: 12 * RATE]
            own = {3: pipeline.recogniser.voiceprint(speech)}
            put_voices(db, live, own, pipeline, state.revision())
            add_turn(db, live, 3, 0, 12 * RATE, 1.0)
    return lambda *arguments, **options: cli(*arguments, "--state", state.path, **options)


def test_undo_takes_back_an_enrollment_from_a_voiceprint(run):
    assert "only a whole --voice" in run("correct", "r0", 5, "Cora", "--learn", status=1).stderr
    assert "in 2 turns of 2 recordings" in run("voices", "name", "r0", "unknown-3", "Cora").stdout
    assert "enrolled no more" in run("correct", "r0", "unknown-3", "--undo").stdout
    assert run("search", "Cora").stdout == ""


def test_a_recurring_live_voice_needs_clips_to_outlast_a_change_of_model(run, tmp_path):
    voice = json.loads(run("voices", "list", "--json").stdout)
    assert "in 2 turns of 2 recordings" in run("voices", "name", voice["id"], "Cora").stdout
    model = load_model()
    save_model(replace(model, centre=model.centre + np.float32(1e-4)), tmp_path / "another.npz")
    assert "kept of Cora" in run("model", "use", tmp_path / "another.npz", "--yes").stderr
    assert "Cora has no clips" in run("verify", "Cora", bundled.GUEST, status=1).stderr
    run("enroll", "--name", "Cora", bundled.GUEST)
    assert "Cora" not in run("model", "use", "builtin").stderr
