"""Platt's sigmoid: from scores to log odds, by maximum likelihood."""

from dataclasses import dataclass

import numpy as np
import scipy.optimize
import scipy.special
from numpy.typing import NDArray

from streamspk.arrays import Floats

_MIN_SLOPE = 0.01  # for each deviation of the score


@dataclass(frozen=True, eq=False)
class Sigmoid:
    """log odds = inputs @ slopes + bias."""

    slopes: Floats
    bias: float


def fit_sigmoid(inputs: Floats, positive: NDArray[np.bool_]) -> Sigmoid:
    """Fits the log odds of being positive to (N, K) inputs.

    The first input is the score: its weight is positive however few or odd the examples are.
    Platt's softened targets keep the weights finite when the two classes do not overlap.
    """
    positives = positive.sum()
    negatives = (~positive).sum()
    targets = np.where(positive, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    centre = inputs.mean(0, dtype=np.float64)
    spread = inputs.std(0, dtype=np.float64) + 1e-6
    design = np.column_stack(((inputs - centre) / spread, np.ones(len(inputs))))

    def loss(weights: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        odds = design @ weights
        cross_entropy = float((np.logaddexp(0, odds) - targets * odds).sum())
        gradient = (scipy.special.expit(odds) - targets) @ design
        return cross_entropy, gradient

    bounds = [(_MIN_SLOPE, None), *[(None, None)] * inputs.shape[1]]
    best = scipy.optimize.minimize(loss, np.zeros(design.shape[1]), jac=True, bounds=bounds).x
    *weights, bias = best
    slopes = np.array(weights) / spread
    return Sigmoid(slopes.astype(np.float32), float(np.float32(bias - slopes @ centre)))
