"""Vector quantisation: a codebook by k-means, and the distortion of frames under it."""

import warnings

import numpy as np
from numpy.typing import NDArray

from streamspk.arrays import Floats

_CHUNK_ROWS = 1024
_MAX_TRAINING_ROWS = 100_000  # SciPy holds every vector's distance to every codeword at once


def nearest(codebook: Floats, vectors: Floats) -> tuple[NDArray[np.intp], Floats]:
    """Each vector's nearest codeword, and its squared distance."""
    labels = np.empty(len(vectors), np.intp)
    distances = np.einsum("td,td->t", vectors, vectors)
    squares = (codebook**2).sum(1)
    directions = -2 * codebook.T
    for at in range(0, len(vectors), _CHUNK_ROWS):
        part = slice(at, at + _CHUNK_ROWS)
        excess = vectors[part] @ directions
        excess += squares
        labels[part] = excess.argmin(1)
        distances[part] += excess[np.arange(len(excess)), labels[part]]
    return labels, np.maximum(distances, 0)


def codebook_of(
    vectors: Floats, size: int, rng: np.random.Generator, iterations: int = 20
) -> Floats:
    """A codebook by k-means, from codewords drawn among the vectors."""
    from scipy.cluster.vq import kmeans2  # slow to import

    if len(vectors) > _MAX_TRAINING_ROWS:
        vectors = vectors[rng.choice(len(vectors), _MAX_TRAINING_ROWS, replace=False)]
    start = vectors[rng.choice(len(vectors), min(size, len(vectors)), replace=False)]
    with warnings.catch_warnings():
        # A codeword that no vector chooses stays where it was, which does no harm.
        warnings.filterwarnings("ignore", "One of the clusters is empty")
        codebook, _ = kmeans2(vectors, start, iterations, minit="matrix", check_finite=False)
    return np.asarray(codebook)
