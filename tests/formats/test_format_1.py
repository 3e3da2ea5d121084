"""What the first release stored opens whole."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

from streamspk import bundled
from streamspk.diarization.offline import diarize
from streamspk.diarization.pipeline import Pipeline
from streamspk.labels.rttm import read_rttm
from streamspk.model.background import load_model
from streamspk.model.profile import derive_profile
from streamspk.model.recogniser import Recogniser
from streamspk.nets.segmentation import SegmentationNet
from streamspk.npz import from_npz
from streamspk.state.clips import load_clips
from streamspk.state.directory import State
from streamspk.store import journal
from streamspk.units import RATE

RELEASED = Path(__file__).with_name("1")
BUILTIN_IDS = {"3.11.7": "c6df7ab6c7136f75", "3.11.2": "951c6bd1dea4712f"}


def records(text):
    return [json.loads(line) for line in text.splitlines()]


def stored_part(turn):
    """A turn without what this release's calibration works out anew from the voiceprints."""
    return {key: value for key, value in turn.items() if key not in ("confidence", "candidates")}


def made_by(path, recogniser_id, tables=("speakers", "recordings", "voiceprints")):
    with closing(sqlite3.connect(path / "streamspk.db")) as db, db:
        for table in tables:
            db.execute(
                f"UPDATE {table} SET recogniser = ? WHERE recogniser NOTNULL", [recogniser_id]
            )


def with_released_segmentation(model):
    net = from_npz((RELEASED / "segmentation.npz").read_bytes(), SegmentationNet, 1)
    return replace(model, segmentation_net=net, graphs=None)


@pytest.fixture(params=["builtin", "builtin from 3.11.2", "custom"])
def released(request, tmp_path):
    """The recorded folder, and a copy of its state."""
    name, _, python = request.param.partition(" from ")
    path = shutil.copytree(RELEASED / name / "state", tmp_path / "state")
    if python:
        made_by(path, BUILTIN_IDS[python])
    return RELEASED / name, path


def test_every_turn_name_and_correction_is_there(released, cli, tmp_path):
    recorded, path = released
    cli("export", "--out", tmp_path / "out", "--format", "jsonl", "--state", path)
    found = "".join(file.read_text("utf-8") for file in sorted((tmp_path / "out").rglob("*.jsonl")))
    expected = records((recorded / "turns.jsonl").read_text("utf-8"))
    assert list(map(stored_part, records(found))) == list(map(stored_part, expected))


def test_every_event_is_there(released):
    recorded, path = released
    with State(path) as state:
        stored = [json.loads(body) for _, body in journal.read(state.db, 1, 1000)]
    assert stored == records((recorded / "events.jsonl").read_text("utf-8"))


def test_nothing_is_out_of_date_and_no_audio_is_read_again(released, cli, tmp_path):
    _, path = released
    with closing(sqlite3.connect(path / "streamspk.db")) as db, db:  # wherever /srv may be
        db.execute("UPDATE recordings SET path = ? WHERE path NOTNULL", [bytes(tmp_path / "gone")])
    moved = shutil.copy(bundled.CONVERSATION, tmp_path / "monday.opus")
    assert "Indexed 0 files; 1 moved" in cli("index", moved, "--state", path).stderr
    listed = records(cli("recordings", "--json", "--state", path).stdout)
    assert [row["out_of_date"] for row in listed] == [False, False]


def test_the_new_calibration_names_the_stored_voiceprints_again(cli, tmp_path):
    path = shutil.copytree(RELEASED / "builtin" / "state", tmp_path / "state")
    recorded = records((RELEASED / "builtin" / "turns.jsonl").read_text("utf-8"))
    assert max(turn["confidence"] for turn in recorded if turn["speaker"] == "Ada") == 1
    found = records(cli("search", "Ada", "--json", "--state", path).stdout)
    assert found and all(0.8 < turn["confidence"] < 0.999 for turn in found)


def test_stored_profiles_are_what_this_release_derives(released):
    with State(released[1]) as state:
        recogniser = state.recogniser()
        made = state.db.execute(
            "SELECT recogniser FROM speakers UNION SELECT recogniser FROM voiceprints"
        )
        assert made.fetchall() == [(recogniser.id,)]
        if recogniser.model.segmentation_net:  # the same net must find the speech
            recogniser = Recogniser(with_released_segmentation(recogniser.model))
        for speaker in state.pipeline().roster.speakers:
            fresh = derive_profile(recogniser, list(load_clips(state.db, speaker.id).values()))
            for stored, derived in zip(speaker.profile, fresh, strict=True):
                np.testing.assert_allclose(stored.values, derived.values, atol=0.02)


def test_a_model_with_the_released_segmentation_net_still_finds_the_turns(conversation):
    model = with_released_segmentation(load_model())
    found = diarize(Pipeline(Recogniser(model)), [conversation])
    reference = read_rttm(bundled.CONVERSATION.with_suffix(".rttm"))
    assert len(found.voiceprints) == 3 and not found.overlaps
    starts = [turn.start for turn in reference]
    assert [turn.start for turn in found.turns] == pytest.approx(starts, abs=RATE / 2)


def test_runs_that_a_new_python_stranded_are_found_again(cli, tmp_path):
    path = shutil.copytree(RELEASED / "builtin" / "state", tmp_path / "state")
    made_by(path, BUILTIN_IDS["3.11.2"], ["recordings", "voiceprints"])
    with closing(sqlite3.connect(path / "streamspk.db")) as db, db:
        db.execute("UPDATE recordings SET outdated = 1")
    found = records(cli("search", "--like", bundled.BEN, "--json", "--state", path).stdout)
    assert len({turn["recording"] for turn in found}) == 2
    assert not any(turn["out_of_date"] for turn in found)


def test_a_missing_file_only_delays_the_migration(cli, tmp_path):
    path = shutil.copytree(RELEASED / "custom" / "state", tmp_path / "state")
    (verifier,) = path.glob("*.onnx")
    hidden = verifier.rename(tmp_path / "hidden")
    assert "Ada" in cli("speakers", "list", "--state", path).stdout
    hidden.rename(verifier)
    assert not cli("recordings", "--problems", "--json", "--state", path).stdout


def test_the_classifier_gives_the_labels_that_it_gave(cli):
    clips = (bundled.ADA, bundled.BEN, bundled.GUEST)
    found = records(cli("classify", "apply", RELEASED / "classifier.npz", *clips, "--json").stdout)
    assert [row["label"] for row in found] == ["Ada", "Ben", "guest"]
    assert [row["confidence"] for row in found] == pytest.approx([0.756, 0.735, 0.728], abs=0.002)
