"""`verifier` and `model`."""

import json
import shutil
import sqlite3

import numpy as np
import pytest
import soundfile
import soxr

from streamspk import bundled
from streamspk.audio.media import read_audio
from streamspk.speakers import switch
from streamspk.state.directory import State
from streamspk.units import RATE
from tests import networks


def snapshot(state):
    files = sorted(path.name for path in state.path.iterdir())
    return (
        files,
        state.revision(),
        state.setup(),
        state.db.execute("SELECT * FROM speakers").fetchall(),
    )


def turns_of(cli, state, name):
    return [
        json.loads(line)
        for line in cli("search", name, "--json", "--state", state.path).stdout.splitlines()
    ]


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    path = tmp_path_factory.mktemp("networks") / "small.onnx"
    path.write_bytes(networks.small())
    return path


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """Twelve voices: the three synthetic ones at other speeds."""
    folder = tmp_path_factory.mktemp("cohort")
    for number, path in enumerate((bundled.ADA, bundled.BEN, bundled.GUEST)):
        audio = read_audio(path)
        for speed in (0.72, 0.85, 1.15, 1.3):
            (person := folder / f"{number}-{speed}").mkdir()
            for part, clip in enumerate(
                np.array_split(soxr.resample(audio, RATE * speed, RATE), 3)
            ):
                soundfile.write(person / f"{part}.wav", clip, RATE)
    return folder


def test_a_verifier_is_calibrated_on_a_cohort_and_can_be_taken_off(
    cli, enrolled, small, cohort, tmp_path
):
    here = ("--state", enrolled.path)
    (files, _, _, speakers) = snapshot(enrolled)
    cli("index", bundled.CONVERSATION, "--jobs", 1, *here)
    found = turns_of(cli, enrolled, "Ada")
    plain = enrolled.recogniser().id
    said = cli(
        "verifier", "use", copy := shutil.copy(small, tmp_path), "--cohort", cohort, *here
    ).stdout
    assert "calibrated on the cohort" in said and "out of date: 1" in said
    assert [turn["start"] for turn in turns_of(cli, enrolled, "Ada")] == [
        turn["start"] for turn in found
    ]

    (tmp_path / copy).unlink()
    with State(shutil.copytree(enrolled.path, tmp_path / "moved")) as moved:
        assert moved.db.execute("SELECT DISTINCT recogniser FROM speakers").fetchall() == [
            (moved.recogniser().id,)
        ]
        assert moved.recogniser().id != plain
        assert (
            json.loads(cli("identify", bundled.BEN, "--json", "--state", moved.path).stdout)[
                "speaker"
            ]
            == "Ben"
        )

    assert "out of date" not in cli("verifier", "off", *here).stdout
    assert snapshot(enrolled)[::3] == (files, speakers)


def test_a_refused_verifier_leaves_the_state_as_it_was(cli, enrolled, small):
    before = snapshot(enrolled)
    for model, cause in (
        (small, "--cohort"),
        (bundled.ADA, "not an ONNX network"),
        ("absent.onnx", "neither a file"),
    ):
        error = cli("verifier", "use", model, "--state", enrolled.path, status=1).stderr
        assert cause in error and error.count("\n") == 1
    assert "streamspk: " in cli("model", "use", small, "--state", enrolled.path, status=1).stderr
    assert snapshot(enrolled) == before


def test_a_switch_that_fails_at_the_last_speaker_changes_nothing(enrolled, tmp_path):
    model = shutil.copy(bundled.DEMO.with_name("builtin.npz"), tmp_path / "own.npz")
    enrolled.db.execute("UPDATE speakers SET recogniser = 'another'")
    enrolled.db.execute(
        "CREATE TEMP TRIGGER t BEFORE UPDATE ON speakers WHEN old.name = 'Ben'"
        " BEGIN SELECT raise(ABORT, 'full'); END"
    )
    before = snapshot(enrolled)
    with pytest.raises(sqlite3.IntegrityError, match="full"):
        switch.use_model(enrolled, model)
    assert snapshot(enrolled) == before


def test_profiles_of_an_earlier_built_in_model_are_derived_again(enrolled):
    expected = snapshot(enrolled)[3]
    enrolled.db.execute("UPDATE speakers SET recogniser = 'earlier', profile = x'00'")
    assert [speaker.name for speaker in enrolled.pipeline().roster.speakers] == ["Ada", "Ben"]
    assert snapshot(enrolled)[3] == expected


def test_campplus_needs_no_cohort_and_names_the_conversation(cli, enrolled, campplus):
    assert (
        "recognised as campplus"
        in cli("verifier", "use", campplus, "--state", enrolled.path).stdout
    )
    cli("index", bundled.CONVERSATION, "--jobs", 1, "--state", enrolled.path)
    for name, expected in {"Ada": [3, 18, 44], "Ben": [11, 32, 50]}.items():
        turns = turns_of(cli, enrolled, name)
        moments = (3, 11, 18, 24, 32, 38, 44, 50)
        assert [
            at for at in moments if any(turn["start"] < at < turn["end"] for turn in turns)
        ] == expected
