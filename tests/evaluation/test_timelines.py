"""Naming, diarization and change errors against a reference."""

import numpy as np
import pytest
from pyannote.core import Annotation, Segment
from pyannote.metrics.diarization import DiarizationErrorRate
from pyannote.metrics.identification import IdentificationErrorRate

from streamspk.evaluation.timelines import Span, Tally, tally
from streamspk.units import RATE

pytestmark = pytest.mark.filterwarnings("ignore:'uem' was approximated")
HOSTS = {"a", "b", "c"}


def conversation(rng, labels):
    starts = np.cumsum(rng.integers(RATE // 4, 4 * RATE, 40))
    return [
        Span(int(at), int(at + rng.integers(RATE // 4, 5 * RATE)), str(rng.choice(labels)))
        for at in starts
    ]


def annotation(spans, rename=lambda label: label):
    turns = Annotation()
    for track, span in enumerate(spans):
        if rename(span.label):
            turns[Segment(span.start / RATE, span.end / RATE), track] = rename(span.label)
    return turns


def test_the_figures_agree_with_pyannote():
    rng = np.random.default_rng(0)
    tallies = []
    der = DiarizationErrorRate(collar=0.5)
    naming = IdentificationErrorRate(collar=0.5)
    names = IdentificationErrorRate()
    for recording in range(5):
        true = conversation(rng, list("abxy"))
        shifted = [Span(s.start + 3000, s.end + 3000, s.label.replace("x", "z")) for s in true[5:]]
        found = (shifted + conversation(rng, list("acuvw"))[:12]) * (recording > 0)
        tallies.append(tally(true, found, HOSTS.__contains__))
        der(annotation(true), annotation(found))
        naming(
            *(
                annotation(spans, lambda n: n if n in HOSTS else "unknown")
                for spans in (true, found)
            )
        )
        *_, scored = naming.uemify(
            annotation(true), annotation(found), collar=0.5, returns_uem=True
        )
        names(
            *(annotation(spans, lambda n: n in HOSTS and n) for spans in (true, found)), uem=scored
        )
    wrong = names["confusion"] + names["false alarm"]
    figures = Tally.sum(tallies).figures()
    expected = [
        abs(naming),
        wrong / (wrong + names["correct"]),
        names["correct"] / names["total"],
        abs(der),
    ]
    assert list(figures.values())[:4] == pytest.approx(100 * np.array(expected), abs=0.01)


def test_a_change_is_found_once_and_only_near_its_gap():
    def spans(*rows):
        return [Span(int(start * RATE), int(end * RATE), label) for start, end, label in rows]

    true = spans((0, 4, "a"), (5, 10, "b"), (10, 15, "a"))
    found = spans((0, 3.6, "u"), (3.6, 5.4, "v"), (5.4, 9, "u"), (10.6, 15, "v"))
    assert tally(true, found, HOSTS.__contains__).figures()["change_f1"] == 40


def test_nothing_against_nothing_has_no_errors():
    assert set(tally([], [], HOSTS.__contains__).figures().values()) == {0}
