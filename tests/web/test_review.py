"""The archive's pages, totals, queue and corrections, through HTTP."""

import html
import io
import random
import re
from contextlib import closing
from urllib.parse import quote

import numpy as np
import pytest
import soundfile

from streamspk import bundled
from streamspk.archive.correct import correct, undo
from streamspk.archive.export.doubts import find_doubts, shown_turns
from streamspk.archive.places import Stretch, Voice
from streamspk.archive.search.lookup import find_recording
from streamspk.archive.search.queries import Filter, totals
from streamspk.audio.media import read_audio
from streamspk.store.index import recordings
from streamspk.store.speakers import find_speaker, get_person, rename_person
from streamspk.units import RATE
from streamspk.web.overview import Overview
from tests.web.made import AWKWARD, add_doubtful
from tools.bench.rig import wait_until


def add_random(state, path, rng):
    turns = [
        (4 * n, 4 * n + rng.uniform(0.5, 5), rng.randint(1, 4), rng.choice([1, 1, 0.92, 0.6]))
        for n in range(12)
    ]
    voices = [
        (rng.choice(["Ada", "Ben"]), rng.choice([1, 0.9, 0.5, 0.1]) * rng.uniform(0.97, 1))
        for _ in range(4)
    ]
    return add_doubtful(state, path, turns, voices)


def labels(state, recording):
    return [turn.label for turn in state.index().named_turns(recording, 0.8)]


def test_the_totals_and_turns_are_those_of_search_whatever_changes(enrolled, tmp_path):
    rng = random.Random(0)
    rows = [add_random(enrolled, tmp_path / "first.wav", rng)]
    with closing(Overview(enrolled.path, 0.8)) as overview:
        for step in range(40):
            row = rng.choice(rows)
            name = rng.choice(["Ada", "Eve", None])
            match step % 8:
                case 0 | 1:
                    rows.append(add_random(enrolled, tmp_path / f"{step}.wav", rng))
                case 2 | 3:
                    correct(
                        enrolled, row, Stretch(step * RATE, (step + 6) * RATE), name, False, 0.8
                    )
                    last = row
                case 4:
                    undo(enrolled, last, None)
                case 5:
                    correct(
                        enrolled,
                        row,
                        Voice(shown_turns(enrolled.db, row.id, 0.8)[0].voice),
                        "Fay",
                        True,
                        0.8,
                    )
                case 6:
                    with enrolled.transaction() as db:
                        rename_person(db, get_person(db, "Fay"), f"Fay {step}")
                case 7:
                    with enrolled.transaction() as db:
                        recordings.forget(db, [rows.pop(0).id])
            expected = {
                each.speaker: (round(each.seconds, 3), each.recordings)
                for each in totals(enrolled, Filter(0.8))
                if each.speaker
            }

            def is_current(expected=expected):
                speakers = overview.totals().speakers.items()
                found = {
                    n: (round(own.samples / RATE, 3), len(own.recording_ids))
                    for n, own in speakers
                    if own.samples
                }
                return found == expected

            wait_until(is_current, 20)
    for row in rows:
        stored = sorted(
            (*turn[:3], turn.speaker) for turn in enrolled.index().stored_turns(row, 0.8)
        )
        assert (
            sorted((*turn[:3], turn.speaker) for turn in shown_turns(enrolled.db, row.id, 0.8))
            == stored
        )


def test_a_doubtful_voice_is_one_question_without_its_unsure_turns(enrolled, tmp_path):
    turns = [(0, 5, 1, 1), (5, 10, 1, 0.98), (10, 15, 1, 0.5), (15, 20, 2, 1), (20, 25, 2, 0.83)]
    turns += [(25, 25.5, 2, 0.83), (26, 30, 3, 1), (30, 35, 4, 1)]
    voices = [("Ada", 0.85), ("Ben", 1), ("Ben", 0.7), ("Ada", 0.1)]
    recording = add_doubtful(enrolled, tmp_path / "a.wav", turns, voices)
    doubts = sorted(find_doubts(enrolled.db, recording.id, 0.8), reverse=True)
    found = [(doubt.candidate, [turn.start / RATE for turn in doubt.turns]) for doubt in doubts]
    assert found == [("Ada", [0, 5]), ("Ben", [20]), ("Ben", [26]), ("Ada", [10])]


def test_the_queue_gives_every_doubt_once_the_most_pressing_first(web, served, tmp_path):
    rng = random.Random(1)
    with served.transaction() as db:
        rows = []
        for number in range(12):
            (path := tmp_path / f"queue-{number}.wav").touch()
            turns = [
                (9 * n, 9 * n + rng.uniform(1, 8), 1, rng.uniform(0.4, 0.94)) for n in range(5)
            ]
            rows.append(add_doubtful(served, path, turns, [("Ada", 1)]))
        ranked = sorted(
            ((d, row.id) for row in rows for d in find_doubts(db, row.id, 0.8)), reverse=True
        )
    ids = {row.id for row in rows}
    wait_until(lambda: web.ask("do/doubts", {"recording": rows[-1].id}).json()["count"] == 5)
    seen = []
    while batch := web.ask("do/doubts", {"seen": [each["key"] for each in seen]}).json()[
        "questions"
    ]:
        seen += batch
    found = [
        (each["recording"], each["turns"][0]["start"]) for each in seen if each["recording"] in ids
    ]
    assert found == [(number, doubt.turns[0].start) for doubt, number in ranked]


def test_lists_are_searched_without_accents_and_have_pages(web, served, tmp_path):
    with served.transaction():
        for number in range(53):
            add_doubtful(
                served, tmp_path / f"Soire\u0301e_{number:02}.mp3", [(0, 1, 1, 1)], [("Ben", 1)]
            )
    wait_until(lambda: "53 recordings" in web.ask("recordings?q=SOIREE+ben").text)
    assert re.findall(r"e_(\d\d)\.mp3", web.ask("recordings?q=soiree&page=2").text) == [
        "50",
        "51",
        "52",
    ]
    assert "1 recording for" in web.ask(f"recordings?q={quote('soirée_07.mp3')}").text
    assert "No recording matches" in web.ask("recordings?q=soiree+nobody").text
    assert "Page 3 of" in web.ask("person?name=ben&page=3").text


def test_a_correction_shows_at_once_as_text_and_can_be_undone(web, served, tmp_path):
    turns = [(0, 4, 1, 1), (4, 8, 2, 1), (8, 12, 1, 1)]
    recording = add_doubtful(served, tmp_path / "<b>.wav", turns, [("Ada", 0.9)])
    voice = {"recording": recording.id, "voice": 1}
    both = voice | {"turns": [[0, 4 * RATE], [8 * RATE, 12 * RATE]]}
    web.ask("do/correct", voice | {"turns": [[0, 4 * RATE]], "name": AWKWARD})
    for path in (
        "people",
        f"recording?id={recording.id}",
        f"person?name={quote(AWKWARD)}",
        "recordings?q=onerror",
    ):
        text = wait_until(
            lambda path=path: AWKWARD in html.unescape(text := web.ask(path).text) and text
        )
        assert "<img" not in text and "<b>.wav" not in text

    # A page that is behind can overrule nobody, and cannot name turns that are no more.
    web.ask("do/correct", both | {"name": "Ben"}, 409)
    web.ask(
        "do/correct", {"recording": recording.id, "stretch": [6 * RATE, 10 * RATE], "name": "ben"}
    )
    assert labels(served, recording) == [AWKWARD, "unknown-2", "Ben", "Ben", "Ada"]
    web.ask("do/correct", voice | {"turns": [[8 * RATE, 12 * RATE]], "name": "Ben"}, 409)
    for _ in range(2):
        web.ask("do/undo", {"recording": recording.id})
    web.ask("do/correct", both | {"name": "unknown"})
    assert labels(served, recording) == ["unknown-1", "unknown-2", "unknown-1"]
    web.ask("do/undo", both)
    assert labels(served, recording) == ["Ada", "unknown-2", "Ada"]


def test_a_correction_teaches_only_if_asked_and_a_recurring_voice_gets_a_name(cli, web, served):
    guest = find_recording(served, str(bundled.GUEST))
    whole = {"recording": guest.id, "stretch": [0, guest.samples]}
    assert "job" not in web.ask("do/correct", whole | {"name": "Cora"}).json()
    web.ask("do/undo", whole)
    outcome = web.outcome(
        web.ask("do/correct", whole | {"name": "Cora", "learn": True}).json()["job"]
    )
    assert "Cora is now enrolled" in outcome["message"]
    wait_until(lambda: "conversation.opus" in web.ask("person?name=Cora").text)
    web.ask("do/undo", whole)
    assert find_speaker(served.db, "Cora") is None

    def recurring():
        web.ask("do/news?groups")
        return re.search(r'"voice\?id=(\d+)"', web.ask("voices?q=guest.opus").text)

    voice = int(wait_until(recurring)[1])
    assert "Closest enrolled speaker" in web.ask(f"voice?id={voice}").text
    refused = web.outcome(web.ask("do/name-voice", {"id": voice, "name": "Ben"}).json()["job"])
    assert refused["can_force"] and "--force" not in refused["message"]
    assert (
        web.outcome(web.ask("do/name-voice", {"id": voice, "name": "Dora"}).json()["job"])["name"]
        == "Dora"
    )
    wait_until(lambda: "guest.opus" in web.ask("person?name=Dora").text)
    cli("speakers", "remove", "Dora", "--yes", "--state", served.path)
    wait_until(lambda: "Dora" not in web.ask("people").text + web.ask("recordings?q=opus").text)


def test_decoded_audio_is_a_wav_of_what_was_indexed_in_any_range(web, served, mp3):
    path, samples = mp3
    (link := path.with_name("ranges.mp3")).symlink_to(path)
    recording = add_doubtful(served, link, [(0, 1, 1, 1)], [], len(samples) / RATE)
    address = f"audio?id={recording.id}"
    late = web.ask(address, None, 206, range="bytes=9700000-9700099")
    whole = web.ask(address).body
    np.testing.assert_allclose(
        soundfile.read(io.BytesIO(whole))[0], read_audio(path).clip(-1, 1), atol=1e-4
    )
    assert late.headers["content-range"] == f"bytes 9700000-9700099/{len(whole)}"
    assert late.body == whole[9_700_000:9_700_100]
    for asked, part in {
        "0-1": whole[:2],
        "-5": whole[-5:],
        f"{len(whole) - 3}-{10**9}": whole[-3:],
    }.items():
        assert web.ask(address, None, 206, range=f"bytes={asked}").body == part
    web.ask(address, None, 416, range=f"bytes={len(whole)}-")
    assert soundfile.info(io.BytesIO(web.ask("enrolled?name=ada").body)).duration == pytest.approx(
        15
    )
