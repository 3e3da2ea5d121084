"""Sufficient statistics on the background ASM's alignment, and the scores that follow from them.

Statistics are a vector of G + G * D numbers, for G Gaussians in D dimensions: the seconds that each
Gaussian took, then the sum of its frames' distances from its mean, in standard deviations. They add
up over any window, and one set scores every speaker.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from streamspk.arrays import Floats

RELEVANCE_S = 0.32  # of MAP: 16 frames at 50 a second
_SMOOTHING_S = 0.04


class AlignedFrames(NamedTuple):
    """Feature frames with their K best Gaussians, cell by cell."""

    features: Floats  # (cells, frames, D)
    gaussians: NDArray[np.int32]  # (cells, frames, K)
    posteriors: Floats  # (cells, frames, K)


@numba.njit(cache=True, fastmath=True)
def statistics_along(
    frames: AlignedFrames, frame_s: float, means: Floats, inverse_deviations: Floats
) -> Floats:
    """The statistics of all the frames, each of which stands for `frame_s` of speech."""
    count, dim = means.shape
    total = np.zeros(count * (1 + dim), np.float32)
    cells, rows, best = frames.gaussians.shape
    for cell in range(cells):
        for row in range(rows):
            feature = frames.features[cell, row]
            for k in range(best):
                g = frames.gaussians[cell, row, k]
                seconds = frames.posteriors[cell, row, k] * np.float32(frame_s)
                sums = total[count + g * dim : count + (g + 1) * dim]
                mean = means[g]
                inverse_deviation = inverse_deviations[g]
                total[g] += seconds
                for d in range(dim):
                    sums[d] += seconds * (feature[d] - mean[d]) * inverse_deviation[d]
    return total


class WindowedLlr:
    """Scores windows against speakers' MAP means (Tsao et al., eq. 2), from statistics alone.

    With a speaker's shifts m = sums / (seconds + RELEVANCE_S), and a window's own seconds n and
    sums f, the LLR a frame is  sum(m * f - n * m^2 / 2) / sum(n).
    """

    def __init__(self, speakers: Floats, gaussians: int) -> None:
        self._gaussians = gaussians
        dim = speakers.shape[1] // gaussians - 1
        sums = speakers[:, gaussians:].reshape(len(speakers), gaussians, dim)
        shifts = sums / (speakers[:, :gaussians, None] + np.float32(RELEVANCE_S))
        flat = shifts.reshape(len(speakers), gaussians * dim)
        self._weights = np.hstack((-(shifts**2).sum(2) / 2, flat))

    def __call__(self, windows: Floats) -> Floats:
        """(windows, speakers)."""
        seconds = windows[:, : self._gaussians].sum(1, keepdims=True)
        return np.asarray(windows @ self._weights.T / (seconds + np.float32(1e-6)))


@numba.njit(cache=True, fastmath=True)
def supervectors_of(statistics: Floats, gaussians: int, centre: Floats) -> Floats:
    """For each row: every Gaussian's shift over its standard error, at length 1, less `centre`."""
    out = np.empty((len(statistics), len(centre)), np.float32)
    dim = len(centre) // gaussians
    for i in range(len(out)):
        row = out[i]
        sums = statistics[i, gaussians:]
        energy = np.float32(1e-12)
        for g in range(gaussians):
            seconds = max(statistics[i, g], np.float32(0)) + np.float32(_SMOOTHING_S)
            weight = np.float32(1) / np.sqrt(seconds)
            for d in range(dim):
                at = np.uint64(g * dim + d)
                row[at] = sums[at] * weight
                energy += row[at] * row[at]
        length = np.sqrt(energy)
        for d in range(len(row)):
            row[d] = row[d] / length - centre[d]
    return out


@dataclass(frozen=True, eq=False)
class NuisanceProjection:
    """Makes supervectors of statistics, and removes the directions in which channels move them."""

    gaussians: int
    centre: Floats  # (G * D,)
    nuisances: Floats  # (K, G * D), orthonormal

    def split(self, statistics: Floats) -> tuple[Floats, Floats]:
        """The supervectors without the channel directions, and their coordinates along those."""
        rows = np.ascontiguousarray(statistics)
        supervectors = supervectors_of(rows, self.gaussians, self.centre)
        channels = supervectors @ self.nuisances.T
        supervectors -= channels @ self.nuisances
        return supervectors, channels
