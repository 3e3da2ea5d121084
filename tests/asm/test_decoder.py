"""Decoding and scoring with the ASM."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamspk import bundled
from streamspk.asm.adaptation import adapt
from streamspk.asm.baum_welch import forward_backward, unit_starts
from streamspk.asm.decoder import Aligner, Tables, align, arcs_of, viterbi
from streamspk.asm.hmm import Asm
from streamspk.asm.llr import exact_llr, fast_llr
from streamspk.audio.media import read_audio
from streamspk.baselines.znorm import ZNorm
from streamspk.features.cepstra import CepstraSettings
from streamspk.features.utterance import features_of
from streamspk.training.asm import AsmSettings, train_asm

ROWS = 16


@pytest.fixture(scope="module")
def voices():
    return [
        features_of(CepstraSettings(), read_audio(path))
        for path in (bundled.ADA, bundled.BEN, bundled.GUEST)
    ]


@pytest.fixture(scope="module")
def asm(voices):
    return train_asm([voice[:800] for voice in voices], AsmSettings(3, 3, 6, 6, 2))


@pytest.fixture(scope="module")
def speech(voices):
    return np.concatenate([voice[-320:] for voice in voices])


def small_asm(rng, units, states):
    ones = np.ones((units * states, 1, 1), np.float32)
    stay = rng.uniform(0.2, 0.8, len(ones))
    bigram = rng.dirichlet(np.ones(units), units)
    return Asm(ones[:, 0], ones, ones, stay.astype(np.float32), bigram.astype(np.float32))


def path_probability(asm, likelihoods, path):
    probability = np.exp(likelihoods[np.arange(len(path)), path].sum(dtype=float))
    for a, b in itertools.pairwise(path):
        is_last = (a + 1) % asm.states == 0
        leave = 1 - asm.transitions[a]
        if a == b:
            probability *= asm.transitions[a]
        elif is_last and b % asm.states == 0:
            probability *= leave * asm.bigram[a // asm.states, b // asm.states]
        else:
            probability *= leave * (b == a + 1 and not is_last)
    return probability


@pytest.mark.parametrize("seed", range(4))
def test_viterbi_finds_the_best_of_all_paths(seed):
    rng = np.random.default_rng(seed)
    asm = small_asm(rng, 2, 2)
    likelihoods = rng.normal(0, 2, (5, 4)).astype(np.float32)
    every = {
        path: path_probability(asm, likelihoods, path) * first_step(asm, path[0])
        for path in itertools.product(range(4), repeat=5)
    }
    path, score = viterbi(*arcs_of(asm), likelihoods)
    assert tuple(path) == max(every, key=every.get)
    assert score == pytest.approx(np.log(max(every.values())), abs=1e-4)


def first_step(asm, state):
    """A clip begins in the middle of speech: its first frame follows the state that suits it."""
    return max(path_probability(asm, np.zeros((2, 4)), (before, state)) for before in range(4))


def test_forward_backward_gives_the_posteriors_of_all_paths_through_a_unit():
    rng = np.random.default_rng(0)
    asm = small_asm(rng, 2, 3)
    likelihoods = rng.normal(0, 1, (9, 6)).astype(np.float32)
    decoded = np.int32([3, 3, 4, 4, 4, 5, 0, 1, 1])
    moves = np.zeros((6, 2))
    arcs = arcs_of(asm)
    assert list(unit_starts(decoded, 3)) == [0, 6]
    occupancy = forward_backward(
        arcs.stay, arcs.leave, likelihoods, decoded, unit_starts(decoded, 3), moves
    )
    expected = np.zeros((6, 6))
    for middle in itertools.combinations_with_replacement((3, 4, 5), 4):
        path = (3, *middle, 5)
        expected[np.arange(6), path] += path_probability(asm, likelihoods, path)
    np.testing.assert_allclose(occupancy[:6], expected / expected.sum(1, keepdims=True), atol=1e-5)
    np.testing.assert_allclose(moves[:, 1], [1, 0, 0, 1, 1, 1], atol=1e-5)
    assert moves.sum() == pytest.approx(8)


@pytest.mark.parametrize(("lag", "min_agreement"), [(4, 0.96), (8, 0.99), (16, 0.998)])
def test_the_incremental_decoder_matches_the_full_viterbi(asm, speech, lag, min_agreement):
    full = align(asm, speech)
    (gaussians, posteriors) = Aligner(Tables(asm, ROWS), lag).push(speech)
    same = (gaussians[lag:] == full.gaussians[:-lag]).all(1)
    assert same.mean() >= min_agreement
    np.testing.assert_allclose(posteriors[lag:][same], full.posteriors[:-lag][same], atol=1e-3)
    assert not posteriors[:lag].any()


def test_each_incremental_state_is_that_of_the_full_viterbi_over_what_was_heard(asm, speech):
    alignment = Aligner(Tables(asm, ROWS), 3).push(speech[:160])
    states = alignment.gaussians[:, 0] // asm.weights.shape[1]
    likelihoods = asm.gmm.likelihoods(speech[:160])
    assert list(states[3:]) == [
        viterbi(*arcs_of(asm), likelihoods[: t + 1])[0][t - 3] for t in range(3, 160)
    ]


@given(st.lists(st.integers(0, 60), max_size=6), st.integers(0, ROWS))
def test_any_grouping_of_blocks_gives_the_same_bits(asm, speech, cuts, lag):
    tables = Tables(asm, ROWS)
    aligner = Aligner(tables, lag)
    whole = Aligner(tables, lag).push(speech)
    parts = [aligner.push(part) for part in np.split(speech, np.sort(cuts).astype(int) * ROWS)]
    for joined, expected in zip(zip(*parts, strict=True), whole, strict=True):
        assert np.array_equal(np.concatenate(joined), expected)


def test_the_fast_score_tracks_the_exact_llr(asm, voices):
    speakers = [adapt(asm, [voice[:800]]) for voice in voices]
    tests = [
        (who, piece) for who, voice in enumerate(voices) for piece in np.array_split(voice[800:], 4)
    ]
    exact = np.array([exact_llr(asm, speakers, piece, bigram_weight=1) for _, piece in tests])
    fast = np.array([fast_llr(asm, speakers, piece, align(asm, piece)) for _, piece in tests])
    assert np.corrcoef(exact.ravel(), fast.ravel())[0, 1] > 0.98
    assert np.abs(exact - fast).mean() < 0.25 * exact.std()
    assert list(exact.argmax(1)) == list(fast.argmax(1)) == [who for who, _ in tests]


def test_the_background_scores_zero_against_itself(asm, speech):
    assert exact_llr(asm, [asm], speech) == 0
    assert fast_llr(asm, [asm], speech, align(asm, speech)) == pytest.approx(0, abs=1e-6)


def test_znorm_is_in_units_of_each_speakers_impostors():
    znorm = ZNorm.of(np.float32([[1, 10], [3, 30]]))
    assert list(znorm(np.float32([5, 10]))) == [3, -1]
