"""Supervector SVMs, Platt's sigmoid and codebooks."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

from streamspk.arrays import unit_rows
from streamspk.asm.gmm import Gmm, map_adapted, statistics_of
from streamspk.baselines.sigmoid import fit_sigmoid
from streamspk.baselines.svm import PENALTY, fit_svm, gram, supervector
from streamspk.baselines.vq import codebook_of, nearest

THEIRS = {
    "linear": {"kernel": "linear"},
    "poly": {"kernel": "poly", "degree": 3, "gamma": 0.5, "coef0": 0.5},
    "rbf": {"kernel": "rbf", "gamma": 0.5},
}


@pytest.mark.parametrize("kernel", THEIRS)
def test_margins_agree_with_scikit_learns_own_kernels(kernel):
    rng = np.random.default_rng(0)
    positive = np.arange(120) % 3 == 0
    vectors = unit_rows(rng.normal(size=(120, 10)) + 0.8 * positive[:, None])
    known = vectors[:80]
    new = vectors[80:]
    svm = fit_svm(gram(kernel, known, known), positive[:80])
    theirs = SVC(C=PENALTY, **THEIRS[kernel]).fit(known, positive[:80]).decision_function(new)
    np.testing.assert_allclose(svm.margin(gram(kernel, new, known)), theirs, atol=0.02)
    assert ((svm.log_odds(gram(kernel, new, known)) > 0) == positive[80:]).mean() > 0.75


def test_the_sigmoid_is_logistic_regression_and_stays_finite_on_separate_classes():
    rng = np.random.default_rng(0)
    inputs = rng.normal(3, 2, (5000, 2)).astype(np.float32)
    positive = rng.logistic(size=5000) < inputs @ [1, -0.5] - 2
    theirs = LogisticRegression(C=1e9).fit(inputs, positive)
    ours = fit_sigmoid(inputs, positive)
    np.testing.assert_allclose(
        [*ours.slopes, ours.bias], [*theirs.coef_[0], *theirs.intercept_], atol=0.02
    )
    apart = fit_sigmoid(np.float32([[-1], [-1], [1], [1]]), np.arange(4) > 1)
    np.testing.assert_allclose([*apart.slopes, apart.bias], [np.log(3), 0], atol=1e-3)
    assert fit_sigmoid(np.float32([[1], [1], [-1], [-1]]), np.arange(4) > 1).slopes[0] > 0


def test_the_kl_supervectors_distance_is_the_divergence_of_mixtures_that_do_not_overlap():
    rng = np.random.default_rng(0)
    background = Gmm(
        np.float32([[0.3, 0.7]]), np.float32([[[-30], [30]]]), np.float32([[[1], [4]]])
    )
    clips = [np.float32(rng.choice(means, (200, 1))) for means in ([-29, 31], [-31, 28])]
    a, b = (map_adapted(background, statistics_of(background, clip)) for clip in clips)
    which = (rng.random(100_000) < 0.7).astype(int)
    drawn = np.float32(rng.normal(a.means[0, which], np.sqrt(a.variances[0, which])))
    distance = np.sum(
        (supervector(background, clips[0], "kl") - supervector(background, clips[1], "kl")) ** 2
    )
    assert distance / 2 == pytest.approx(
        (a.likelihoods(drawn) - b.likelihoods(drawn)).mean(), rel=0.03
    )


def test_a_codebook_sits_at_the_centroids_of_its_cells():
    vectors = np.random.default_rng(0).normal(size=(1500, 3)).astype(np.float32)
    codebook = codebook_of(vectors, 4, np.random.default_rng(0), iterations=200)
    labels, distances = nearest(codebook, vectors)
    np.testing.assert_allclose(
        distances, ((vectors[:, None] - codebook) ** 2).sum(2).min(1), atol=1e-4
    )
    np.testing.assert_allclose(
        codebook, [vectors[labels == k].mean(0) for k in range(4)], atol=1e-4
    )


@pytest.mark.filterwarnings("error")
def test_a_codeword_that_no_vector_chooses_stays_quietly():
    codebook = codebook_of(np.ones((20, 3), np.float32), 4, np.random.default_rng(0))
    assert np.array_equal(codebook, np.ones((4, 3)))
