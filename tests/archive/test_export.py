"""The export formats, and the names of exported files."""

import csv
import html
import json
from pathlib import Path

import pympi
import pytest
import webvtt
from hypothesis import given
from hypothesis import strategies as st
from praatio import textgrid
from pyannote.database.util import load_rttm

from streamspk.archive.export.files import stems
from streamspk.atomic import replacing, write_file
from streamspk.errors import StreamspkError
from streamspk.labels.rttm import read_rttm
from streamspk.store.index.recordings import live_recording
from streamspk.store.index.rows import Recording
from tests.archive.made import add_recording

NAMES = [
    "Zoë van der Berg",
    "NA",
    "null",
    "007",
    "<b>R&D</b> --> x",
    '"Bo" O\'Neil, Jr.',
    "=1+1",
    "李 明",
    None,
]
# The second turn touches the first, and the last lies beyond ten hours.
STARTS = [0, 24_000, *(100_000 * n + 160 for n in range(1, len(NAMES) - 2)), 16_000 * 36_001]
TURNS = [(start, start + 24_000, name) for start, name in zip(STARTS, NAMES, strict=True)]
WANTED = [(start / 16_000, end / 16_000, name or "unknown-9") for start, end, name in TURNS]


def from_rttm(path):
    ((uri, annotation),) = load_rttm(path).items() or [(None, None)]
    assert uri in (None, "été_1")
    return (
        [(s.start, s.end, label) for s, _, label in annotation.itertracks(yield_label=True)]
        if uri
        else []
    )


def from_vtt(path):
    def seconds(time):
        return 3600 * time.hours + 60 * time.minutes + time.seconds + time.milliseconds / 1000

    cues = webvtt.read(path)
    assert all(cue.voice == cue.text for cue in cues)
    return [
        (seconds(cue.start_time), seconds(cue.end_time), html.unescape(cue.text)) for cue in cues
    ]


def from_eaf(path):
    eaf = pympi.Eaf(str(path))
    found = [
        (*row, tier)
        for tier in eaf.get_tier_names()
        for row in eaf.get_annotation_data_for_tier(tier)
    ]
    assert all(value == tier for *_, value, tier in found)
    return [(start / 1000, end / 1000, value) for start, end, value, _ in found]


def from_textgrid(path):
    return [
        tuple(entry)
        for tier in textgrid.openTextgrid(str(path), False).tiers
        for entry in tier.entries
    ]


def from_audacity(path):
    with path.open(encoding="utf-8") as file:
        return [
            (float(a), float(b), name)
            for a, b, name in csv.reader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
        ]


def from_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return [
            (float(row["start"]), float(row["end"]), row["label"]) for row in csv.DictReader(file)
        ]


def from_jsonl(path):
    return [
        (r["start"], r["end"], r["label"])
        for r in map(json.loads, path.read_text("utf-8").splitlines())
    ]


RTTM_SPELLING = {name: name.replace(" ", "_") for name in NAMES[:-1]} | {
    "NA": "NA_",
    "null": "null_",
}
RTTM_SPELLING[NAMES[5]] = "“Bo\"_O'Neil,_Jr."


@pytest.mark.parametrize(
    ("format_", "suffix", "read", "spelling"),
    [
        ("rttm", "rttm", from_rttm, RTTM_SPELLING),
        ("vtt", "vtt", from_vtt, {}),
        ("eaf", "eaf", from_eaf, {}),
        ("textgrid", "TextGrid", from_textgrid, {}),
        ("audacity", "txt", from_audacity, {}),
        ("csv", "csv", from_csv, {"=1+1": "'=1+1"}),
        ("jsonl", "jsonl", from_jsonl, {}),
    ],
)
def test_an_independent_reader_gets_every_turn_and_name(
    cli, state, tmp_path, format_, suffix, read, spelling
):
    add_recording(state, "/a\n\u2028\udcff&/été 1.wav", TURNS)
    add_recording(state, "/a/silent.wav", [])
    cli("export", "--out", tmp_path / "out", "--format", format_, "--state", state.path)
    found = sorted(
        (round(a, 6), round(b, 6), name) for a, b, name in read(tmp_path / f"out/été 1.{suffix}")
    )
    assert found == [(start, end, spelling.get(name, name)) for start, end, name in WANTED]
    assert read(tmp_path / f"out/silent.{suffix}") == []
    assert len(list((tmp_path / "out").iterdir())) == 2


def test_our_own_reader_gets_back_the_names_that_look_like_missing_values(cli, state, tmp_path):
    add_recording(state, "/NA.wav", TURNS[1:3])
    cli("export", "--out", tmp_path, "--state", state.path)
    assert [(s.recording, s.speaker) for s in read_rttm(tmp_path / "NA.rttm")] == [
        ("NA", "NA"),
        ("NA", "null"),
    ]


def test_names_that_would_collide_are_told_apart(cli, state, tmp_path):
    for path in ("/x/a.wav", "/x/a.mp3", "/x/b.wav", "/y/b.wav", "/x/c.wav", f"/x/{'é' * 125}.wav"):
        add_recording(state, path, [])
    add_recording(state, "/x/2024/c.wav", [], relative="2024/c.wav")
    for channel in (1, 2):
        add_recording(state, "/x/d.wav", [], channel=channel)
    live_recording(state.db, "..", "run")
    cli("export", "--out", tmp_path / "out", "--state", state.path)
    written = {str(path.relative_to(tmp_path / "out"))[:-5] for path in tmp_path.rglob("*.rttm")}
    long = f"{'é' * 50}.6"
    assert written == {
        "a.wav",
        "a.mp3",
        "x/b.wav",
        "y/b.wav",
        "c",
        "2024/c",
        "d.ch1",
        "d.ch2",
        "__/run",
        long,
    }


PARTS = st.sampled_from(
    ["a", "A", "a.wav", "A.WAV", "a.wav.mp3", "a.ch1.wav", "a.1.wav", "é.wav", "e\u0301.wav"]
)


@given(
    st.lists(
        st.tuples(st.lists(PARTS, min_size=1, max_size=3), st.integers(1, 3), st.integers(0, 1)),
        max_size=12,
    )
)
def test_no_two_recordings_share_an_export(files):
    blank = Recording(*[None] * len(Recording._fields))
    rows = [
        blank._replace(
            id=n,
            name="/" + "/".join(parts),
            path=b"/",
            relative="/".join(parts[-depth:]),
            channel=channel,
        )
        for n, (parts, depth, channel) in enumerate(files)
    ]
    names = stems(rows)
    assert len({name.casefold() for name in names.values()}) == len(rows)
    assert not any(Path(name).is_absolute() for name in names.values())


def test_a_file_appears_whole_or_not_at_all(tmp_path):
    write_file(tmp_path / "a.txt", "old")
    with pytest.raises(KeyboardInterrupt), replacing(tmp_path / "a.txt") as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert [(path.name, path.read_text("utf-8")) for path in tmp_path.iterdir()] == [
        ("a.txt", "old")
    ]
    with pytest.raises(StreamspkError, match=r"cannot write .*a\.txt/b"):
        write_file(tmp_path / "a.txt/b", "")
