"""A voice as the ASM hears it: sufficient statistics on the background's alignment, and what follows from them.

Statistics are (G + G * D,): the seconds that each Gaussian took, then its frames' summed distance
from its mean, in deviations. They add up over any window, and one set scores every speaker.
"""

from dataclasses import dataclass

import numba
import numpy as np

from streamspk.arrays import Floats

RELEVANCE_S = 0.32  # of MAP: 16 frames at 50 a second
_SMOOTHING_S = 0.04


@numba.njit(cache=True, fastmath=True)
def add_statistics(
    frames: Floats, row_s: float, means: Floats, precisions: Floats, total: Floats
) -> None:
    """Each of the (..., D + 2K) `frames` is a feature row, its K best Gaussians and their posteriors."""
    count, dim = means.shape
    best = (frames.shape[-1] - dim) // 2
    for frame in frames.reshape(-1, frames.shape[-1]):
        for k in range(best):
            g = int(frame[dim + k])
            seconds = frame[dim + best + k] * np.float32(row_s)
            sums = total[count + g * dim : count + (g + 1) * dim]
            mean = means[g]
            precision = precisions[g]
            total[g] += seconds
            for d in range(dim):
                sums[d] += seconds * (frame[d] - mean[d]) * precision[d]


def windowed_llr(windows: Floats, speakers: Floats, gaussians: int) -> Floats:
    """Row by row, a window's LLR a frame against a speaker's MAP means (Tsao et al., eq. 2), from statistics."""
    (seconds, sums), (enrolled_s, enrolled_sums) = (
        (s[:, :gaussians, None], s[:, gaussians:].reshape(len(s), gaussians, -1))
        for s in (windows, speakers)
    )
    shifts = enrolled_sums / (enrolled_s + np.float32(RELEVANCE_S))
    return np.asarray(
        (shifts * (sums - seconds * shifts / 2)).sum((1, 2)) / (seconds.sum((1, 2)) + 1e-6),
        np.float32,
    )


@numba.njit(cache=True, fastmath=True)
def distances_of(statistics: Floats, first: int, gaussians: int) -> Floats:
    """How far each voice lies from the background: its mean squared shift in deviations, less what chance gives."""
    out = np.empty(len(statistics), np.float32)
    dim = (statistics.shape[1] - first) // gaussians - 1
    for i in range(len(out)):
        seconds = statistics[i, first : first + gaussians]
        sums = statistics[i, first + gaussians :]
        energy = 0.0
        for g in range(gaussians):
            squares = np.float32(0)
            for d in range(dim):
                squares += sums[np.uint64(g * dim + d)] ** 2
            energy += (squares / dim - _SMOOTHING_S * seconds[g]) / (seconds[g] + _SMOOTHING_S)
        out[i] = energy / (seconds.sum() + 1e-6)
    return out


@numba.njit(cache=True, fastmath=True)
def directions_of(statistics: Floats, first: int, gaussians: int, centre: Floats) -> Floats:
    """From column `first` on: each Gaussian's shift in units of its standard error, at length 1, less `centre`."""
    out = np.empty((len(statistics), len(centre)), np.float32)
    dim = len(centre) // gaussians
    for i in range(len(out)):
        row = out[i]
        sums = statistics[i, first + gaussians :]
        energy = np.float32(1e-12)
        for g in range(gaussians):
            weight = np.float32(1) / np.sqrt(
                max(statistics[i, first + g], np.float32(0)) + np.float32(_SMOOTHING_S)
            )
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
    """Nuisance attribute projection: the directions in which channels move a voice are taken out."""

    gaussians: int
    centre: Floats  # (G * D,)
    nuisances: Floats  # (K, G * D), orthonormal

    @property
    def width(self) -> int:
        return self.gaussians + len(self.centre)

    def __call__(self, statistics: Floats, first: int = 0) -> Floats:
        directions = directions_of(statistics, first, self.gaussians, self.centre)
        directions -= directions @ self.nuisances.T @ self.nuisances
        return directions
