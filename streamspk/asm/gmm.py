"""Mixtures of diagonal Gaussians: likelihoods, sufficient statistics, EM and mean-only MAP.

A `Gmm` holds one mixture for each of S states, so that a plain GMM (S = 1) and the ASM share this
code. A Gaussian's flat index is state * M + its place in the state.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numba
import numpy as np
from numpy.typing import NDArray

from streamspk.arrays import Floats

# (S * M, 2 D + 1): each Gaussian's posterior-weighted sums of x^2, x and 1 (`expanded` frames).
Statistics: TypeAlias = NDArray[np.float64]

CHUNK_ROWS = 128  # the scores of this many frames stay in the second-level cache
RELEVANCE = 16.0
VARIANCE_FLOOR = 0.01  # of the variance of all frames
_NEGLIGIBLE = -14.0  # log posterior below which a frame adds nothing to a Gaussian's statistics
_MIN_FRAMES = 1.0  # a Gaussian with fewer keeps its mean and variance


@dataclass(frozen=True, eq=False)
class Gmm:
    """A mixture of M Gaussians in D dimensions, for each of S states."""

    weights: Floats  # (S, M)
    means: Floats  # (S, M, D)
    variances: Floats  # (S, M, D)

    @property
    def dim(self) -> int:
        return int(self.means.shape[2])

    @cached_property
    def coefficients(self) -> Floats:
        """(S * M, 2 D + 1), such that row i . expanded(x) = log w_i + log N(x; m_i, v_i)."""
        means = self.means.reshape(-1, self.dim).astype(np.float64)
        variances = self.variances.reshape(-1, self.dim).astype(np.float64)
        normalisers = (np.log(2 * np.pi * variances) + means**2 / variances).sum(1) / 2
        constant = np.log(self.weights.ravel()) - normalisers
        return np.column_stack((-0.5 / variances, means / variances, constant)).astype(np.float32)

    def scores(self, rows: Floats) -> Floats:
        """(T, 2 D + 1) `expanded` frames -> (S, M, T) log weighted densities."""
        return (self.coefficients @ rows.T).reshape(*self.weights.shape, len(rows))

    def likelihoods(self, features: Floats) -> Floats:
        """(T, D) -> (T, S): log p(x | state)."""
        out = np.empty((len(features), len(self.weights)), np.float32)
        for at in range(0, len(features), CHUNK_ROWS):
            part = slice(at, at + CHUNK_ROWS)
            out[part] = mixed(self.scores(expanded(features[part]))).T
        return out

    def no_statistics(self) -> Statistics:
        return np.zeros((self.weights.size, 2 * self.dim + 1))


def stacked(parts: Sequence[Gmm]) -> Gmm:
    """The states of all the parts, in order."""
    return Gmm(
        np.concatenate([part.weights for part in parts]),
        np.concatenate([part.means for part in parts]),
        np.concatenate([part.variances for part in parts]),
    )


def variance_floor(features: Floats) -> Floats:
    """The lowest variance that a Gaussian of these frames may have, in each dimension."""
    floor = VARIANCE_FLOOR * features.var(0, dtype=np.float64)
    return np.asarray(np.maximum(floor, 1e-6), np.float32)


@numba.njit(cache=True)
def expanded(features: Floats) -> Floats:
    """(T, D) -> (T, 2 D + 1): x^2, x and 1, in which every log density is linear."""
    frames, dim = features.shape
    rows = np.ones((frames, 2 * dim + 1), np.float32)
    for t in range(frames):
        for k in range(dim):
            rows[t, k] = features[t, k] * features[t, k]
            rows[t, dim + k] = features[t, k]
    return rows


@numba.njit(cache=True, fastmath=True, inline="always")
def _exp(x: np.float32) -> np.float32:
    """e^x for x <= 0, to 1e-6 absolute, as (e^(x/16))^16. Unlike libm's exp, this vectorises."""
    f = np.float32
    y = max(x, f(-20)) * f(1 / 16)
    y = f(1) + y * (f(1) + y * (f(1 / 2) + y * (f(1 / 6) + y * (f(1 / 24) + y * f(1 / 120)))))
    y *= y
    y *= y
    y *= y
    return y * y


@numba.njit(cache=True, fastmath=True)
def mixed(scores: Floats) -> Floats:
    """(A, M, T) -> (A, T): log-sum-exp over M Gaussians. Frames come last, to vectorise."""
    mixtures, size, frames = scores.shape
    out = np.empty((mixtures, frames), np.float32)
    total = np.empty(frames, np.float32)
    for a in range(mixtures):
        top = out[a]
        top[:] = -1e30
        total[:] = 0
        for m in range(size):
            for t in range(frames):
                top[t] = max(top[t], scores[a, m, t])
        for m in range(size):
            for t in range(frames):
                total[t] += _exp(scores[a, m, t] - top[t])
        for t in range(frames):
            top[t] += np.log(total[t])
    return out


@numba.njit(cache=True, fastmath=True)
def accumulate(
    statistics: Statistics, rows: Floats, scores: Floats, likelihoods: Floats, occupancy: Floats
) -> None:
    """The E step: adds frames, given their (T, S) state likelihoods and state posteriors."""
    states, size, _ = scores.shape
    for s in range(states):
        frames = np.flatnonzero(occupancy[:, s] > np.exp(_NEGLIGIBLE))
        shifts = np.log(occupancy[frames, s]) - likelihoods[frames, s]
        for m in range(size):
            sums = statistics[s * size + m]
            for i, t in enumerate(frames):
                if scores[s, m, t] + shifts[i] > _NEGLIGIBLE:
                    posterior = np.exp(scores[s, m, t] + shifts[i])
                    for k in range(len(sums)):
                        sums[k] += posterior * rows[t, k]


def statistics_of(gmm: Gmm, features: Floats) -> Statistics:
    """The E step of a plain (one-state) mixture."""
    statistics = gmm.no_statistics()
    for at in range(0, len(features), CHUNK_ROWS):
        rows = expanded(features[at : at + CHUNK_ROWS])
        scores = gmm.scores(rows)
        likelihoods = mixed(scores).T.copy()
        accumulate(statistics, rows, scores, likelihoods, np.ones_like(likelihoods))
    return statistics


def _parts(gmm: Gmm, statistics: Statistics) -> tuple[Statistics, Statistics, Statistics]:
    """Each Gaussian's sum of x^2, sum of x, and count, by state."""
    by_state = statistics.reshape(*gmm.weights.shape, -1)
    return by_state[..., : gmm.dim], by_state[..., gmm.dim : -1], by_state[..., -1:]


def reestimated(gmm: Gmm, statistics: Statistics, min_variance: Floats | float) -> Gmm:
    """The M step."""
    squares, sums, counts = _parts(gmm, statistics)
    seen = counts >= _MIN_FRAMES
    counts = np.maximum(counts, _MIN_FRAMES)
    means = np.where(seen, sums / counts, gmm.means)
    variances = np.maximum(np.where(seen, squares / counts - means**2, gmm.variances), min_variance)
    weights = counts[..., 0] / counts.sum(1)
    return Gmm(*(a.astype(np.float32) for a in (weights, means, variances)))


def map_adapted(prior: Gmm, statistics: Statistics, relevance: float = RELEVANCE) -> Gmm:
    """Mean-only MAP: m' = (sum of x + r m) / (n + r)."""
    _, sums, counts = _parts(prior, statistics)
    means = (sums + relevance * prior.means) / (counts + relevance)
    return replace(prior, means=means.astype(np.float32))


def fit_gmm(
    features: Floats, size: int, min_variance: Floats, rng: np.random.Generator, iterations: int = 8
) -> Gmm:
    """A plain mixture by EM, from means drawn among the frames."""
    means = features[rng.choice(len(features), size, replace=len(features) < size)]
    variances = np.broadcast_to(np.maximum(features.var(0), min_variance), means.shape)
    gmm = Gmm(np.full((1, size), 1 / size, np.float32), means[None], variances[None])
    for _ in range(iterations):
        gmm = reestimated(gmm, statistics_of(gmm, features), min_variance)
    return gmm
