"""`diarize`, and its Python counterparts."""

import csv
import io
import json
import os
import pty
import shutil
import subprocess
from itertools import groupby
from pathlib import Path

import numpy as np
import pandas
import pytest
import soundfile
import soxr

import streamspk
from streamspk import bundled
from streamspk.labels.rttm import read_rttm
from streamspk.units import RATE
from tests.archive.made import add_recording
from tests.hub import Hub
from tests.state.hub_user import ADDRESS, User, stand_in

WORDS = Path(__file__).parents[1] / "labels/whisper-tiny/words.json"
SPEAKERS = ["Ada", "Ben", "Ada", None, "Ben", None, "Ada", "Ben"]
CUE = "1\r\n00:00:01,000 --> 00:00:03,000\r\n{}Hello\r\n"


def in_order(names):
    return [name for name, _ in groupby(names)]


@pytest.fixture(scope="module")
def opening(conversation, tmp_path_factory):
    """Ada, and then Ben."""
    path = tmp_path_factory.mktemp("diarize") / "my show.wav"
    soundfile.write(path, conversation[: 15 * RATE], RATE)
    return path


@pytest.fixture
def stored(state, opening):
    """Puts chosen turns, in seconds, into the index as those of `opening`."""

    def add(*turns):
        in_samples = [(round(start * RATE), round(end * RATE), name) for start, end, name in turns]
        add_recording(state, str(opening), in_samples)
        status = opening.stat()
        query = "UPDATE recordings SET size = ?, mtime_ns = ?"
        state.db.execute(query, (status.st_size, status.st_mtime_ns))
        return ("diarize", opening, "--state", state.path)

    return add


def test_without_a_state_it_prints_rttm_and_makes_none(cli, opening, tmp_path):
    result = cli("diarize", opening, "--out", "-", "--state", tmp_path / "state")
    assert list(tmp_path.iterdir()) == []
    (tmp_path / "found.rttm").write_text(result.stdout)
    found = read_rttm(tmp_path / "found.rttm")
    assert {segment.recording for segment in found} == {"my_show"}
    assert in_order(segment.speaker for segment in found) == ["unknown-1", "unknown-2"]


THREE_TRIES = """
import os, pathlib
from streamspk.state.stateless import default_pipeline
for _ in range(2):
    print(default_pipeline().recogniser.verifier)
(failure,) = pathlib.Path(os.environ["XDG_CACHE_HOME"]).rglob("*.unreachable")
os.utime(failure, (0, 0))
print(flush=True)
input()
print(default_pipeline().recogniser.verifier.known)
"""


def test_without_a_state_it_fetches_campplus_and_does_not_insist(tmp_path):
    with Hub({ADDRESS: stand_in()}) as hub:
        hub.manner = "refusing"
        user = User(tmp_path, hub)
        with user.start(code=THREE_TRIES, stdin=subprocess.PIPE) as running:
            assert [running.stdout.readline() for _ in range(3)] == ["None\n", "None\n", "\n"]
            assert len(hub.requests) == 1
            hub.manner = "prompt"
            out, err = running.communicate("\n")
    assert (out, err.count("built-in model alone")) == ("campplus\n", 2)
    assert not user.state.exists()


def test_it_names_the_enrolled_and_stores_nothing(enrolled):
    before = list(enrolled.db.iterdump())
    turns = streamspk.diarize(bundled.CONVERSATION, state=enrolled.path)
    assert list(enrolled.db.iterdump()) == before
    assert in_order(turn["speaker"] for turn in turns) == SPEAKERS
    assert json.loads(json.dumps(turns)) == turns
    assert list(pandas.DataFrame(turns)) == ["start", "end", "speaker", "label", "confidence"]


def test_samples_at_another_rate_and_a_monologue_as_one_turn(enrolled_once, voices):
    pcm = (soxr.resample(voices["Ben"], RATE, 22_050) * 32767).astype(np.int16)
    with streamspk.open(enrolled_once) as api:
        (turn,) = api.diarize(pcm, rate=22_050)
        assert (turn["label"], turn["end"] - turn["start"] > 31) == ("Ben", True)
        assert api.diarize(np.zeros(0)) == []
        with pytest.raises(streamspk.StreamspkError, match="one channel"):
            api.diarize(np.zeros((100, 2)))


def test_a_count_that_is_too_low_gives_nobody_anothers_name(enrolled_once):
    turns = streamspk.diarize(bundled.CONVERSATION, speakers=2, state=enrolled_once)
    for segment in read_rttm(bundled.REFERENCE):
        middle = (segment.start + segment.end) / 2 / RATE
        names = {turn["speaker"] for turn in turns if turn["start"] < middle < turn["end"]}
        assert names <= {segment.speaker, None}
    assert any(turn["speaker"] for turn in turns)


def test_a_count_sets_the_number_of_voices(cli, opening, state):
    for count, expected in (("1", 1), ("3-4", 3)):
        result = cli("diarize", opening, "--speakers", count, "--state", state.path)
        labels = {line.split()[7] for line in result.stdout.splitlines()}
        assert labels == {f"unknown-{number + 1}" for number in range(expected)}


def test_a_real_transcripts_words_get_their_speakers(enrolled_once):
    given = json.loads(WORDS.read_text())
    with streamspk.open(enrolled_once) as api:
        chunks = api.label_transcript(bundled.CONVERSATION, given)["chunks"]
    assert given == json.loads(WORDS.read_text())
    names = [chunk.pop("speaker") for chunk in chunks]
    assert chunks == given["chunks"]
    starts = ["Thank you.", "We also", "The stairs", "I climbed", "Never,", "That is", "Next week"]
    firsts = [len(given["text"][: given["text"].index(start)].split()) for start in starts]
    truth = [SPEAKERS[np.searchsorted(firsts, place, "right")] for place in range(len(names))]
    right = [name.startswith(who or "unknown-") for name, who in zip(names, truth, strict=True)]
    assert np.mean(right) > 0.95


def test_an_indexed_file_gives_its_stored_and_corrected_turns(cli, stored, opening, tmp_path):
    command = stored((0, 30, "Zoë"), (5, 6, None), (30.5, 50, "Zoë"), (55, 56, "Zoë"))
    turns = json.loads(cli(*command, "--format", "json").stdout)
    assert [(turn["start"], turn["end"], turn["label"]) for turn in turns] == [
        (0, 50, "Zoë"),
        (5, 6, "unknown-2"),
        (55, 56, "Zoë"),
    ]
    (tmp_path / "a.srt").write_bytes(CUE.format("").encode("utf-8-sig"))
    result = cli(*command, "--transcript", tmp_path / "a.srt")
    assert result.stdout_bytes == CUE.format("Zoë: ").encode("utf-8-sig")
    cli(*command, "--transcript", tmp_path / "a.srt", "--out", tmp_path / "a.txt")
    assert (tmp_path / "a.txt").read_text() == "Zoë: Hello\n"


def test_a_changed_file_or_another_count_is_heard_afresh(cli, stored, state, caplog):
    command = stored((0, 15, "Zoë"))
    assert "Zoë" not in cli(*command, "--speakers", "2").stdout
    assert "corrections, are left aside" in caplog.text
    state.db.execute("UPDATE recordings SET mtime_ns = 0")
    assert "Zoë" not in cli(*command).stdout


def test_a_terminal_gets_a_table_and_an_indexed_file_needs_no_engine(process, stored):
    ours, theirs = pty.openpty()
    streams = {"capture_output": False, "stdout": theirs, "stderr": subprocess.PIPE}
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    result = process(*stored((1, 62.5, "Ada")), env=environment, **streams)
    lines = [line.split() for line in os.read(ours, 1000).decode().splitlines()]
    os.close(ours)
    os.close(theirs)
    assert lines[1:] == [["0:00:01.0", "0:01:02.5", "Ada", "100%"]]
    assert "numpy" not in result.stderr


def test_the_suffix_chooses_the_format(cli, stored, tmp_path):
    command = stored((1, 2, "=Ada"))
    beginnings = {
        "vtt": "WEBVTT",
        "srt": "1\n00:00:01,000",
        "TextGrid": "File type",
        "x": "SPEAKER",
    }
    for suffix, beginning in beginnings.items():
        cli(*command, "--out", tmp_path / f"new/a.{suffix}")
        assert (tmp_path / f"new/a.{suffix}").read_text().startswith(beginning)
    (row,) = csv.DictReader(io.StringIO(cli(*command, "--format", "csv").stdout))
    assert (row["end"], row["label"]) == ("2.0", "'=Ada")


def test_only_our_own_unedited_file_is_replaced(cli, stored, opening, tmp_path):
    command = stored((1, 2, "Ada"))
    out = tmp_path / "a.txt"
    out.write_text("my notes")
    assert "--force" in cli(*command, "--out", out, status=1).stderr
    assert out.read_text() == "my notes"
    cli(*command, "--out", out, "--force")
    if not os.listxattr(out):
        pytest.skip("this file system has no extended attributes")
    cli(*command, "--out", out, "--format", "vtt")
    out.write_text(out.read_text().replace("Ada", "Ida"))
    cli(*command, "--out", out, status=1)
    assert "Ida" in out.read_text()


def test_mistakes_are_named_before_any_work(cli, opening, tmp_path):
    def refused(*arguments, status):
        return cli(*arguments, "--state", tmp_path / "state", status=status).stderr

    own = shutil.copy(opening, tmp_path)
    assert "recording itself" in refused("diarize", own, "--out", own, "--force", status=2)
    assert "needs --transcript" in refused("diarize", own, "--format", "txt", status=2)
    assert "2-4" in refused("diarize", own, "--speakers", "two", status=2)
    assert "is a folder" in refused("diarize", own, "--out", tmp_path, status=1)
    assert "gone.wav" in refused("diarize", tmp_path / "gone.wav", status=1)
    assert "UTF-8" in refused("diarize", own, "--transcript", own, status=1)
    for out in ("-", tmp_path / "a.rttm"):
        assert "diarize FILE" in refused("index", own, "--out", out, status=2)
    assert list(tmp_path.iterdir()) == [Path(own)]
