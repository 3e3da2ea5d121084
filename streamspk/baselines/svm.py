"""GMM supervectors, their kernels, and SVMs with Platt's sigmoid (Prasad et al., sections 5, 6).

MAP moves the means further the longer the utterance, so supervectors are compared at length 1.
"""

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
    adapted = map_adapted(background, statistics_of(background, features), relevance)
    shifts = adapted.means - background.means
    if kernel == "kl":
        shifts = shifts * np.sqrt(background.weights[..., None] / background.variances)
    return shifts.ravel()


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

    weights: Floats  # (N,) alpha_i y_i for each training example
    bias: float
    slope: float = 1.0  # -a1 of eq. 9
    offset: float = 0.0  # -a2
    held_out: Floats | None = None  # (N,) each example's log odds from an SVM trained without it

    def margin(self, kernels: Floats) -> Floats:
        """Eq. 8 before the sign, from the (..., N) kernels with the training examples."""
        return np.asarray(kernels @ self.weights + self.bias)

    def log_odds(self, kernels: Floats) -> Floats:
        """Eq. 9, as log P / (1 - P)."""
        return np.asarray(self.slope * self.margin(kernels) + self.offset)


def _fit_margin(kernels: Floats, positive: NDArray[np.bool_]) -> Svm:
    """An SVM whose sigmoid is not fitted yet."""
    from sklearn.svm import SVC

    fitted = SVC(C=PENALTY, kernel="precomputed").fit(kernels, positive)
    weights = np.zeros(len(positive), np.float32)
    weights[fitted.support_] = fitted.dual_coef_[0]
    return Svm(weights, float(np.float32(fitted.intercept_[0])))


def fit_svm(kernels: Floats, positive: NDArray[np.bool_]) -> Svm:
    """Trains an SVM on the (N, N) kernels of at least two examples of each side.

    The sigmoid is fitted to held-out margins. Folds are runs of neighbours, which are often one
    person's.
    """
    folds = np.empty(len(positive), np.int64)
    held_out = np.empty(len(positive), np.float32)
    for side in (positive, ~positive):
        folds[side] = np.arange(side.sum()) * FOLDS // side.sum()
    for fold in np.unique(folds):
        held = folds == fold
        kept = folds != fold
        svm = _fit_margin(kernels[np.ix_(kept, kept)], positive[kept])
        held_out[held] = svm.margin(kernels[np.ix_(held, kept)])
    sigmoid = fit_sigmoid(held_out[:, None], positive)
    slope = sigmoid.slopes.item()
    svm = _fit_margin(kernels, positive)
    return Svm(svm.weights, svm.bias, slope, sigmoid.bias, slope * held_out + sigmoid.bias)
