"""Names in the index follow enrollments, corrections, removals and new models."""

import shutil
from itertools import pairwise

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamspk import bundled
from streamspk.archive.indexing.outline import Outline
from streamspk.archive.overlay import overlay
from streamspk.model.background import load_model, save_model
from streamspk.scoring.voiceprint import Voiceprint
from streamspk.store.index.corrections import Correction
from streamspk.store.index.rows import StoredTurn
from tests.archive.made import assert_finds
from tests.audio.encode import encode


@pytest.fixture
def run(cli, indexed):
    return lambda *arguments, **options: cli(*arguments, "--state", indexed.path, **options)


def spans(hits):
    return [(hit["start"], hit["end"]) for hit in hits]


def test_enrolling_afterwards_needs_no_audio_and_gives_the_same_names(
    cli, state, indexed, lines, show, tmp_path
):
    cli("index", shutil.copy(show, tmp_path), "--state", state.path)
    (tmp_path / show.name).unlink()
    cli("enroll", bundled.ENROLL, "--state", state.path)
    for name in ("Ada", "Ben"):
        assert_finds(lines(state, "search", name), name)
        assert spans(lines(state, "search", name)) == spans(lines(indexed, "search", name))


def test_naming_that_was_cut_short_is_finished_by_the_next_search(run, indexed, lines, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("streamspk.state.directory.State.update_index", lambda _: None)
        run("enroll", "--name", "Cora", bundled.GUEST)
    monkeypatch.setattr("streamspk.state.matching._BATCH", 1)
    assert_finds(lines(indexed, "search", "Cora", "--path", "show"), "guest")


def test_a_copy_of_a_file_makes_no_voice_recur_and_is_no_second_sample(
    run, indexed, lines, show, tmp_path
):
    run("speakers", "remove", "Ben", "--yes")
    run("index", "--again", show, shutil.copy(show, tmp_path))
    (guest,) = lines(indexed, "voices", "list")
    assert (guest["recordings"], len(guest["samples"])) == (2, 2)


def test_a_correction_overrules_one_turn_or_a_whole_voice(run, indexed, lines, show):
    ada, ben = (lines(indexed, "search", name) for name in ("Ada", "Ben"))
    run("correct", show, ada[1]["start"], "ben")
    assert spans(lines(indexed, "search", "Ben")) == sorted(spans([*ben, ada[1]]))
    assert spans(lines(indexed, "search", "Ada")) == spans([ada[0], *ada[2:]])
    assert "not enrolled" in run("correct", show.stem, ada[0]["start"], "Dr. Who", "--voice").stderr
    assert [(h["start"], h["confidence"]) for h in lines(indexed, "search", "dr. who")] == [
        (h["start"], 1) for h in ada
    ]
    run("correct", show.name, ben[0]["start"], "unknown")
    assert lines(indexed, "search", "Ben") == ben[1:]
    run("correct", show, ada[0]["start"], "--undo", "--voice")
    assert lines(indexed, "search", "Ada") == ada
    assert "the nearest turn is" in run("correct", show, "1:00:00", "Ben", status=1).stderr
    assert "not in the index" in run("correct", "other.wav", "1", "Ben", status=1).stderr


def test_a_new_model_leaves_results_readable_and_corrections_standing(
    run, indexed, lines, show, tmp_path
):
    turn = lines(indexed, "search", "Ada")[0]
    run("correct", show, turn["start"], "Ben")
    run("speakers", "rename", "Ben", "Benno")
    before = lines(indexed, "search", "Benno")
    assert spans(hit for hit in before if hit["corrected"]) == spans([turn])
    save_model(
        msgspec.structs.replace(load_model(), gain=1.001 * load_model().gain),
        tmp_path / "model.npz",
    )
    run("model", "use", tmp_path / "model.npz")
    assert lines(indexed, "search", "Benno") == [hit | {"out_of_date": True} for hit in before]
    assert "Out of date: 2 recordings" in run("search", "Benno").stderr
    assert lines(indexed, "voices", "list") == []
    assert "Indexed 2 files" in run("index", show.parent).stderr
    after = [
        (hit["start"], hit["end"], hit["corrected"], hit["out_of_date"])
        for hit in lines(indexed, "search", "Benno")
    ]
    assert after == [(hit["start"], hit["end"], hit["corrected"], False) for hit in before]


def test_a_correction_follows_its_audio_and_no_other(run, indexed, lines, talk, save, tmp_path):
    talk = talk[: 16_000 * 45]  # whole, it would be a copy of the show, which would keep Eve
    path = save(tmp_path / "a.wav", talk)
    run("index", path)
    turn = lines(indexed, "search", "Ada", "--path", "/a.wav")[0]
    run("correct", path, turn["start"], "Eve")
    save(path, np.roll(talk, 16_000 * 7))
    assert "Left aside 1 correction" in run("index", path).stderr
    assert lines(indexed, "search", "Eve") == []
    path.write_bytes(b"")
    run("index", path, status=1)
    encode(path, talk / 3, "pcm_alaw", 16_000, (1, 1))
    run("index", path, "--channels", "apart")
    run("index", path, "--channels", "mix")
    hits = lines(indexed, "search", "Eve")
    assert (hits[0]["start"], hits[-1]["end"]) == pytest.approx(spans([turn])[0], abs=0.5)


def test_removing_a_speaker_erases_their_voiceprints_and_their_name(run, indexed, lines, show):
    run("speakers", "rename", "Ada", "Adalberta")
    ben = lines(indexed, "search", "Ben")
    (voice,) = lines(indexed, "voices", "list")
    run(
        "correct",
        show,
        lines(indexed, "search", "--voice", voice["id"], "--path", "show")[0]["start"],
        "adalberta",
    )
    query = "SELECT vector FROM voiceprints JOIN voices ON id = voice_id"
    query += " WHERE speaker_id = 1 AND posterior > 0.5"
    vectors = [vector for (vector,) in indexed.db.execute(query)]
    turns = sum(row["turns"] for row in lines(indexed, "search", "--totals"))
    assert (
        f"{len(vectors) + 1} voiceprints" in run("speakers", "remove", "Adalberta", "--yes").stdout
    )
    stored = b"".join(path.read_bytes() for path in indexed.path.iterdir())
    assert b"dalberta" not in stored
    assert vectors
    assert not any(
        vector[at : at + 64] in stored for vector in vectors for at in (0, len(vector) // 2)
    )
    assert spans(lines(indexed, "search", "Ben")) == spans(ben)
    assert [row["turns"] for row in lines(indexed, "search", "--totals")] == [
        len(ben),
        turns - len(ben),
    ]
    assert lines(indexed, "search", "--like", bundled.ADA) == []


@given(
    st.lists(st.integers(0, 400), unique=True, min_size=2), st.integers(0, 400), st.integers(1, 200)
)
def test_a_correction_laid_over_new_turns_covers_its_stretch_and_loses_no_speech(
    edges, start, length
):
    tenth = 1_600
    turns = [
        StoredTurn(a * tenth, b * tenth, n, 1.0)
        for n, (a, b) in enumerate(pairwise(sorted(edges)))
        if n % 3 < 2
    ]
    pieces = overlay(turns, [Correction(7, start * tenth, (start + length) * tenth)])

    def ticks(some):
        return [
            (at, turn.voice)
            for turn in some
            for at in range(turn.start // tenth, turn.end // tenth)
        ]

    assert ticks(pieces) == ticks(turns)
    marked = {at for at, _ in ticks(piece for piece in pieces if piece.correction_id)}
    assert marked <= set(range(start - 5, start + length + 5))
    assert marked >= {at for at, _ in ticks(turns)} & set(range(start + 5, start + length - 5))


@given(st.lists(st.integers(0, 80_000)))
def test_an_outline_does_not_depend_on_the_chunks(cuts):
    samples = np.random.default_rng(0).normal(size=80_000).astype(np.float32) * np.linspace(
        0, 1, 80_000, dtype="f"
    )
    whole = Outline()
    cut = Outline()
    whole.push(samples)
    for chunk in np.split(samples, sorted(cuts)):
        cut.push(chunk)
    assert cut.levels == whole.levels
    assert list(whole.levels) == sorted(set(whole.levels))
    assert len(whole.levels) == 5


def test_matching_only_the_voices_concerned_gives_what_matching_all_would(run, indexed):
    def check():
        indexed.update_index()
        rows = indexed.db.execute(
            "SELECT vector, 1000 * recording_id + number, posterior, stranger"
            " FROM voices JOIN voiceprints ON voice_id = id"
        )
        blobs, numbers, posteriors, strangers = zip(*rows, strict=True)
        whole = indexed.pipeline().roster.match(
            Voiceprint.from_bytes(indexed.recogniser().layout, blobs), numbers
        )
        np.testing.assert_allclose(
            [posteriors, strangers], [whole.posteriors[:, 0], whole.stranger], atol=0.01
        )

    run("enroll", "--name", "Cora", bundled.GUEST)
    check()
    run("enroll", "--name", "Ada", "--replace", bundled.BEN)
    check()
    run("speakers", "remove", "Cora", "--yes")
    check()


def test_new_prior_odds_reweigh_a_voice_without_its_voiceprint(indexed):
    with indexed.transaction() as db:
        db.execute(
            "UPDATE voices SET posterior = 0.75, second_posterior = 0,"
            " stranger = 0.25, odds = 3 * odds"
        )
        indexed.raise_revision()
    indexed.update_index()
    (row,) = set(indexed.db.execute("SELECT posterior, second_posterior, stranger FROM voices"))
    assert row == pytest.approx((0.5, 0, 0.5))
