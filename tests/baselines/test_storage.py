"""The baselines' stored forms: the current one, and the one that was released first."""

from pathlib import Path

import numpy as np
import pytest

from streamspk import bundled
from streamspk.audio.media import read_audio
from streamspk.baselines.scorer import BaselineScorer
from streamspk.baselines.storage import from_extras, load_classifier, save_classifier, to_extras
from streamspk.errors import StreamspkError
from streamspk.features.utterance import features_of
from streamspk.model.background import load_model
from streamspk.npz import digest

RELEASED = Path(__file__).parents[1] / "formats" / "1"


@pytest.fixture(scope="module")
def released():
    (path,) = (RELEASED / "custom" / "state").glob("model-*.npz")
    model = load_model(path)
    return from_extras(model.cepstra, model.asm, model.extras)


@pytest.mark.parametrize("system", ["vq", "gmm", "svm-kl"])
def test_a_baseline_scores_with_the_extras_of_a_released_model(released, system):
    voices = [np.array_split(read_audio(path), 2) for path in (bundled.ADA, bundled.BEN)]
    scorer = BaselineScorer(system, released)
    for enrollment, _ in voices:
        scorer.enroll_clips([enrollment])
    for who, (_, test) in enumerate(voices):
        llrs = scorer.llrs(features_of(released.cepstra, test), znorm=True)
        assert np.isfinite(llrs).all()
        assert llrs.argmax() == who


def test_released_extras_lose_nothing_in_the_current_form(released):
    again = from_extras(released.cepstra, released.asm, to_extras(released))
    for field in ("gmm", "supervector_gmm", "calibrations"):
        assert digest(getattr(again, field)) == digest(getattr(released, field))
    np.testing.assert_allclose(again.cohort, released.cohort, atol=1e-5)


def test_a_released_classifier_loses_nothing_in_the_current_form(tmp_path):
    classifier = load_classifier(RELEASED / "classifier.npz")
    save_classifier(classifier, tmp_path / "again.npz")
    assert digest(load_classifier(tmp_path / "again.npz")) == digest(classifier)


def test_a_model_is_not_taken_for_a_classifier():
    with pytest.raises(StreamspkError, match="classify train"):
        load_classifier(bundled.DATA / "builtin.npz")
