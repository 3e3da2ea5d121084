"""What training reads: the corpus and the recipe."""

import numpy as np
import pytest
import soundfile

from streamspk.errors import StreamspkError
from streamspk.training.corpus import Corpus, CorpusSettings, files_by_speaker
from streamspk.training.recipe import load_recipe


@pytest.fixture
def folder(tmp_path):
    for name in (
        "a/1.wav",
        "a/2.wav",
        "a/x/3.wav",
        "a/4.wav",
        "b/1.wav",
        "b/2.wav",
        "b/3.wav",
        "loose.wav",
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(tmp_path / name, np.random.default_rng(0).normal(0, 0.1, 32_000), 16_000)
    return tmp_path


def test_subfolders_are_speakers_unless_unlabelled(folder):
    assert sorted(map(len, files_by_speaker([folder]))) == [1, 3, 4]
    assert list(map(len, files_by_speaker([folder], labelled=False))) == [1] * 8


def test_a_limit_takes_two_sessions_of_everyone_first_and_a_bad_file_is_left_out(folder, caplog):
    (folder / "broken.wav").write_text("no audio")
    speakers = files_by_speaker([folder])
    with Corpus() as corpus:
        corpus.read(speakers, CorpusSettings(hours=11.9 / 3600), np.random.default_rng(0), print)
        assert sorted(
            np.unique([piece.speaker for piece in list(corpus)[:5]], return_counts=True)[1]
        ) == [1, 2, 2]
        assert corpus.seconds == 12
        assert [piece.samples.std() for piece in corpus] == pytest.approx([0.05] * 6, rel=0.01)
    assert "broken.wav" in caplog.text


def test_the_paper_recipe_is_the_papers_configuration():
    recipe = load_recipe("paper")
    assert (recipe.cepstra.dim, recipe.cepstra.rasta, recipe.cepstra.normalise) == (36, True, "mvn")
    assert (recipe.asm.units, recipe.asm.states, recipe.asm.size) == (6, 3, 1350)
    assert recipe.cepstra.high_hz < 4000


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("asm: {unit: 3}", "no setting asm.unit"),
        ("asms: {units: 3}", "no setting asms"),
        ("asm: {units: many}", "asm.units"),
        ("asm: {units: 0}", "at least 1"),
        ("corpus: {hours: -1}", "positive"),
    ],
)
def test_a_faulty_recipe_is_refused_with_its_key(tmp_path, text, cause):
    (tmp_path / "r.yaml").write_text(text)
    with pytest.raises(StreamspkError, match=cause):
        load_recipe(tmp_path / "r.yaml")
