import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamspk.asm.adaptation import adapt
from streamspk.asm.llr import exact_llr
from streamspk.asm.statistics import WindowedLlr
from streamspk.features.utterance import features_of
from streamspk.scoring import roster
from streamspk.scoring.calibration import ScoreCalibration
from streamspk.scoring.evidence import Hypothesis, Input
from streamspk.scoring.fitting import DecisionTrials, TrialSet, fit_calibrations, fit_decision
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
    windowed_llr = WindowedLlr(np.array(list(map(statistics, enrollments))), model.gaussians)
    fast = windowed_llr(np.array(list(map(statistics, windows))))
    assert np.corrcoef(exact.ravel(), fast.ravel())[0, 1] > 0.95
    assert fast.argmax(1).tolist() == exact.argmax(1).tolist() == [0, 0, 0, 1, 1, 1, 2, 2, 2]


def test_voiceprints_add_up(recogniser, voices):
    speech = recogniser.cells(voices["Ben"]).speech
    halves = (recogniser.voiceprint_of(speech.where(half)) for half in (slice(70), slice(70, None)))
    np.testing.assert_allclose(
        (next(halves) + next(halves)).values, recogniser.voiceprint_of(speech).values, atol=1e-3
    )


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


def separable(people, seed=0):
    """Trials that one input parts perfectly."""
    rng = np.random.default_rng(seed)
    hypotheses = rng.integers(0, len(Hypothesis), 4000)
    inputs = np.zeros((len(hypotheses), len(Input)), np.float32)
    inputs[:, Input.BIAS] = 1
    is_true = hypotheses < Hypothesis.STRANGER_SAME_MICROPHONE
    inputs[:, Input.VERIFIER] = np.where(is_true, 10, -10) + rng.normal(size=len(hypotheses))
    return DecisionTrials(inputs, hypotheses, np.ones(len(hypotheses)), people)


def test_a_decision_is_only_as_sure_as_its_number_of_people_allows():
    inputs = separable(2, seed=1).inputs
    surest = [np.abs(fit_decision(separable(n)).llrs(inputs)).max() for n in (2, 10, 100)]
    assert surest == pytest.approx([np.log(5), np.log(101), np.log(10_001)], rel=0.1)


@given(numbers=st.sets(st.integers(1, 40), min_size=1, max_size=20))
def test_a_voice_is_matched_alike_in_any_batch(numbers, pipeline, thirds):
    voiceprints = {number: thirds[number % len(thirds)] for number in numbers}
    whole = pipeline.roster.match_voices(voiceprints)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(roster, "_BATCH", 3)
        batched = pipeline.roster.match_voices(voiceprints)
    for number in numbers:
        assert batched[number].stranger == pytest.approx(whole[number].stranger, abs=1e-4)


@pytest.fixture(scope="module")
def thirds(recogniser, voices):
    parts = (part for audio in voices.values() for part in np.array_split(audio[: 9 * RATE], 3))
    return list(map(recogniser.voiceprint, parts))
