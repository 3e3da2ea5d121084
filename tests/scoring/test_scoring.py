from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamspk.asm.adaptation import adapt
from streamspk.asm.llr import exact_llr
from streamspk.asm.statistics import windowed_llr
from streamspk.diarization.clustering import agglomerate
from streamspk.diarization.resegmentation import best_voices
from streamspk.features.utterance import features_of
from streamspk.scoring.calibration import ScoreCalibration
from streamspk.scoring.fitting import TrialSet, fit_calibrations
from streamspk.scoring.fusion import FusedScorer, PartScorer
from streamspk.scoring.voiceprint import Layout, Part, Voiceprint
from streamspk.units import RATE


def test_the_engines_windowed_llr_tracks_the_papers_exact_one(recogniser, voices):
    model = recogniser.model

    def statistics(samples):
        return model.statistics(recogniser.cells(samples).aligned_frames)

    enrollments = [audio[: 18 * RATE] for audio in voices.values()]
    speakers = [adapt(model.asm, [features_of(model.cepstra, audio)]) for audio in enrollments]
    windows = [
        audio[at * RATE : (at + 4) * RATE] for audio in voices.values() for at in (18, 22, 26)
    ]
    exact = np.array(
        [exact_llr(model.asm, speakers, features_of(model.cepstra, window)) for window in windows]
    )
    gaussians = model.gaussians
    enrolled = list(map(statistics, enrollments))
    fast = np.array(
        [[windowed_llr(statistics(w), speaker, gaussians) for speaker in enrolled] for w in windows]
    )
    assert np.corrcoef(exact.ravel(), fast.ravel())[0, 1] > 0.95
    assert fast.argmax(1).tolist() == exact.argmax(1).tolist() == [0, 0, 0, 1, 1, 1, 2, 2, 2]


def test_voiceprints_add_up(recogniser, voices):
    speech = recogniser.cells(voices["Ben"]).speech
    halves = (recogniser.voiceprint_of(speech.where(half)) for half in (slice(70), slice(70, None)))
    np.testing.assert_allclose(
        (next(halves) + next(halves)).values, recogniser.voiceprint_of(speech).values, atol=1e-3
    )


@given(seed=st.integers(0, 1000), cells=st.integers(1, 6), voices=st.integers(1, 3))
def test_the_viterbi_over_voices_finds_the_best_of_all_paths(seed, cells, voices):
    rng = np.random.default_rng(seed)
    scores = rng.normal(size=(cells, voices)).astype(np.float32)
    costs = rng.exponential(1, cells).astype(np.float32)

    def total(path):
        return scores[range(cells), path].sum() - costs[1:][np.diff(path) != 0].sum()

    best = max(map(total, product(range(voices), repeat=cells)))
    assert total(best_voices(scores, costs)) == pytest.approx(best, abs=1e-5)


def simulated(rng, people, seconds):
    """Voiceprints with a known truth: a person, the day's drift, and noise that averages away."""
    noise = rng.normal(size=people.shape) * np.sqrt(2 / seconds)[:, None]
    vectors = people + 0.7 * rng.normal(size=people.shape) + noise
    part = Part.of(seconds, 0, vectors * seconds[:, None])
    return Voiceprint(Layout(people.shape[1], 0, 0), part.values)


def test_fitted_ratios_are_probabilities_for_other_people():
    rng = np.random.default_rng(0)

    def trials():
        people = rng.normal(size=(400, 24))
        sides = (simulated(rng, people, np.exp(rng.uniform(0, 3.5, 400))) for _ in range(2))
        return TrialSet(*sides, np.eye(400, dtype=np.int8))

    (scale,) = fit_calibrations([PartScorer("embedding", ScoreCalibration())], [trials()])
    fresh = trials()
    chances = 1 / (
        1 + 399 * np.exp(-FusedScorer((PartScorer("embedding", scale),))(fresh.rows, fresh.columns))
    )
    for low, high in ((0.02, 0.2), (0.2, 1)):
        inside = (low < chances) & (chances <= high)
        assert fresh.same[inside].mean() == pytest.approx(chances[inside].mean(), rel=0.3)


def test_grouping_finds_the_people_behind_shuffled_turns():
    rng = np.random.default_rng(1)
    owners = rng.integers(0, 5, 60)
    turns = simulated(rng, rng.normal(size=(5, 200))[owners], rng.uniform(2, 10, 60))
    groups = agglomerate(
        FusedScorer((PartScorer("embedding", ScoreCalibration(threshold=0.35)),)), turns
    )
    assert len(set(zip(owners, groups, strict=True))) == len(set(groups)) == 5
