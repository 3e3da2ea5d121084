"""GMM supervectors, their kernels, and SVMs with Platt's sigmoid (Prasad et al., sections 5 and 6)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from streamspk.arrays import Floats
from streamspk.asm.gmm import RELEVANCE, Gmm, map_adapted, statistics_of
from streamspk.baselines.names import KernelName
from streamspk.baselines.sigmoid import fit_sigmoid

POLYNOMIAL_DEGREE = 3
PENALTY = 10.0
FOLDS = 4


def supervector(
    background: Gmm, features: Floats, kernel: KernelName, relevance: float = RELEVANCE
) -> Floats:
    """An utterance's MAP-adapted means, less the background's.

    For "kl" each is scaled by sqrt(w / variance), so that half a squared distance is the bound
    on the Kullback-Leibler divergence between two adapted mixtures.
    """
    shifts = (
        map_adapted(background, statistics_of(background, features), relevance).means
        - background.means
    )
    return (
        shifts * np.sqrt(background.weights[..., None] / background.variances)
        if kernel == "kl"
        else shifts
    ).ravel()


def unit_length(vectors: Floats) -> Floats:
    """MAP moves the means further the longer the utterance; the direction is what describes the voice."""
    return np.asarray(
        vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12), np.float32
    )


def gram(kernel: KernelName, a: Floats, b: Floats) -> Floats:
    """The kernel between rows of unit length."""
    products = a @ b.T
    if kernel == "poly":
        return np.asarray(((products + 1) / 2) ** POLYNOMIAL_DEGREE)
    if kernel == "rbf":
        return np.exp(products - 1)  # exp(-|a - b|^2 / 2)
    return products


@dataclass(frozen=True)
class Svm:
    """One class against the rest."""

    weights: Floats  # (N + 1,) alpha_i y_i for each training example, and the bias last
    sigmoid: Floats  # (2,) -a1 and -a2 of eq. 9
    held_out: Floats | None = (
        None  # (N,) each example's log odds from a machine that was not trained on it
    )

    def margin(self, kernels: Floats) -> Floats:
        """Eq. 8 before the sign, from the (..., N) kernels with the training examples."""
        return np.asarray(kernels @ self.weights[:-1] + self.weights[-1])

    def log_odds(self, kernels: Floats) -> Floats:
        """Eq. 9, as log P / (1 - P)."""
        return np.asarray(self.sigmoid[0] * self.margin(kernels) + self.sigmoid[1])


def _dual(kernels: Floats, positive: NDArray[np.bool_]) -> Floats:
    from sklearn.svm import SVC

    fitted = SVC(C=PENALTY, kernel="precomputed").fit(kernels, positive)
    weights = np.zeros(len(positive) + 1, np.float32)
    weights[fitted.support_] = fitted.dual_coef_[0]
    weights[-1] = fitted.intercept_[0]
    return weights


def fit_svm(kernels: Floats, positive: NDArray[np.bool_]) -> Svm:
    """From the (N, N) kernels of at least two examples of each side.

    The sigmoid is fitted to held-out margins. Folds are runs of neighbours, which are often one person's.
    """
    folds = np.empty(len(positive), np.int64)
    held_out = np.empty(len(positive), np.float32)
    for side in (positive, ~positive):
        folds[side] = np.arange(side.sum()) * FOLDS // side.sum()
    for fold in np.unique(folds):
        held = folds == fold
        kept = folds != fold
        weights = _dual(kernels[np.ix_(kept, kept)], positive[kept])
        held_out[held] = kernels[np.ix_(held, kept)] @ weights[:-1] + weights[-1]
    sigmoid = fit_sigmoid(held_out[:, None], positive)
    return Svm(_dual(kernels, positive), sigmoid, sigmoid[0] * held_out + sigmoid[1])
