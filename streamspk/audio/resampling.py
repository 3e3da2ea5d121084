"""Any rate and any number of channels to 16 kHz mono."""

import numpy as np
import soxr

from streamspk.arrays import Floats, Samples
from streamspk.units import RATE

_LOUDEST = 65_536.0  # some programs write float samples on the scale of 16-bit integers
_RELATED = 0.3  # below this correlation, the sum of two channels is as good with either sign
_PROBE_STEP = 7  # every seventh sample is enough to find the channels' polarity


def finite(samples: Floats) -> Floats:
    """The samples, with silence in place of any that is NaN, infinite or absurdly large."""
    if not samples.size or (samples.min() >= -_LOUDEST and samples.max() <= _LOUDEST):
        return samples
    return np.where(np.abs(samples) <= _LOUDEST, samples, np.float32(0))


class Mixer:
    """Averages channels, after turning over any that would cancel the loudest one."""

    def __init__(self) -> None:
        self._signs = np.ones(0, np.float32)

    def __call__(self, block: Floats) -> Floats:
        """(channels, n) -> (n,)."""
        if len(block) == 1 or not block.size:
            return np.ascontiguousarray(block[0])
        if len(self._signs) != len(block):
            self._signs = np.ones(len(block), np.float32)
        probe = block[:, ::_PROBE_STEP].copy()
        probe -= probe.mean(axis=1, keepdims=True)
        power = np.einsum("cn,cn->c", probe, probe).astype(np.float64)
        loudest = power.argmax()
        shared = probe @ probe[loudest]
        related = np.abs(shared) > _RELATED * np.sqrt(power * power[loudest])
        self._signs[related] = np.sign(shared[related]) * self._signs[loudest]
        return np.asarray((self._signs / len(block)) @ block, np.float32)


class Resampler:
    """Brings mono audio to 16 kHz. The rate may change from one call to the next."""

    def __init__(self) -> None:
        self._rate = RATE
        self._stream: soxr.ResampleStream | None = None

    def push(self, samples: Floats, rate: int) -> Samples:
        if rate != self._rate:
            tail = self.finish()
            self._rate = rate
            if rate != RATE:
                self._stream = soxr.ResampleStream(rate, RATE, 1, dtype="float32")
            return np.concatenate([tail, self.push(samples, rate)])
        if self._stream is None:
            return samples
        return np.asarray(self._stream.resample_chunk(np.ascontiguousarray(samples)), np.float32)

    def finish(self) -> Samples:
        """What the filter still holds."""
        stream = self._stream
        self._stream = None
        self._rate = RATE
        nothing = np.zeros(0, np.float32)
        if stream is None:
            return nothing
        return np.asarray(stream.resample_chunk(nothing, last=True), np.float32)
