"""Finds the directions in which channels move the ASM's means, and those in which speakers do."""

from collections.abc import Iterable

import numpy as np
import scipy.linalg
from numpy.typing import NDArray

from streamspk.arrays import Floats
from streamspk.asm.hmm import Asm
from streamspk.asm.statistics import NuisanceProjection, supervectors_of
from streamspk.asm.subspace import Subspace
from streamspk.npz import halved

_MAX_DIFFERENCES = 2500
_RARE_GAUSSIAN = 0.3  # of the mean weight: added to each, so that rare Gaussians are not magnified


def _principal(rows: Floats, count: int) -> Floats:
    """The principal directions, as orthonormal rows. They are found by the rows' Gram matrix."""
    if not count:
        return rows[:0]
    largest = (len(rows) - count, len(rows) - 1)
    values, vectors = scipy.linalg.eigh(rows @ rows.T, subset_by_index=largest)
    lengths = np.sqrt(np.maximum(values, values[-1] * 1e-5 + 1e-20))
    return np.asarray((vectors / lengths).T[::-1] @ rows, np.float32)


def fit_directions(
    asm: Asm, speakers: Iterable[Floats], directions: int, nuisances: int
) -> tuple[NuisanceProjection, Subspace]:
    """Fits both. Each speaker is the statistics of takes at several times or channels."""
    gaussians = asm.weights.size
    origin = np.zeros(asm.means.size, np.float32)
    centres = []
    seconds = []
    differences: list[NDArray[np.float16]] = []
    weights = np.zeros(gaussians, np.float32)
    for statistics in speakers:
        takes = supervectors_of(statistics, gaussians, origin)
        weights += statistics[:, :gaussians].sum(0)
        centres.append(takes.mean(0).astype(np.float16))
        seconds.append(statistics[:, :gaussians].sum())
        if len(takes) > 1:
            for take in takes[len(centres) % 2 :: 2][: _MAX_DIFFERENCES - len(differences)]:
                differences.append((take - centres[-1]).astype(np.float16))
    between = np.array(centres, np.float32)
    centre = np.average(between, axis=0, weights=seconds)
    within = np.array(differences, np.float32).reshape(-1, len(origin))
    channel = _principal(within, min(nuisances, len(within) // 4, len(origin) // 4))
    between -= centre
    between -= between @ channel.T @ channel
    between *= np.sqrt(np.array(seconds, np.float32) / max(seconds))[:, None]
    speaker = _principal(between, min(directions, len(between) - 1))
    basis = speaker.T.reshape(gaussians, asm.means.shape[-1], -1)
    # A cell is too short to count its Gaussians, so their usual shares weigh its gradient instead.
    shares = weights / weights.sum() + _RARE_GAUSSIAN / gaussians
    units = shares[:, None] * asm.variances.reshape(gaussians, -1)
    projection = NuisanceProjection(gaussians, halved(centre), halved(channel))
    return projection, Subspace.of(basis / np.sqrt(units)[..., None])
