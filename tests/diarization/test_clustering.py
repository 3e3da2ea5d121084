"""Clustering and resegmentation, on simulated pieces whose truth is known."""

from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from streamspk.arrays import unit_rows
from streamspk.diarization.clustering import Items, cluster, forward_backward
from streamspk.diarization.resegmentation import best_voices
from streamspk.scoring.calibration import ScoreCalibration

CALIBRATION = ScoreCalibration(half_s=1.2, threshold=0.7, slope=48, doubt=1.2)


@given(seed=st.integers(0, 1000), cells=st.integers(1, 6), voices=st.integers(1, 3))
def test_the_viterbi_over_voices_finds_the_best_of_all_paths(seed, cells, voices):
    rng = np.random.default_rng(seed)
    scores = rng.normal(size=(cells, voices)).astype(np.float32)
    costs = rng.exponential(1, cells).astype(np.float32)

    def total(path):
        return scores[range(cells), path].sum() - costs[1:][np.diff(path) != 0].sum()

    best = max(map(total, product(range(voices), repeat=cells)))
    assert total(best_voices(scores, costs)) == pytest.approx(best, abs=1e-5)


@given(seed=st.integers(0, 1000), pieces=st.integers(1, 5), states=st.integers(2, 3))
def test_the_posteriors_are_those_of_a_sum_over_all_paths(seed, pieces, states):
    rng = np.random.default_rng(seed)
    llrs = rng.normal(0, 3, (pieces, states))
    odds = rng.normal(0, 2, pieces)
    priors = rng.dirichlet(np.full(states, 3))
    expected = np.zeros_like(llrs)
    for path in product(range(states), repeat=pieces):
        weight = priors[path[0]] * np.exp(llrs[range(pieces), path].sum())
        for (a, b), change in zip(pairwise(path), 1 / (1 + np.exp(-odds[1:])), strict=True):
            weight *= 1 - change if a == b else change * priors[b] / (1 - priors[a])
        expected[range(pieces), path] += weight
    expected /= expected.sum(1, keepdims=True)
    np.testing.assert_allclose(forward_backward(llrs, odds, priors), expected, atol=1e-6)


def clustered(rng, owners, likeness, liveliness=0.0):
    """Pieces of 2 to 3 s. People have the cosine `likeness`, and drift from turn to turn."""
    dim = 192
    own = unit_rows(rng.normal(size=(owners.max() + 2, dim)))
    people = np.sqrt(likeness) * own[-1] + np.sqrt(1 - likeness) * own[:-1]
    moods = unit_rows(rng.normal(size=(2, dim)))[np.arange(len(owners)) // 5 % 2]
    seconds = rng.uniform(2, 3, len(owners))
    noise = rng.normal(size=(len(owners), dim)) * np.sqrt(1.2 / seconds / dim)[:, None]
    vectors = unit_rows(people[owners] + liveliness * moods + noise) * seconds[:, None]
    gram = (vectors @ vectors.T).astype(np.float64)
    odds = np.where(np.diff(owners, prepend=-1) != 0, 1.0, -2.0)
    return cluster(Items(gram, seconds, seconds**2, 0 * seconds), odds, CALIBRATION)


@given(seed=st.integers(0, 1000), people=st.integers(1, 9), likeness=st.floats(0, 0.5))
def test_any_number_of_alike_people_is_found(seed, people, likeness):
    rng = np.random.default_rng(seed)
    owners = np.repeat(rng.permutation(np.tile(np.arange(people), 4)), 3)
    labels, posteriors = clustered(rng, owners, likeness)
    assert len(set(zip(owners, labels, strict=True))) == len(set(labels)) == people
    assert (posteriors.sum(1) <= 1 + 1e-9).all()


@given(seed=st.integers(0, 1000))
def test_one_lively_person_stays_whole(seed):
    labels, _ = clustered(np.random.default_rng(seed), np.zeros(40, np.intp), 0, liveliness=0.5)
    assert not labels.any()


@given(seed=st.integers(0, 1000))
def test_someone_with_a_fiftieth_of_the_speech_has_a_cluster(seed):
    owners = np.zeros(200, np.intp)
    owners[[50, 51, 140, 141]] = 1
    labels, _ = clustered(np.random.default_rng(seed), owners, 0.5)
    assert (labels != labels[0]).tolist() == (owners == 1).tolist()


def test_a_scrap_that_resembles_two_people_does_not_join_them():
    vectors = np.array([[1, 0, 0]] * 12 + [[0.3, 0.3, 0.9]] + [[0, 1, 0]] * 12, np.float64)
    seconds = np.array([3] * 12 + [0.8] + [3] * 12)
    vectors *= seconds[:, None]
    odds = np.array([-2] * 12 + [0, 0] + [-2] * 11, np.float64)
    items = Items(vectors @ vectors.T, seconds, seconds**2, 0 * seconds)
    labels, _ = cluster(items, odds, replace(CALIBRATION, threshold=0.5))
    assert len(set(labels)) == 2 and labels[0] != labels[-1]


@given(seed=st.integers(0, 1000))
def test_one_piece_of_someone_quite_different_stands(seed):
    owners = np.zeros(40, np.intp)
    owners[20] = 1
    labels, _ = clustered(np.random.default_rng(seed), owners, 0)
    assert (labels != labels[0]).tolist() == (owners == 1).tolist()
