"""Gaussian mixtures: likelihoods, EM and MAP."""

import numpy as np
import pytest
import scipy.special
from sklearn.mixture import GaussianMixture

from streamspk.asm.gmm import (
    Gmm,
    fit_gmm,
    map_adapted,
    mixed,
    reestimated,
    statistics_of,
    variance_floor,
)


@pytest.fixture
def frames():
    rng = np.random.default_rng(0)
    return (rng.normal(0, 2, (5, 6))[rng.integers(5, size=900)] + rng.normal(size=(900, 6))).astype(
        np.float32
    )


@pytest.fixture
def gmm(frames):
    return fit_gmm(frames, 8, variance_floor(frames), np.random.default_rng(1), iterations=2)


def after_one_step(gmm, frames):
    weights = gmm.weights[0].astype(float)
    start = {
        "weights_init": weights / weights.sum(),
        "means_init": gmm.means[0],
        "precisions_init": 1 / gmm.variances[0],
    }
    return GaussianMixture(8, covariance_type="diag", reg_covar=0, max_iter=1, **start).fit(
        frames.astype(float)
    )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_an_em_step_and_its_likelihoods_agree_with_scikit_learn(gmm, frames):
    theirs = after_one_step(gmm, frames)
    ours = reestimated(gmm, statistics_of(gmm, frames), 0.0)
    np.testing.assert_allclose(ours.weights[0], theirs.weights_, atol=1e-5)
    np.testing.assert_allclose(ours.means[0], theirs.means_, atol=1e-4)
    np.testing.assert_allclose(ours.variances[0], theirs.covariances_, rtol=1e-3)
    np.testing.assert_allclose(
        ours.likelihoods(frames)[:, 0], theirs.score_samples(frames), atol=1e-3
    )


@pytest.mark.parametrize("spread", [0.01, 3, 1000])
def test_mixing_is_the_log_of_a_sum(spread):
    scores = np.random.default_rng(0).normal(-50, spread, (3, 1350, 37)).astype(np.float32)
    np.testing.assert_allclose(
        mixed(scores), scipy.special.logsumexp(scores.astype(float), 1), rtol=1e-6, atol=1e-4
    )


def test_map_moves_a_mean_by_its_share_of_the_evidence_and_nothing_else():
    prior = Gmm(
        np.float32([[0.5, 0.5]]), np.float32([[[0], [100]]]), np.ones((1, 2, 1), np.float32)
    )
    adapted = map_adapted(
        prior, statistics_of(prior, np.full((48, 1), 2, np.float32)), relevance=16
    )
    np.testing.assert_allclose(adapted.means.ravel(), [1.5, 100], rtol=1e-5)
    assert adapted.variances is prior.variances
    assert adapted.weights is prior.weights


def test_identical_frames_fewer_than_the_gaussians_give_finite_likelihoods():
    frames = np.zeros((5, 3), np.float32)
    assert np.isfinite(
        fit_gmm(frames, 8, variance_floor(frames), np.random.default_rng(0)).likelihoods(frames)
    ).all()
