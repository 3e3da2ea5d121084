"""Searching the index by name, by example and by recurring voice."""

import subprocess
import sys
from datetime import datetime, timedelta

import numpy as np
import pytest
import soundfile

from streamspk import bundled
from streamspk.archive.search.grouping import Groups, choose_seeds
from streamspk.audio.media import read_audio
from streamspk.diarization.offline import diarize
from streamspk.state.matching import put_voices
from streamspk.store.index.recordings import live_recording, update_live
from streamspk.store.index.turns import add_turn
from tests.archive.made import assert_finds


def test_a_name_finds_the_turns_that_the_engine_named(indexed, lines, show):
    hits = lines(indexed, "search", "ada")
    assert_finds(hits, "Ada")
    assert {(hit["recording"], hit["speaker"]) for hit in hits} == {(str(show), "Ada")}
    pipeline = indexed.pipeline()
    heard = diarize(pipeline, [read_audio(show)])
    matches = pipeline.roster.match_voices(heard.voiceprints)
    namings = {t: matches[t.voice].naming(0.8, t.membership) for t in heard.turns}
    named = [turn for turn in heard.turns if namings[turn].speaker == "Ada"]
    expected = [
        (turn.start / 16_000, turn.end / 16_000, namings[turn].confidence) for turn in named
    ]
    np.testing.assert_allclose(
        [(hit["start"], hit["end"], hit["confidence"]) for hit in hits], expected, atol=1e-3
    )


def test_filters_narrow_a_search(cli, indexed, lines):
    hits = lines(indexed, "search", "Ada")
    for pattern, found in [
        ("SHOW_2024", hits),
        ("audio/*.flac", hits),
        ("show*", hits),
        ("*.wav", []),
        ("old/", []),
    ]:
        assert lines(indexed, "search", "Ada", "--path", pattern) == found
    assert lines(indexed, "search", "Ada", "--least-confidence", 1) == []
    assert lines(indexed, "search", "Ada", "--since", "2024-03-01", "--until", "2024-03-01") == hits
    assert lines(indexed, "search", "Ada", "--until", "2024-02-29") == []
    on_air = datetime(2024, 3, 1, 18) + timedelta(seconds=hits[-1]["start"])
    assert datetime.fromisoformat(hits[-1]["start_time"]) == on_air.astimezone()
    assert (
        lines(indexed, "search", "Ada", "--since", (on_air + timedelta(seconds=0.01)).isoformat())
        == hits[-1:]
    )
    assert "did you mean 'Ada'" in cli("search", "Adah", "--state", indexed.path, status=1).stderr
    assert "2024-03-01 18:00:" in cli("search", "Ada", "--state", indexed.path).stdout


def test_totals_add_up_the_turns(indexed, lines):
    totals = {row["speaker"]: row for row in lines(indexed, "search", "--totals")}
    assert set(totals) == {"Ada", "Ben", None}
    hits = lines(indexed, "search", "Ben")
    seconds = pytest.approx(sum(hit["end"] - hit["start"] for hit in hits), abs=0.01)
    assert totals["Ben"] == {
        "speaker": "Ben",
        "seconds": seconds,
        "turns": len(hits),
        "recordings": 1,
    }
    assert totals[None]["recordings"] == 2
    assert lines(indexed, "search", "Ben", "--totals") == [totals["Ben"]]


def test_the_totals_of_two_ranges_add_up_wherever_they_are_cut(indexed, lines):
    whole = {row["speaker"]: row for row in lines(indexed, "search", "--totals")}
    for second in (3, 17, 30, 44):
        cut = f"2024-03-01T18:00:{second:02}"
        parts = [
            row
            for option in ("--until", "--since")
            for row in lines(indexed, "search", "--totals", option, cut)
        ]
        for speaker, row in whole.items():
            own = [part for part in parts if part["speaker"] == speaker]
            assert sum(part["turns"] for part in own) == row["turns"]
            assert sum(part["seconds"] for part in own) == pytest.approx(row["seconds"], abs=0.002)


def test_an_example_finds_someone_who_is_not_enrolled(indexed, lines):
    assert_finds(lines(indexed, "search", "--like", bundled.GUEST, "--path", "show"), "guest")


def test_a_live_turn_is_found_by_its_own_air_time(enrolled, lines):
    pipeline = enrolled.pipeline()
    with enrolled.transaction() as db:
        live = live_recording(db, "radio", "r1")
        put_voices(
            db,
            live,
            {1: pipeline.recogniser.voiceprint(read_audio(bundled.BEN))},
            pipeline,
            enrolled.revision(),
        )
        update_live(db, live, 0, aired=0)
        for _ in range(2):
            add_turn(db, live, 1, 16_000, 48_000, 1.0, aired=1_709_312_400)
        add_turn(db, live, 2, 48_000, 64_000, 1.0)
    (hit,) = lines(enrolled, "search", "Ben", "--since", "2024-03-01T17:00Z")
    assert (hit["recording"], hit["start"], hit["end"]) == ("radio/r1", 1, 3)
    assert [row["seconds"] for row in lines(enrolled, "search", "--totals")] == [2, 1]


def test_a_search_by_name_loads_no_engine(indexed):
    code = "import sys; from streamspk.cli.main import build"
    code += "; build()(sys.argv[1:], standalone_mode=False)"
    code += "; print(sorted({'numpy', 'numba', 'scipy', 'av', 'jinja2'} & set(sys.modules)))"
    said = subprocess.check_output(
        [sys.executable, "-c", code, "search", "Ada", "--state", indexed.path], text=True
    )
    assert "Ada" in said
    assert said.endswith("[]\n")


def test_a_recurring_voice_is_listed_heard_and_named(cli, indexed, lines, tmp_path):
    (voice,) = lines(indexed, "voices", "list", "--clips", tmp_path / "clips")
    assert voice["recordings"] == len(voice["samples"]) == 2
    for sample in voice["samples"]:
        source = read_audio(sample["recording"])[
            round(sample["start"] * 16_000) : round(sample["end"] * 16_000)
        ]
        assert np.corrcoef(soundfile.read(sample["clip"])[0], source)[0, 1] > 0.999
    assert_finds(lines(indexed, "search", "--voice", voice["id"], "--path", "show"), "guest")
    assert (
        "no recurring voice 99"
        in cli("voices", "name", 99, "Cora", "--state", indexed.path, status=1).stderr
    )
    assert (
        "of 2 recordings"
        in cli("voices", "name", voice["id"], "Cora", "--state", indexed.path).stdout
    )
    assert_finds(lines(indexed, "search", "Cora", "--path", "show"), "guest")
    assert lines(indexed, "voices", "list") == []


def test_voices_beyond_the_seeds_join_their_groups():
    rng = np.random.default_rng(0)
    people = np.concatenate([np.repeat(np.arange(5), 100), np.arange(5, 505)])
    vectors = (rng.normal(size=(505, 64))[people] + 0.4 * rng.normal(size=(1000, 64))).astype(
        np.float32
    )
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    # The regulars' voices are the shortest of all, but add up.
    seeds = choose_seeds(np.where(people < 5, 100, 300), max_seeds=200)
    groups = Groups(lambda a, b: 40 * (a @ b.T - 0.5), vectors[seeds])
    labels = groups.sort(vectors)[0]
    for person in range(5):
        assert np.array_equal(labels == labels[100 * person], people == person)
