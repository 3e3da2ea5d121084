"""The language model over ASM units."""

import numpy as np
from numpy.typing import NDArray

from streamspk.arrays import Floats


def pair_counts(labels: NDArray[np.int32], units: int) -> NDArray[np.int64]:
    """(U, U): how often the column's unit follows the row's in a decoded transcription."""
    pairs = labels[:-1] * units + labels[1:]
    return np.bincount(pairs, minlength=units * units).reshape(units, units)


def bigram_of(counts: NDArray[np.int64]) -> Floats:
    """Add-one smoothing keeps every pair possible; with no counts the bigram is uniform."""
    return np.asarray((counts + 1) / (counts + 1).sum(1, keepdims=True), np.float32)


def entry_scores(bigram: Floats, weight: float) -> Floats:
    """The log score of each unit after each other. Weight 0 is a free loop, 1 the bigram itself."""
    return np.asarray(weight * np.log(bigram * len(bigram)) - np.log(len(bigram)), np.float32)
