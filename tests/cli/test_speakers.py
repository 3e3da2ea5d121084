"""`enroll` and `speakers`."""

import json
import re
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
import soundfile

from streamspk import bundled
from streamspk.audio.clips import read_clips
from streamspk.audio.media import read_audio
from streamspk.errors import StreamspkError
from streamspk.speakers import erase
from streamspk.speakers.labelled import labelled_clips
from streamspk.store import database
from streamspk.store.speakers import list_speakers
from streamspk.units import RATE


def seconds(state):
    return {speaker.name: speaker.samples / RATE for speaker in list_speakers(state.db)}


def best_match(state, samples):
    pipeline = state.pipeline()
    match = pipeline.roster.match_voice(pipeline.recogniser.voiceprint(samples))
    return match.naming(pipeline.least_confidence).speaker


def saved(path, *parts):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.concatenate(parts), RATE, subtype="FLOAT")
    return path


@pytest.fixture(scope="module")
def ada():
    return read_audio(bundled.ADA)


@pytest.fixture(scope="module")
def ben():
    return read_audio(bundled.BEN)


@pytest.fixture(scope="module")
def talk():
    """Ada's, Ben's and the guest's first turn in the conversation."""
    audio = read_audio(bundled.CONVERSATION)
    return audio[: 7 * RATE], audio[8 * RATE : 15 * RATE], audio[22 * RATE : 28 * RATE]


def test_each_subfolder_is_a_speaker(cli, enrolled, talk):
    listed = map(
        json.loads, cli("speakers", "list", "--json", "--state", enrolled.path).stdout.splitlines()
    )
    assert {row["speaker"]: 25 < row["speech_s"] < 38 for row in listed} == {
        "Ada": True,
        "Ben": True,
    }
    assert [best_match(enrolled, clip) for clip in talk] == ["Ada", "Ben", None]


def test_enrolling_the_same_audio_again_changes_nothing(cli, enrolled):
    before = seconds(enrolled), enrolled.revision()
    assert (
        "Ada: already has this audio"
        in cli("enroll", bundled.ENROLL, "--state", enrolled.path).stdout
    )
    assert (seconds(enrolled), enrolled.revision()) == before


def test_recordings_that_open_alike_all_count_and_no_stretch_counts_twice(
    cli, state, tmp_path, ada
):
    def enroll(*parts):
        clips = [
            saved(tmp_path / f"{n}.wav", np.zeros(25 * RATE), part) for n, part in enumerate(parts)
        ]
        cli("enroll", "--name", "Ada", *clips, "--state", state.path)
        return seconds(state)["Ada"]

    first = ada[: 10 * RATE]
    second = ada[10 * RATE :]
    both = enroll(first, second[: 10 * RATE])
    assert both == pytest.approx(20, abs=2)
    assert enroll(second[: 7 * RATE]) == both
    assert enroll(second[: 20 * RATE]) == pytest.approx(30, abs=3)


@pytest.mark.parametrize("speech_s", [0, 3])
def test_too_little_speech_is_refused_with_both_amounts(cli, state, tmp_path, ada, speech_s):
    clip = saved(tmp_path / "short.wav", ada[: speech_s * RATE], np.zeros(20 * RATE))
    error = cli("enroll", "--name", "Ada", clip, "--state", state.path, status=1).stderr
    found = re.fullmatch(
        r"streamspk: Ada: found ([\d.]+) s of speech by one voice, and \d+ s are needed\n", error
    )
    assert float(found[1]) == pytest.approx(speech_s, abs=1)
    assert state.revision() == 0


def test_an_unreadable_file_changes_nothing_for_its_speaker(cli, state, tmp_path):
    folder = shutil.copytree(bundled.ENROLL, tmp_path / "people")
    (folder / "Ada/broken.wav").write_bytes(b"RIFF" + bytes(100))
    (folder / "Ben/notes.txt").write_text("recorded on Monday")
    (folder / "Ben/._enroll.opus").write_bytes(bytes(100))
    error = cli("enroll", folder, "--state", state.path, status=1).stderr
    assert re.fullmatch(r"streamspk: Ada: .*broken.wav: .*\n", error)
    assert list(seconds(state)) == ["Ben"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([bundled.ADA], "give --name"),
        ([bundled.ADA.parent], "no subfolders"),
        (["--name", "unknown-2", bundled.ADA], "choose another name"),
        (["--name", "Ada", "absent.wav"], "absent.wav: No such file"),
        (["--from", bundled.REFERENCE, bundled.ADA], "has labels up to 54 s"),
        (
            ["--from", bundled.REFERENCE, bundled.CONVERSATION, "--name", "Cora"],
            "it has Ada, Ben, guest",
        ),
    ],
)
def test_a_mistaken_command_names_the_cause_and_makes_no_state(cli, tmp_path, arguments, cause):
    assert cause in cli("enroll", *arguments, "--state", tmp_path / "new", status=1).stderr
    assert not (tmp_path / "new").exists()


def test_silence_a_tone_and_a_second_voice_are_left_out(cli, state, tmp_path, ada, ben, talk):
    tone = 0.1 * np.sin(np.arange(6 * RATE) * 0.2)
    clip = saved(
        tmp_path / "mixed.wav",
        tone,
        ada[: 18 * RATE],
        ben[: 10 * RATE],
        np.zeros(6 * RATE),
        ada[18 * RATE :],
    )
    said = cli("enroll", "--name", "Ada", clip, "--state", state.path).stdout
    assert [float(amount) for amount in re.findall(r"(\d+) s", said)] == pytest.approx(
        [33, 15, 10], abs=5
    )
    assert [best_match(state, clip) for clip in talk[:2]] == ["Ada", None]


def test_a_very_quiet_recording_enrolls_as_well(cli, state, enrolled, tmp_path, ada, talk):
    cli("enroll", "--name", "Ada", saved(tmp_path / "quiet.wav", ada * 1e-3), "--state", state.path)
    assert seconds(state)["Ada"] == pytest.approx(seconds(enrolled)["Ada"], abs=1)
    assert best_match(state, talk[0]) == "Ada"


def test_a_voice_that_has_another_name_is_warned_of(cli, enrolled):
    assert (
        "warning"
        not in cli("enroll", "--name", "Cora", bundled.GUEST, "--state", enrolled.path).stderr
    )
    assert (
        "Eve sounds like Ada"
        in cli("enroll", "--name", "Eve", bundled.ADA, "--state", enrolled.path).stderr
    )


def test_more_clips_are_added_but_not_another_persons(cli, enrolled, tmp_path, talk):
    before = seconds(enrolled)["Ada"]
    here = ("--state", enrolled.path)
    assert (
        "Ada: added"
        in cli("enroll", "--name", "ada", saved(tmp_path / "more.wav", talk[0]), *here).stdout
    )
    assert seconds(enrolled)["Ada"] == pytest.approx(before + 6, abs=1.5)
    assert "sounds like Ben" in cli("enroll", "--name", "Ada", bundled.BEN, *here, status=1).stderr
    assert seconds(enrolled)["Ada"] == pytest.approx(before + 6, abs=1.5)
    cli("enroll", "--name", "Ada", bundled.GUEST, "--replace", *here)
    assert [best_match(enrolled, clip) for clip in talk] == [None, "Ben", "Ada"]


def test_speakers_come_from_a_labelled_recording(cli, state, tmp_path, ada, ben):
    labels = tmp_path / "labels.rttm"
    other = "SPEAKER another 1 0 50 <NA> <NA> Cora <NA> <NA>\n"
    text = (
        bundled.REFERENCE.read_text("utf-8").replace("guest", "unknown-1").replace("Ada", "Zoë")
        + other
    )
    labels.write_text(text.replace(" ", "\t"), encoding="utf-8-sig", newline="\r\n")
    cli("enroll", "--from", labels, bundled.CONVERSATION, "--state", state.path)
    assert list(seconds(state)) == ["Ben", "Zoë"]
    assert [best_match(state, clip[: 10 * RATE]) for clip in (ada, ben)] == ["Zoë", "Ben"]


def test_labelled_clips_are_exact_and_avoid_overlap(tmp_path):
    ramp = np.linspace(-0.5, 0.5, 30 * RATE, dtype=np.float32)
    spans = [(1, 9, "A"), (7, 13, "B"), (15, 2, "B"), (20, 4, "b"), (25, 0.3, "A")]
    labels = tmp_path / "labels.rttm"
    labels.write_text(
        "".join(f"SPEAKER x 1 {at} {length} <NA> <NA> {n} <NA> <NA>\n" for at, length, n in spans)
    )
    clips = labelled_clips(labels, saved(tmp_path / "ramp.wav", ramp))
    assert {name: len(found) for name, found in clips.items()} == {"A": 1, "B": 1}
    np.testing.assert_allclose(clips["A"][0], ramp[17_600:110_400], atol=1e-7)
    np.testing.assert_allclose(clips["B"][0], ramp[161_600:382_400], atol=1e-7)


def test_of_too_much_audio_each_file_gives_a_share(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("streamspk.audio.clips.MAX_AUDIO_S", 100)
    files = [
        saved(tmp_path / f"{n}.wav", np.zeros(length_s * RATE))
        for n, length_s in enumerate((10, 90, 90))
    ]
    assert [len(clip) // RATE for clip in read_clips(files)] == [10, 45, 45]
    assert "read 100 s" in caplog.text


def test_a_rename_reaches_the_index_and_merges_nobody(cli, enrolled):
    here = "--state", enrolled.path
    cli("index", bundled.CONVERSATION, "--jobs", 1, *here)
    assert "already enrolled" in cli("speakers", "rename", "Ada", "BEN", *here, status=1).stderr
    assert "did you mean 'Ada'" in cli("speakers", "rename", "Adda", "Eve", *here, status=1).stderr
    cli("speakers", "rename", "ada", "[red]Zoë", *here)
    assert "[red]Zoë" in cli("speakers", "list", *here).stdout
    assert (
        json.loads(cli("search", "[red]Zoë", "--json", *here).stdout.splitlines()[0])["speaker"]
        == "[red]Zoë"
    )


@pytest.mark.parametrize("answer", ["n\n", ""])
def test_remove_asks_first(cli, enrolled, answer):
    cli("speakers", "remove", "Ada", "--state", enrolled.path, input=answer, status=1)
    assert list(seconds(enrolled)) == ["Ada", "Ben"]


def test_an_erasure_that_was_cut_short_is_finished_by_the_same_command(cli, enrolled):
    erase.rename(enrolled, "Ada", "Wilhelmina")
    enrolled.db.execute("PRAGMA busy_timeout = 10")
    with closing(sqlite3.connect(enrolled.path / database.FILE, isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM speakers").fetchall()
        with pytest.raises(StreamspkError, match="traces remain"):
            erase.remove(enrolled, "Wilhelmina")
    assert (
        "Finished erasing"
        in cli("speakers", "remove", "Wilhelmina", "--state", enrolled.path).stderr
    )
    assert not any(b"Wilhelmina" in path.read_bytes() for path in enrolled.path.iterdir())
    said = cli("speakers", "remove", "Benn", "--state", enrolled.path, status=1).stderr
    assert said == "streamspk: nobody is enrolled as 'Benn'\n"


def test_the_first_enrollment_says_what_the_built_in_model_can_be_trusted_with(cli, state):
    said = [
        cli("enroll", "--name", name, clip, "--state", state.path).stdout
        for name, clip in (("Ada", bundled.ADA), ("Ben", bundled.BEN))
    ]
    assert ["can be trusted" in text for text in said] == [True, False]
