"""Samples that a program hands over."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamspk.arrays import Samples
from streamspk.errors import StreamspkError
from streamspk.service.protocol.wire import MAX_AMPLITUDE

# Mono. Floats are nominally in [-1, 1].
Pcm: TypeAlias = NDArray[np.floating[Any]] | NDArray[np.int16]


def checked_samples(audio: Pcm) -> Samples:
    """The audio as checked float32. It is a copy, since the caller may use its buffer again."""
    array = np.asarray(audio)
    if array.ndim != 1 or not (array.dtype.kind == "f" or array.dtype == np.int16):
        raise StreamspkError(
            "samples must be one channel of floats or int16,"
            f" not {array.dtype} of shape {array.shape}"
        )
    samples = array.astype(np.float32) if array.dtype.kind == "f" else array * np.float32(1 / 32768)
    # The energy is the quicker test, and settles all but absurdly loud audio.
    if not (samples.dot(samples) <= MAX_AMPLITUDE**2 or np.abs(samples).max() <= MAX_AMPLITUDE):
        raise StreamspkError("the samples hold NaN, or values far outside -1 to 1")
    return np.asarray(samples, np.float32)
