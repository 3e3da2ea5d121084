"""Label files that were exported, edited with other programs, and loaded back."""

import pympi
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from praatio import textgrid

from streamspk.archive.correct import undo
from streamspk.archive.overlay import overlay
from streamspk.archive.relabel import correct_from
from streamspk.intervals import merged
from streamspk.store.index import corrections, recordings, turns
from streamspk.store.index.rows import StoredTurn
from streamspk.units import RATE
from tests.archive.made import add_heard, spoken

TALK = [(0, 10, "Ada"), (10, 20, "Ben"), (22, 40, "Ada"), (30, 32, 3), (40, 50, 3), (50, 60, "Ben")]
SUFFIXES = {"rttm": ".rttm", "eaf": ".eaf", "textgrid": ".TextGrid", "audacity": ".txt"}


@pytest.fixture
def show(state):
    return add_heard(state, "/radio/the show.wav", TALK, seconds=70)


@pytest.fixture
def run(cli, state, show):
    return lambda *arguments, **options: cli(*arguments, "--state", state.path, **options)


@pytest.fixture
def exported(run, tmp_path):
    def export(form):
        run("export", "--out", tmp_path / "out", "--format", form, "--force")
        return tmp_path / f"out/the show{SUFFIXES[form]}"

    return export


@pytest.fixture
def load(run, state, show):
    """Loads a file twice, which must be as good as once. Gives each label's speech."""

    def twice(path, *options):
        run("correct", "the show", "--from", path, *options)
        assert "these labels already" in run("correct", "the show", "--from", path, *options).stdout
        return speech(spoken(state, show))

    return twice


def speech(labelled):
    labels = {label for *_, label in labelled}
    return {own: merged(turn[:2] for turn in labelled if turn[2] == own) for own in labels}


@pytest.mark.parametrize("form", SUFFIXES)
def test_an_export_loads_back_unchanged_and_then_with_a_name_replaced(run, exported, load, form):
    path = exported(form)
    before = load(path)
    assert "Found no corrections" in run("corrections").stderr
    path.write_text(path.read_text().replace("unknown-3", "Zoë"))
    before["Zoë"] = before.pop("unknown-3")
    assert load(path) == before


def test_moved_added_and_deleted_labels_are_followed_and_one_undo_takes_all_back(
    run, state, show, exported, load
):
    before = turns.stored(state.db, show.id)
    path = exported("audacity")
    path.write_bytes(
        "\ufeff0\t10,3\tada\r\n\\\t100.0\t4000.0\r\n10.3\t20\tBen\r\n\r\n2.2E+01 40 Ada\r\n"
        "25\t26\tBen\r\n30\t32\tunknown-3\r\n35\t35\ta point\r\n50\t66\tBen\r\n".encode()
    )
    assert load(path) == {
        "Ada": [(0, 10.3), (22, 40)],
        "Ben": [(10.3, 20), (25, 26), (50, 66)],
        "unknown-3": [(30, 32)],
    }
    assert len(spoken(state, show)) == 6
    assert "unknown  0:00:02" in run("search", "--totals").stdout
    run("correct", "the show", "--undo")
    assert turns.stored(state.db, show.id) == before


def test_a_file_of_a_few_labels_leaves_the_rest_alone(run, state, show, load, tmp_path):
    before = speech(spoken(state, show))
    path = tmp_path / "few.rttm"
    path.write_text("SPEAKER few 1 40 10 <NA> <NA> Cora_Lind <NA> <NA>\n")
    assert "stays as it was" in run("correct", "the show", "--from", path).stderr
    assert load(path) == before | {"unknown-3": [(30, 32)], "Cora_Lind": [(40, 50)]}
    path.write_text("SPEAKER few 1 0 20 <NA> <NA> Ada <NA> <NA>\nSPEAKER few 1 40 20 x x Ben\n")
    assert load(path, "--partial")["Ada"] == [(0, 20), (22, 40)]


def test_in_elan_either_a_tier_or_a_text_may_be_edited(exported, load):
    path = exported("eaf")
    document = pympi.Eaf(str(path))
    document.rename_tier("unknown-3", "Cora")
    document.remove_annotation("Ben", 15_000)
    document.add_annotation("Ben", 10_000, 20_000, "Dan")
    document.add_annotation("Ada", 62_000, 64_000, "")
    document.to_file(str(path))
    assert load(path) == {
        "Ada": [(0, 10), (22, 40), (62, 64)],
        "Ben": [(50, 60)],
        "Cora": [(30, 32), (40, 50)],
        "Dan": [(10, 20)],
    }


def test_a_label_that_was_moved_to_another_tier_takes_that_name(run, state, show, exported):
    path = exported("textgrid")
    grid = textgrid.openTextgrid(path, False)
    moved = grid.getTier("Ada").entries[0]
    grid.getTier("Ada").deleteEntry(moved)
    grid.getTier("Ben").insertEntry(moved)
    grid.save(path, "long_textgrid", True)
    run("correct", "the show", "--from", path)
    assert spoken(state, show)[0] == (0, 10, "Ben")
    # The same file would come of a new export in which the text was changed back.
    assert "make the two agree" in run("correct", "the show", "--from", path, status=1).stderr


@pytest.mark.parametrize("form", ["long_textgrid", "short_textgrid"])
@pytest.mark.parametrize(
    "tiers",
    [
        {"who is it": [(0, 10, "Ada"), (10, 20, "Ben"), (22, 60, 'Zoë "Z" [1]')]},
        {
            "Ada": [(0, 10, "Good evening, and welcome.")],
            "Ben": [(10, 20, "What is on tonight?")],
            'Zoë "Z" [1]': [(22, 40, "We have a long talk about bees"), (40, 60, "Yes")],
        },
    ],
)
def test_praat_files_with_one_tier_of_names_or_a_tier_of_words_each(load, tmp_path, tiers, form):
    grid = textgrid.Textgrid(0, 70)
    for name, entries in tiers.items():
        grid.addTier(textgrid.IntervalTier(name, entries, 0, 70))
    grid.addTier(textgrid.PointTier("bell", [(5, "ring")], 0, 70))
    grid.save(path := tmp_path / "a.textgrid", form, True)
    path.write_text(path.read_text(), "utf-16")  # as Praat does once there is an accent
    assert load(path) == {"Ada": [(0, 10)], "Ben": [(10, 20)], 'Zoë "Z" [1]': [(22, 60)]}


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.txt", "", "has no labels"),
        ("a.txt", "0\t5\tAda\n#REF!\t9\tBen\n", "line 2: expected"),
        ("a.txt", "0\t5\t\n", "has no name"),
        ("a.txt", "9\t5\tAda\n", "runs from 9 s to 5 s"),
        ("a.txt", "0\t500\tAda\n", "but /radio/the show.wav ends at 0:01:10"),
        ("a.txt", f"0\t5\tEve\n5\t9\t{'x' * 200}\n", "at 0:00:05.00-0:00:09.00, a name must"),
        ("a.eaf", "<ANNOTATION_DOCUMENT>", "not an ELAN file"),
        ("a.TextGrid", '"ooTextFile" "TextGrid" 0 9 <exists> 1 "IntervalTier"', "not a whole"),
        ("a.rttm", "SPEAKER other 1 0 50 <NA> <NA> Eve <NA> <NA>\n", "labels 'other', and not"),
        ("a.csv", "0,5,Ada", "must end in"),
    ],
)
def test_a_bad_file_is_named_and_changes_nothing(run, state, tmp_path, name, text, cause):
    add_heard(state, "/radio/other.wav", TALK)
    (tmp_path / name).write_text(text)
    assert cause in run("correct", "the show", "--from", tmp_path / name, status=1).stderr
    assert corrections.corrected_contents(state.db) == []


def test_labels_hold_over_the_other_turns_of_a_later_model(state, show, load, tmp_path):
    (tmp_path / "a.txt").write_text("0\t12\tCora\n12\t20\tBen\n22\t66\tDan\n")
    load(tmp_path / "a.txt")
    made = corrections.of_content(state.db, show.content_id)
    names = {each.id: each.name for each in made}
    later = [StoredTurn(a * RATE, b * RATE, 1, 1.0) for a, b in ((0, 5), (5, 20), (23, 64))]
    found = [turn for turn in overlay(later, made) if not turn.is_removed]
    assert [(t.start / RATE, t.end / RATE, t.voice, names[t.correction_id]) for t in found] == [
        (0, 12, 1, "Cora"),
        (12, 20, 1, "Ben"),
        (22, 66, 1, "Dan"),
    ]


def labellings(names):
    """Turns of which two may overlap, unless they are one person's."""
    spans = st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)), max_size=3).map(merged)
    by_name = st.fixed_dictionaries(dict.fromkeys(names, spans))
    return by_name.map(lambda own: sorted((*s, n) for n in own for s in own[n])).filter(bool)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=25)
@given(
    labellings(["Ada", "Ben", "Eve"]),
    st.booleans(),
    st.lists(labellings(["Ada", "Ben", "Zoe"]), min_size=1, max_size=3),
)
def test_any_labelling_becomes_the_index_also_when_indexed_again(
    state, tmp_path, heard, has_double, edits
):
    row = add_heard(state, "/a.wav", heard, seconds=30)
    if has_double:  # two voices have one name, and may overlap
        state.db.execute(
            "UPDATE voices SET speaker_id = (SELECT min(speaker_id) FROM voices) WHERE number < 3"
        )
    before = turns.stored(state.db, row.id)
    loads = 0
    for edit in edits:
        (tmp_path / "a.txt").write_text("".join("{}\t{}\t{}\n".format(*label) for label in edit))
        done = correct_from(state, row, tmp_path / "a.txt", 0.8)
        loads += done.corrections > 0
        assert done.unlabelled_s or speech(spoken(state, row)) == speech(edit)
        assert not correct_from(state, row, tmp_path / "a.txt", 0.8).corrections
    again = overlay(before, corrections.of_content(state.db, row.content_id))
    assert set(again) == set(turns.stored(state.db, row.id))
    for _ in range(loads):
        undo(state, row, None)
    assert turns.stored(state.db, row.id) == before
    recordings.forget(state.db, [row.id])
