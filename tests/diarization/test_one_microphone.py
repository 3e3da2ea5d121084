"""Floors under the figures for people who share a microphone, on real speech and with CAM++."""

import numpy as np
import pytest

from streamspk.audio.media import read_audio
from streamspk.diarization.pipeline import Pipeline
from streamspk.evaluation.timelines import Span, Tally, tally
from streamspk.model.profile import derive_profile
from streamspk.names import label
from streamspk.scoring.roster import Enrolled
from streamspk.speakers.cleaning import clean_clips
from streamspk.units import RATE
from tests.diarization.test_engines import indexed, live

PEOPLE = 8


def halves(folder):
    return [read_audio(path) for path in sorted(folder.iterdir())]


@pytest.fixture(scope="module")
def men(data):
    """Two halves of speech of each of some men in one studio."""
    return list(map(halves, sorted((data / "dev/studios/an4").glob("m-*"))[:PEOPLE]))


def interview(host, guest):
    """Each speaks twice, with no pause between them. Gives the audio and its turns."""
    parts = [np.array_split(speech[: 16 * RATE], 2) for speech in (host, guest)]
    turns = [part for pair in zip(*parts, strict=True) for part in pair]
    edges = np.cumsum([0, *map(len, turns)]).tolist()
    return np.concatenate(turns), list(map(Span, edges, edges[1:], ("host", "guest") * 2))


def test_a_host_and_a_guest_are_told_apart_and_only_the_host_is_named(verified, men):
    tallies = {indexed: [], live: []}
    for (enrollment, host), guest in zip(men[::2], men[1::2], strict=True):
        pipeline = Pipeline(verified, [Enrolled(1, "host", derive_profile(verified, [enrollment]))])
        audio, reference = interview(host, np.concatenate(guest))
        for turns_of, found in tallies.items():
            turns = turns_of(pipeline, [audio])
            spans = [Span(t.start, t.end, label(t.naming.speaker, t.voice)) for t in turns]
            found.append(tally(reference, spans, "host".__eq__))
            assert turns_of is live or len({turn.voice for turn in turns}) == 2
    offline, online = (Tally.sum(found).figures() for found in tallies.values())
    assert offline["wrong_name"] < 3 and offline["named"] > 85 and offline["der"] < 9
    assert online["wrong_name"] < 4 and online["named"] > 75 and online["der"] < 15
    assert offline["der"] <= online["der"]


def test_enrollment_keeps_the_main_voice_of_an_interview(verified, men):
    main, guest = np.concatenate(men[0])[: 42 * RATE], men[1][0][: 10 * RATE]
    audio = np.concatenate((main[: 20 * RATE], guest, main[20 * RATE :]))
    cleaned = clean_clips(verified, [audio])
    assert cleaned.other_voices_s == pytest.approx(10, abs=1.5)
    assert cleaned.rival is None


def test_enrollment_keeps_an_actor_in_six_moods_whole(verified, data):
    for folder in sorted((data / "dev/studios/crema").iterdir())[::15]:
        cleaned = clean_clips(verified, [halves(folder)[0][: 45 * RATE]])
        assert cleaned.other_voices_s < 0.1 * cleaned.kept_s
