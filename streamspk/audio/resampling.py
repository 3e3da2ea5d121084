"""Converts audio of any rate and any number of channels to 16 kHz mono."""

import numpy as np
import soxr

from streamspk.arrays import Floats, Samples
from streamspk.units import RATE

_MAX_AMPLITUDE = 65_536.0  # some programs write float samples on the scale of 16-bit integers
_MIN_CORRELATION = 0.3  # below this, the sum of two channels is as good with either sign
_PROBE_STEP = 7  # every seventh sample is enough to find the channels' polarity


def finite(samples: Floats) -> Floats:
    """The samples, with zero in place of any that is NaN, infinite or absurdly large."""
    if not samples.size or (samples.min() >= -_MAX_AMPLITUDE and samples.max() <= _MAX_AMPLITUDE):
        return samples
    return np.where(np.abs(samples) <= _MAX_AMPLITUDE, samples, np.float32(0))


class Mixer:
    """Mixes channels down to mono, by averaging them.

    A channel in opposite polarity to the loudest one is inverted first, or the two would cancel.
    A channel keeps its sign from block to block, until it correlates with the loudest again.
    """

    def __init__(self) -> None:
        self._signs = np.ones(0, np.float32)

    def __call__(self, block: Floats) -> Floats:
        """Mixes a block of the shape (channels, n) to the shape (n,)."""
        channels = len(block)
        if channels == 1 or not block.size:
            return np.ascontiguousarray(block[0])
        if len(self._signs) != channels:
            self._signs = np.ones(channels, np.float32)
        self._update_signs(block)
        return np.asarray((self._signs / channels) @ block, np.float32)

    def _update_signs(self, block: Floats) -> None:
        probe = block[:, ::_PROBE_STEP].copy()
        probe -= probe.mean(axis=1, keepdims=True)
        energy = np.einsum("cn,cn->c", probe, probe).astype(np.float64)
        loudest = energy.argmax()
        # correlation = cross_energy / sqrt(energy * energy[loudest]), here without the division
        cross_energy = probe @ probe[loudest]
        correlated = np.abs(cross_energy) > _MIN_CORRELATION * np.sqrt(energy * energy[loudest])
        self._signs[correlated] = np.sign(cross_energy[correlated]) * self._signs[loudest]


class Resampler:
    """Resamples a stream of mono audio to 16 kHz. Its rate may change from one call to the next."""

    def __init__(self) -> None:
        self._rate = RATE
        self._stream: soxr.ResampleStream | None = None  # None while the input is at 16 kHz

    def push(self, samples: Floats, rate: int) -> Samples:
        """Takes the next samples, and returns the output that is ready. The filter holds some."""
        if rate != self._rate:
            tail = self.finish()
            self._rate = rate
            if rate != RATE:
                self._stream = soxr.ResampleStream(rate, RATE, num_channels=1, dtype="float32")
            return np.concatenate([tail, self.push(samples, rate)])
        if self._stream is None:
            return samples
        return np.asarray(self._stream.resample_chunk(np.ascontiguousarray(samples)), np.float32)

    def finish(self) -> Samples:
        """Returns the output that the filter still holds, and resets the resampler."""
        stream = self._stream
        self._stream = None
        self._rate = RATE
        empty = np.zeros(0, np.float32)
        if stream is None:
            return empty
        return np.asarray(stream.resample_chunk(empty, last=True), np.float32)
