"""Corrections, totals and exports of turns that overlap."""

import pytest
from praatio import textgrid
from pyannote.database.util import load_rttm

from streamspk.archive.overlay import overlay
from streamspk.store.index import turns
from streamspk.store.index.corrections import Correction
from streamspk.store.index.rows import StoredTurn
from streamspk.units import RATE

BEN = 2  # his voice's number


@pytest.fixture
def run(cli, indexed, show):
    """Runs a command on a state in which Ben speaks from 3 to 5 s, within Ada's first turn."""
    (recording,) = (row for row in indexed.index().recordings() if row.name == str(show))
    with indexed.transaction() as db:
        turns.add_turns(db, recording.id, [StoredTurn(3 * RATE, 5 * RATE, BEN, 1.0)])
    return lambda *arguments: cli(*arguments, "--state", indexed.path)


def heard_at(hits, second):
    return [hit for hit in hits if hit["start"] <= second < hit["end"]]


def test_both_speakers_are_exported(run, show, tmp_path):
    for form in ("rttm", "textgrid"):
        run("export", "--out", tmp_path / "out", "--format", form)
    (annotation,) = load_rttm(next(tmp_path.rglob(f"{show.stem}.rttm"))).values()
    assert tuple(annotation.get_overlap()[0]) == (3, 5)
    grid = textgrid.openTextgrid(next(tmp_path.rglob(f"{show.stem}.TextGrid")), False)
    ada, ben = (grid.getTier(name).entries[0] for name in ("Ada", "Ben"))
    assert ada.start < ben.start == 3 and ben.end < ada.end


def test_a_correction_is_of_the_turn_that_began_last(run, show, indexed, lines):
    run("correct", show, "4", "Cora")
    assert [(hit["start"], hit["end"]) for hit in lines(indexed, "search", "Cora")] == [(3, 5)]
    assert not heard_at(lines(indexed, "search", "Ada"), 4)[0]["corrected"]


def test_nobody_is_counted_twice_at_once(run, show, indexed, lines):
    def airtimes():
        return {row["speaker"]: row["seconds"] for row in lines(indexed, "search", "--totals")}

    before = airtimes()
    run("correct", show, "4", "Ada")
    assert len(heard_at(lines(indexed, "search", "Ada"), 4)) == 1
    assert airtimes() == pytest.approx(before | {"Ben": before["Ben"] - 2})
    run("correct", show, "4", "--undo")
    assert airtimes() == before


@pytest.mark.parametrize(
    ("stretch", "corrected"), [((0, 10), [0]), ((4, 6), [1]), ((9, 20), [2]), ((0, 20), [0, 2])]
)
def test_a_correction_carries_over_to_one_of_the_turns_that_overlap(stretch, corrected):
    spans = enumerate(((0, 10), (4, 6), (9, 20)))
    stored = [StoredTurn(start * RATE, end * RATE, voice, 1.0) for voice, (start, end) in spans]
    pieces = overlay(stored, [Correction(7, stretch[0] * RATE, stretch[1] * RATE)])
    assert [turn._replace(correction_id=None) for turn in pieces] == stored
    assert [turn.voice for turn in pieces if turn.correction_id] == corrected
