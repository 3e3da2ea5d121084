"""Overlapped speech goes to both speakers, and into nobody's voiceprint."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamspk.diarization.overlap import with_overlaps
from streamspk.diarization.pieces import Piece, PieceCutter
from streamspk.diarization.resegmentation import ClusterTurn
from streamspk.model.extractor import CELL_S, Cells


def cells_with(*overlaps):
    odds = np.full(400, -5, np.float32)
    for start, end in overlaps:
        odds[start:end] = 5
    return Cells(np.ones_like(odds), odds, odds, *[np.empty((len(odds), 0))] * 5)


def spans(turns, *overlaps):
    given = [ClusterTurn(*turn, 1.0) for turn in turns]
    return [turn[:3] for turn in with_overlaps(cells_with(*overlaps), given)]


def test_two_turns_that_meet_in_an_overlap_both_get_it():
    assert spans([(0, 20, 0), (20, 40, 1)], (17, 22)) == [(0, 22, 0), (17, 40, 1)]


def test_an_interjection_goes_to_the_voice_that_is_heard_nearest():
    turns = [(0, 10, 2), (10, 60, 0), (60, 70, 1)]
    assert spans(turns, (45, 50)) == [*turns[:2], (45, 50, 1), turns[2]]


def test_a_guessed_second_speaker_is_less_sure():
    turns = [ClusterTurn(*turn, 1.0) for turn in ((0, 10, 2), (10, 60, 0), (60, 70, 1))]
    of_two = with_overlaps(cells_with((45, 50)), turns[1:])[1].membership
    of_three = with_overlaps(cells_with((45, 50)), turns)[2].membership
    assert of_three < 0.8 < of_two < 1


def test_a_voice_that_is_alone_does_not_overlap_itself():
    turns = [(0, 20, 0), (20, 40, 0)]
    assert spans(turns, (17, 22)) == turns


@given(
    st.lists(st.integers(0, 400), unique=True, min_size=2),
    st.lists(st.tuples(st.integers(0, 390), st.integers(1, 30))),
    st.randoms(use_true_random=False),
)
def test_speech_is_only_added_and_only_where_several_speak(edges, overlaps, chance):
    turns = [(start, end, chance.randrange(3)) for start, end in pairwise(sorted(edges))]
    overlaps = [(start, start + length) for start, length in overlaps]
    found = spans(turns, *overlaps)

    def heard(some):
        return [(cell, label) for start, end, label in some for cell in range(start, end)]

    assert [turn[0] for turn in found] == sorted(turn[0] for turn in found)
    assert len(set(heard(found))) == len(heard(found))
    assert set(heard(turns)) <= set(heard(found))
    for cell, _ in set(heard(found)) - set(heard(turns)):
        assert any(start - 2 <= cell < end + 2 for start, end in overlaps)


def test_overlapped_cells_stay_out_of_voiceprints(pipeline, conversation):
    cells = pipeline.recogniser.cells(conversation)
    cells.overlap_odds[:] = -5
    cells.overlap_odds[5::20] = cells.overlap_odds[60:110] = 5
    cutter = PieceCutter(pipeline)
    steps = [*cutter.push(cells), *cutter.finish()]
    pieces = {step.cut.start: step for step in steps if isinstance(step, Piece)}
    assert any(cells.where(slice(at, piece.end)).speech.size == 0 for at, piece in pieces.items())
    for start, piece in pieces.items():
        alone = cells.where(slice(start, piece.end)).speech
        assert piece.voiceprint.seconds == pytest.approx(alone.size * CELL_S, abs=2.5 * CELL_S)
    first = cells.where(slice(min(pieces), pieces[min(pieces)].end))
    assert first.is_overlap.any()
    np.testing.assert_allclose(
        pieces[min(pieces)].voiceprint.embedding.values, first.speech.embedding.values, atol=1e-4
    )
