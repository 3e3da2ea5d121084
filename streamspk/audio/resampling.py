"""Converts audio of any rate to 16 kHz."""

import atexit
import math
import weakref

import numpy as np
import soxr

from streamspk.arrays import Floats, Samples
from streamspk.units import RATE

_MAX_AMPLITUDE = 65_536.0  # some programs write float samples on the scale of 16-bit integers


def finite(samples: Floats) -> Floats:
    """The samples, with zero in place of any that is NaN, infinite or absurdly large."""
    if not samples.size or (samples.min() >= -_MAX_AMPLITUDE and samples.max() <= _MAX_AMPLITUDE):
        return samples
    return np.where(np.abs(samples) <= _MAX_AMPLITUDE, samples, np.float32(0))


class Resampler:
    """Resamples a stream to 16 kHz. Its rate may change from one call to the next.

    Samples have the shape (n,) or (n, channels), and keep it until `finish`.
    """

    def __init__(self) -> None:
        self._rate = RATE
        self._stream: soxr.ResampleStream | None = None  # None while the input is at 16 kHz
        self._nothing = np.zeros(0, np.float32)
        _resamplers.add(self)

    def push(self, samples: Floats, rate: int) -> Samples:
        """Takes the next samples, and returns the output that is ready. The filter holds some."""
        if rate != self._rate:
            tail = self.finish()
            self._rate = rate
            self._nothing = np.zeros((0, *samples.shape[1:]), np.float32)
            if rate != RATE:
                channels = math.prod(samples.shape[1:])
                self._stream = soxr.ResampleStream(rate, RATE, channels, dtype="float32")
            output = self.push(samples, rate)
            return np.concatenate([tail, output]) if len(tail) else output
        if self._stream is None:
            return samples
        return np.asarray(self._stream.resample_chunk(np.ascontiguousarray(samples)), np.float32)

    def finish(self) -> Samples:
        """Returns the output that the filter still holds, and resets the resampler."""
        stream = self._stream
        self._stream = None
        self._rate = RATE
        if stream is None:
            return self._nothing
        return np.asarray(stream.resample_chunk(self._nothing, last=True), np.float32)


_resamplers = weakref.WeakSet[Resampler]()


@atexit.register
def _free_resamplers() -> None:
    """soxr reports each one that outlives Python, as that of a thread blocked on a pipe would."""
    for resampler in list(_resamplers):
        resampler._stream = None
