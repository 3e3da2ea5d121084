"""Vector quantisation: a codebook by k-means, and the distortion of frames under it."""

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from streamspk.arrays import Floats

_CHUNK_ROWS = 1024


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
    """Lloyd's algorithm, from codewords drawn among the vectors."""
    codebook = vectors[rng.choice(len(vectors), min(size, len(vectors)), replace=False)]
    for _ in range(iterations):
        labels, _ = nearest(codebook, vectors)
        members = scipy.sparse.csc_array(
            (np.ones(len(labels), np.float32), labels, np.arange(len(labels) + 1)),
            (len(codebook), len(labels)),
        )
        counts = members.sum(1)[:, None]
        codebook = np.where(counts > 0, (members @ vectors) / np.maximum(counts, 1), codebook)
    return codebook
