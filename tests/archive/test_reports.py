"""Airtime by day, stream and recording, a recording's turns, and clips."""

import csv
import io
import json
from collections import Counter
from datetime import datetime

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

import streamspk
from streamspk.archive.clips import _cut
from streamspk.audio.media import read_audio
from streamspk.store.index import recordings, turns
from streamspk.units import RATE
from tests.archive.made import add_heard

MIDNIGHT = datetime(2024, 3, 2).timestamp()
TALK = [(0, 10, "Abigail_Spencer"), (10, 40, "Ben"), (40, 45, 3), (45, 52, 4), (52, 55, 3)]


@pytest.fixture
def run(cli, state):
    """Runs a command on three files, one of them across midnight, and two runs of a stream."""
    add_heard(state, "/early.wav", TALK[:2], aired=MIDNIGHT - 3600)
    add_heard(state, "/late.wav", TALK, aired=MIDNIGHT - 30)
    add_heard(state, "/=undated.wav", [(0, 7, "Zoë Ball")])
    with state.transaction() as db:
        for name, aired in (("r1", MIDNIGHT - 1), ("r2", None)):
            live = recordings.live_recording(db, "studio", name)
            turns.add_turn(db, live, 1, 0, 4 * RATE, 1.0, aired)
    return lambda *arguments, **options: cli(*arguments, "--state", state.path, **options)


def rows(run, *arguments):
    lines = run(*arguments, "--json").stdout.splitlines()
    return [tuple(json.loads(line).values()) for line in lines]


def test_airtime_by_day_shares_midnight_and_keeps_what_has_no_date(run):
    assert rows(run, "search", "--totals", "--by", "day") == [
        ("2024-03-01", "Ben", 50, 2, 2),
        ("2024-03-01", "Abigail_Spencer", 20, 2, 2),
        ("2024-03-01", None, 1, 1, 1),
        ("2024-03-02", "Ben", 10, 0, 1),
        ("2024-03-02", None, 18, 3, 2),
        (None, "Zoë Ball", 7, 1, 1),
        (None, None, 4, 1, 1),
    ]
    table = run("search", "ben", "--totals", "--by", "day").stdout.splitlines()
    assert [line.split()[:3] for line in table] == [
        ["day", "speaker", "airtime"],
        ["2024-03-01", "Ben", "0:00:50"],
        ["2024-03-02", "Ben", "0:00:10"],
    ]


def test_airtime_by_stream_and_by_recording(run):
    by_stream = rows(run, "search", "--totals", "--by", "stream")
    assert by_stream[:2] == [("studio", None, 8, 2, 2), (None, "Ben", 60, 2, 2)]
    text = run("search", "--totals", "--by", "recording", "--csv", "--path", "*.wav").stdout
    assert list(csv.reader(io.StringIO(text.removeprefix("\ufeff"))))[:4] == [
        ["recording", "channel", "speaker", "seconds", "turns"],
        ["/=undated.wav", "", "Zoë Ball", "7.0", "1"],
        ["/early.wav", "", "Ben", "30.0", "1"],
        ["/early.wav", "", "Abigail_Spencer", "10.0", "1"],
    ]


@pytest.mark.parametrize("by", ["day", "stream", "recording"])
@pytest.mark.parametrize(
    "options", [(), ("--since", "2024-03-01T23:59:35", "--until", "2024-03-02T00:00:02")]
)
def test_every_report_adds_up_to_the_totals(run, by, options):
    seconds, counts = Counter(), Counter()
    for line in run("search", "--totals", "--by", by, *options, "--json").stdout.splitlines():
        row = json.loads(line)
        seconds[row["speaker"]] += row["seconds"]
        counts[row["speaker"]] += row["turns"]
    whole = rows(run, "search", "--totals", *options)
    assert {(who, seconds[who], counts[who]) for who in seconds} == {row[:3] for row in whole}


def test_a_recordings_turns_and_each_unknown_voices_talk_time(run):
    assert [row[2:4] for row in rows(run, "turns", "late")] == [turn[:2] for turn in TALK]
    assert rows(run, "turns", "late", "--totals")[2:] == [
        ("unknown-3", None, 8, 2, 40),
        ("unknown-4", None, 7, 1, 45),
    ]
    label, _, _, first = run("turns", "late", "--totals").stdout.splitlines()[-1].split()
    assert f"{label} is now Dan" in run("correct", "late", first, "Dan").stdout


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("abigail", "Abigail_Spencer"),
        ("spenser", "Abigail_Spencer"),
        ("zoe", "Zoë Ball"),
        ("dan", "Dan Ek' or 'Dan Fry"),
    ],
)
def test_part_of_a_name_suggests_the_whole(run, typed, offered):
    run("correct", "late", 41, "Dan Ek")
    run("correct", "late", 46, "Dan Fry")
    assert f"did you mean '{offered}'?" in run("search", typed, status=1).stderr


def test_clips_hold_the_turns_audio_and_replace_nothing_else(cli, indexed, lines, show, tmp_path):
    folder = tmp_path / "clips"
    source = read_audio(show)
    for _ in range(2):
        hits = lines(indexed, "search", "Ada", "--clips", folder)
    files = sorted(folder.glob(f"{show.stem}_0-00-*.wav"))
    for hit, file in zip(hits, files, strict=True):
        expected = source[round(hit["start"] * RATE) : round(hit["end"] * RATE)]
        np.testing.assert_allclose(soundfile.read(file)[0], expected, atol=1e-4)
    with streamspk.open(indexed.path) as opened:
        assert opened.write_clips(opened.search("Ada"), folder) == files
    files[0].write_bytes(b"edited")
    told = cli("search", "Ada", "--clips", folder, "--state", indexed.path, status=1).stderr
    assert f"{files[0]} is in the way" in told
    assert files[0].read_bytes() == b"edited"


def test_turns_without_audio_are_named_and_get_no_clip(run, tmp_path):
    run("correct", "r1", 1, "Ben")
    told = run("search", "Ben", "--clips", tmp_path / "clips", status=1).stderr
    assert "/late.wav has moved" in told and "1 live turn" in told
    assert not (tmp_path / "clips").exists()


@given(
    st.sets(st.tuples(st.integers(0, 49), st.integers(1, 30)), max_size=4),
    st.sets(st.integers(1, 49)),
)
def test_clips_do_not_depend_on_the_chunks(places, cuts):
    audio = np.arange(50, dtype=np.float32)
    spans = sorted((start, start + length) for start, length in places)
    found = {span: list(clip) for span, clip in _cut(np.split(audio, sorted(cuts)), spans)}
    assert found == {span: list(audio[slice(*span)]) for span in spans}
