"""A known number of speakers, on made-up directions and on the demo's voices."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamspk import bundled, tuning
from streamspk.diarization.clustering import Items, cluster
from streamspk.diarization.counting import cluster_at_least, group_voices
from streamspk.diarization.offline import diarize
from streamspk.errors import StreamspkError
from streamspk.evaluation.timelines import Span, tally
from streamspk.labels.rttm import read_rttm
from streamspk.scoring.calibration import ScoreCalibration
from streamspk.speaker_count import SpeakerCount, parse_count
from streamspk.units import RATE

CALIBRATION = ScoreCalibration(half_s=1.5, threshold=0.5, slope=25.0)
DIMENSIONS = 200


def people(*cosines_with_first, seed=0):
    """The first person's direction, and the others'."""
    axes = np.linalg.qr(np.random.default_rng(seed).normal(size=(DIMENSIONS, 9)))[0].T
    others = (
        c * axes[0] + np.sqrt(1 - c * c) * axes[n] for n, c in enumerate(cosines_with_first, 1)
    )
    return np.array([axes[0], *others])


def items_of(voices, who, seconds=3.0, seed=0):
    seconds = np.broadcast_to(seconds, len(who)).astype(float)
    noise = np.random.default_rng(seed).normal(size=(len(who), DIMENSIONS)) / DIMENSIONS**0.5
    directions = voices[who] + noise * np.sqrt(CALIBRATION.half_s / seconds)[:, None]
    sums = directions * (seconds / np.linalg.norm(directions, axis=1))[:, None]
    return Items(sums @ sums.T, seconds, seconds**2, np.zeros(len(who)))


def same_partition(labels, who):
    return len(set(zip(labels, who, strict=True))) == len(set(labels)) == len(set(who))


def test_two_alike_people_who_were_merged_are_parted():
    who = np.tile([0, 0, 0, 1, 1], 8)
    arguments = items_of(people(0.8), who), np.zeros(len(who)), CALIBRATION
    assert cluster(*arguments).labels.max() == 0
    assert same_partition(cluster_at_least(2, *arguments).labels, who)


def test_earlier_voices_stay_apart_although_an_announcement_fills_the_count():
    who = np.array([0, 1, 2, *np.tile([0, 0, 1], 8)])
    items = items_of(people(0.8, 0), who, [200, 200, *[3] * 25])
    assert cluster(items, np.zeros(25), CALIBRATION).labels.max() == 1
    assert same_partition(cluster_at_least(2, items, np.zeros(25), CALIBRATION).labels, who)


def test_splitting_one_person_costs_no_piece_its_membership():
    labels, posteriors = cluster_at_least(
        2, items_of(people(), [0] * 30), np.zeros(30), CALIBRATION
    )
    assert labels.max() == 1
    assert posteriors[np.arange(30), labels].min() > 0.9


def test_one_persons_parts_are_merged_first_and_a_stranger_only_in_doubt():
    voices = items_of(people(0.1, 0.1), [0, 1, 0, 2], [300, 200, 100, 8])
    into, sureness = group_voices(voices, SpeakerCount(3, 3), CALIBRATION)
    assert into.tolist() == [0, 1, 0, 3]
    assert sureness.min() > 0.99
    assert group_voices(voices, SpeakerCount(2, 9), CALIBRATION).into.tolist() == [0, 1, 0, 3]
    into, sureness = group_voices(voices, SpeakerCount(2, 2), CALIBRATION)
    assert into[3] != 3
    assert sureness[3] < 0.8


def test_the_count_alone_gives_an_alike_stranger_no_name():
    """However nearly they pass as one person."""
    merged = []
    for cosine in np.linspace(0.5, 0.9, 40):
        voices = items_of(people(cosine), [0, 1], [100, 60])
        if group_voices(voices, SpeakerCount(1, 1), CALIBRATION).sureness[1] >= 0.8:
            merged.append(cluster(voices, np.zeros(2), CALIBRATION).labels.max() == 0)
    assert 0 < len(merged) < 40
    assert all(merged)


@settings(max_examples=25)
@given(st.lists(st.integers(0, 3), min_size=1, max_size=12), st.integers(1, 6))
def test_any_count_is_met_if_there_are_enough_pieces(who, count):
    items = items_of(people(0.1, 0.5, 0.8), who)
    labels, posteriors = cluster_at_least(count, items, np.zeros(len(who)), CALIBRATION)
    assert len(set(labels)) == labels.max() + 1 >= min(count, len(who))
    assert ((posteriors >= 0) & (posteriors <= 1.000001)).all()
    into, _ = group_voices(items, SpeakerCount(count, count), CALIBRATION)
    assert len(set(into)) == min(count, len(who))


def test_the_count_is_of_the_whole_recording_and_not_of_each_chapter(
    pipeline, conversation, monkeypatch
):
    monkeypatch.setattr(tuning, "CHAPTER_CELLS", 80)  # the guest comes only in the second
    found = diarize(pipeline, [conversation], SpeakerCount(3, 3))
    assert list(found.voiceprints) == [1, 2, 3]
    reference = [Span(s.start, s.end, s.speaker) for s in read_rttm(bundled.REFERENCE)]
    spans = [Span(turn.start, turn.end, str(turn.voice)) for turn in found.turns]
    assert tally(reference, spans, lambda _: False).figures()["der"] < 10


@pytest.mark.parametrize("seconds", [0, 1.5])
def test_too_little_speech_gives_fewer_voices(pipeline, conversation, seconds):
    found = diarize(pipeline, [conversation[: round(seconds * RATE)]], SpeakerCount(4, 4))
    assert len(found.voiceprints) == (seconds > 0)


def test_a_count_as_people_write_it():
    ranges = ["2-4", "2 \u2013 4", "2 to 4", (2, 4), [2, 4]]
    assert set(map(parse_count, ranges)) == {(2, 4)}
    assert set(map(parse_count, [2, " 2 ", "2.0", "2,0", np.int64(2)])) == {(2, 2)}
    assert parse_count("2+") == parse_count((2, None)) == (2, None)
    for wrong in (0, -1, "4-2", "two", "2.5", "", 101, True, "2-4-6"):
        with pytest.raises(StreamspkError, match="number of speakers"):
            parse_count(wrong)
