"""Correcting turns, stretches and voices, listing that and taking it back, on made-up turns."""

import csv
import io
import json
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from streamspk.archive.correct import correct, undo
from streamspk.archive.places import Moment, Stretch, parse_place, turn_at
from streamspk.errors import StreamspkError
from streamspk.intervals import merged, without
from streamspk.store import journal
from streamspk.store.index import recordings, turns
from streamspk.store.index.rows import StoredTurn
from streamspk.times import clock
from streamspk.units import RATE
from tests.archive.made import add_heard, spoken

TALK = [(0, 10, "Ada"), (10, 20, "Ben"), (22, 42.08, "Ada"), (42.08, 50, 3), (50, 60, "Ben")]
SHARED = settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=15)


@pytest.fixture
def show(state):
    return add_heard(state, "/radio/show.wav", TALK, seconds=70)


@pytest.fixture
def run(cli, state, show):
    return lambda *arguments, **options: cli(*arguments, "--state", state.path, **options)


def test_a_stretch_splits_turns_at_its_very_times_and_undo_joins_them(run, state, show):
    before = turns.stored(state.db, show.id)
    said = run("correct", "show", "0:09.8-25", "Cora").stdout
    assert "3 turns, 0:00:09.80 - 0:00:25.00: Ada, Ben is now Cora" in said
    assert spoken(state, show)[:5] == [
        (0, 9.8, "Ada"),
        (9.8, 10, "Cora"),
        (10, 20, "Cora"),
        (22, 25, "Cora"),
        (25, 42.08, "Ada"),
    ]
    assert "3 turns" in run("correct", "show", 15, "--undo").stdout
    assert turns.stored(state.db, show.id) == before


def test_undoing_a_later_correction_shows_the_one_below_it(run, state, show):
    run("correct", "show", 5, "Cora")
    run("correct", "show", "3-6", "Dan")
    run("correct", "show", 8, "unknown")
    assert spoken(state, show)[:3] == [(0, 3, "Cora"), (3, 6, "Dan"), (6, 10, "unknown-1")]
    run("correct", "show", "0-20", "Eve")
    assert [row["status"] for row in listed(run)] == ["overruled", "in force", *2 * ["overruled"]]
    run("correct", "show", "--undo")
    run("correct", "show", 4, "--undo")
    assert spoken(state, show)[:2] == [(0, 6, "Cora"), (6, 10, "unknown-1")]


def test_a_stretch_where_no_speech_was_found_becomes_a_turn(run, state, show):
    before = spoken(state, show)
    assert "added a turn of Ben" in run("correct", "show", "62-99", "ben").stdout
    run("correct", "show", 65, "Ada")
    assert spoken(state, show) == [*before, (62, 70, "Ada")]
    run("correct", "show", 65, "--undo")
    assert spoken(state, show) == before


def test_a_label_stands_for_its_voice_but_for_turns_given_to_others(run, state, show):
    run("correct", "show", 15, "Dan")
    run("correct", "show", "unknown-2", "Cora")
    assert [label for *_, label in spoken(state, show)][1::3] == ["Dan", "Cora"]
    assert "has no voice unknown-9" in run("correct", "show", "unknown-9", "Eve", status=1).stderr


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["20-10", "Eve"], 2, "must end after it begins"),
        (["10-", "Eve"], 2, "is not a time"),
        (["10-20", "Eve", "--voice"], 2, "--voice goes with a time"),
        (["10"], 2, "give either"),
        (["10", "--undo", "--learn"], 2, "--learn goes with"),
        (["80-90", "Eve"], 1, "ends at 0:01:10.00"),
        (["62-64", "unknown"], 1, "nobody speaks"),
        (["5", " "], 1, "a name must have"),
        (["--undo"], 1, "nothing in /radio/show.wav was corrected"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(run, arguments, status, cause):
    assert cause in run("correct", "show", *arguments, status=status).stderr
    assert listed(run) == []


def test_the_time_that_is_shown_picks_its_turn_and_plain_seconds_the_instant(run):
    assert "unknown-3 is now Cora" in run("correct", "show", "0:00:42", "Cora").stdout
    assert "Ada is now Dan" in run("correct", "show", "42", "Dan").stdout


@SHARED
@given(st.lists(st.integers(RATE // 5, 3 * RATE), min_size=1, max_size=12), st.integers(0, 3))
def test_no_shown_time_ever_picks_another_turn(state, lengths, decimals):
    edges = [sum(lengths[:count]) / RATE for count in range(len(lengths) + 1)]
    row = add_heard(state, "/a.wav", [(*edges[n : n + 2], n % 3 + 1) for n in range(len(lengths))])
    heard = turns.stored(state.db, row.id)
    shown = [clock(turn.start, decimals) for turn in heard]
    for turn, text in zip(heard, shown, strict=True):
        if shown.count(text) == 1:
            assert turn_at(state, row, parse_place(text)) == turn
        else:
            with pytest.raises(StreamspkError, match=f"several turns.*{clock(turn.start, 2)}-"):
                turn_at(state, row, parse_place(text))
    recordings.forget(state.db, [row.id])


def test_a_voice_tells_two_turns_at_once_apart(state):
    row = add_heard(state, "/a.wav", [(0, 5, "Ada"), (0, 5, "Ben")])
    correct(state, row, Moment(RATE, voice=2), "Cora", False, 0.8)
    correct(state, row, Moment(RATE, voice=1), "Dan", False, 0.8)
    undo(state, row, Moment(RATE, voice=1))
    assert sorted(spoken(state, row)) == [(0, 5, "Ada"), (0, 5, "Cora")]


@SHARED
@given(
    st.lists(st.tuples(st.integers(0, 58), st.integers(1, 25), st.sampled_from("XYZ")), max_size=6),
    st.booleans(),
)
def test_the_last_word_on_each_second_holds_and_all_can_be_undone(state, edits, is_live):
    with state.transaction() as db:
        live = recordings.live_recording(db, "radio", "r1")
        recordings.update_live(db, live, 60 * RATE)
        made = [StoredTurn(at * RATE, (at + 6) * RATE, at % 4, 1.0, at) for at in range(0, 60, 6)]
        turns.add_turns(db, live, made)
    filed = add_heard(state, "/a.wav", [(at, at + 6, at % 4) for at in range(0, 60, 6)])
    (row,) = recordings.by_ids(state.db, [live if is_live else filed.id])
    before = turns.stored(state.db, row.id)
    names = [None] * 60
    for start, length, name in edits:
        correct(state, row, Stretch(start * RATE, (start + length) * RATE), name, False, 0.8)
        names[start : start + length] = [name] * len(names[start : start + length])
    found = state.index().named_turns(row, 0.8)
    assert [t.speaker for t in found for _ in range(t.start, t.end, RATE)] == names
    assert all(turn.aired == turn.start / RATE for turn in found if is_live)
    for _ in edits:
        undo(state, row, None)
    assert turns.stored(state.db, row.id) == before
    query = "SELECT sum(samples) FROM voices WHERE recording_id = ?"
    assert state.db.execute(query, (row.id,)).fetchone() == (60 * RATE,)
    recordings.forget(state.db, [live, filed.id])


@given(*2 * [st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)), max_size=5)])
def test_spans_add_and_subtract_as_sets_do(spans, holes):
    def ticks(some):
        return [at for start, end in some for at in range(start, end)]

    assert ticks(without(merged(spans), holes)) == sorted(set(ticks(spans)) - set(ticks(holes)))


def listed(run, *arguments):
    return list(map(json.loads, run("corrections", "--json", *arguments).stdout.splitlines()))


def test_corrections_are_listed_as_a_table_csv_and_json(run, state):
    add_heard(state, "/radio/other.wav", TALK)
    run("correct", "show", "3-6", "=Cora")
    run("correct", "other", 15, "unknown")
    assert [(r["recording"], r["start"], r["speaker"], r["kind"]) for r in listed(run)] == [
        ("/radio/other.wav", 10, None, "turn"),
        ("/radio/show.wav", 3, "=Cora", "stretch"),
    ]
    assert listed(run, "show") == listed(run, "--path", "show") == listed(run)[1:]
    (row,) = csv.DictReader(io.StringIO(run("corrections", "show", "--csv").stdout[1:]))
    assert (row["speaker"], row["learned"]) == ("'=Cora", "false")
    _, time, *_ = run("corrections", "show").stdout.splitlines()[1].split()
    run("correct", "show", time, "--undo")
    assert listed(run, "show") == []


def test_a_streams_name_means_its_run_on_air_which_waits_for_no_model(state, run):
    with state.transaction() as db:
        for name in ("earlier", "now"):
            turns.add_turn(db, recordings.live_recording(db, "studio", name), 3, 0, RATE, 1.0)
        journal.save_run(db, "now", 0, None, b'{"open_turns": {}}')
        db.execute("UPDATE voices SET revision = 0")
        db.execute("UPDATE setup SET model = 'lost.npz', revision = revision + 1")
    assert run("correct", "studio", "unknown-3", "Cora").stdout.startswith("studio/now, 1 turn")


def test_a_correction_loads_no_engine(state, show):
    code = "import sys; from streamspk.cli.main import build"
    code += "; build()(sys.argv[1:], standalone_mode=False)"
    code += "; print(sorted({'numpy', 'numba', 'scipy', 'av'} & set(sys.modules)))"
    command = [sys.executable, "-c", code, "correct", "show", "3-6", "Cora", "--state", state.path]
    assert subprocess.check_output(command, text=True).endswith("Ada is now Cora\n[]\n")


@pytest.mark.parametrize(
    "arguments",
    [
        ("correct", "show", 3, "Ada"),
        ("correct", "show", "--from", "show.rttm"),
        ("speakers", "rename", "Ada", "Ben"),
        ("speakers", "remove", "Ada", "--yes"),
        ("forget", "show"),
        ("voices", "name", 1, "Ada"),
        ("voices", "name", "studio", "unknown-1", "Ada"),
    ],
)
def test_a_command_that_only_alters_creates_no_state(cli, tmp_path, arguments):
    for folder in (tmp_path / "mistyped/state", tmp_path):
        assert str(folder) in cli(*arguments, "--state", folder, status=1).stderr
    assert list(tmp_path.iterdir()) == []
