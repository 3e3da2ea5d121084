"""Corrections and reports through the Python API."""

import pytest

import streamspk
from tests.archive.made import add_heard


def test_correcting_and_reporting(state, tmp_path):
    add_heard(state, "/show.wav", [(0, 10, "Ada"), (10, 20, 2), (20, 30, "Ada")])
    (tmp_path / "show.txt").write_text("0\t25\tAda\n")
    with streamspk.open(state.path) as opened:
        (was,) = opened.correct("show", (2, 4.5), "Ben")
        assert (was.start, was.end, was.speaker) == (2, 4.5, "Ada")
        opened.correct("show", "unknown-2", "Cora")
        opened.correct("show", 25, None)
        labels = [turn.label for turn in opened.turns("show")]
        assert labels == ["Ada", "Ben", "Ada", "Cora", "unknown-1"]
        assert [each.speaker for each in opened.corrections()] == ["Ben", "Cora", None]
        done = opened.correct_from("show", tmp_path / "show.txt")
        assert (done.renamed_s, done.removed_s) == (17.5, 5)
        assert [(row.speaker, row.seconds) for row in opened.totals(by="day")] == [("Ada", 25)]
        opened.undo("show")
        assert opened.undo("show", 3) == 1
        talk = {row.label: row.seconds for row in opened.talk_times("show")}
        assert talk == {"Ada": 10, "Cora": 10, "unknown-1": 10}
        with pytest.raises(
            streamspk.StreamspkError, match=r"not learned: Dan: /show\.wav has moved"
        ):
            opened.name_voice("show", "unknown-1", "Dan")
        with pytest.raises(streamspk.StreamspkError, match="not a time"):
            opened.correct("show", float("nan"), "Ben")


def test_a_mistyped_state_is_not_created(tmp_path):
    opened = streamspk.open(tmp_path / "mistyped")
    for call in (opened.corrections, opened.totals, lambda: opened.undo("show")):
        with pytest.raises(streamspk.StreamspkError, match="mistyped"):
            call()
    assert list(tmp_path.iterdir()) == []
