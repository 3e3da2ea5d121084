"""A recording's loudness over time, by which its audio is recognised in another file."""

import numpy as np
from numpy.typing import NDArray

from streamspk.archive.overlay import CONTEXT_S
from streamspk.arrays import Samples
from streamspk.units import RATE

_SAME_AUDIO = 0.9  # correlation of two outlines
_OUTLINE_STEP = 8
DETAIL_STEP = RATE // 100
_DETAIL_WINDOW = 4  # steps
_MAX_DETAILED = 30 * RATE
_AMPLITUDES = 10 ** (np.arange(256) / 40)  # of each level


class Outline:
    """The loudness of each second, which survives a change of tags, coding or gain."""

    def __init__(self) -> None:
        self._levels = bytearray()
        self._rest = np.zeros(0, np.float32)
        self._heard = 0
        self._beginning = [np.zeros(0, np.float32)]

    def push(self, samples: Samples) -> None:
        sparse = np.concatenate(
            [self._rest, samples[-self._heard % _OUTLINE_STEP :: _OUTLINE_STEP]]
        )
        self._heard += len(samples)
        if self._heard <= _MAX_DETAILED:
            self._beginning.append(samples.copy())
        second = RATE // _OUTLINE_STEP
        whole = len(sparse) // second * second
        self._rest = sparse[whole:]
        self._levels += _as_levels(sparse[:whole].reshape(-1, second).var(axis=1))

    @property
    def levels(self) -> bytes:
        """Half decibels above -100 dB."""
        return bytes(self._levels)

    @property
    def detail(self) -> bytes | None:
        """Levels for each `DETAIL_STEP`, if the recording has too few seconds to be known by."""
        if not _DETAIL_WINDOW * DETAIL_STEP <= self._heard <= _MAX_DETAILED:
            return None
        whole = np.concatenate(self._beginning)[: self._heard // DETAIL_STEP * DETAIL_STEP]
        powers = whole.reshape(-1, DETAIL_STEP).var(axis=1)
        return _as_levels(np.convolve(powers, np.ones(_DETAIL_WINDOW), "valid") / _DETAIL_WINDOW)


def _as_levels(powers: NDArray[np.floating]) -> bytes:
    decibels = 10 * np.log10(powers + 1e-10)
    return bytes(np.clip(2 * (decibels + 100), 0, 255).astype(np.uint8))


def amplitudes(levels: bytes) -> NDArray[np.float64]:
    """Levels as amplitudes, in which the noise of a lossy coding in the pauses does not count."""
    return np.asarray(_AMPLITUDES.take(np.frombuffer(levels, np.uint8)))


def correlation(a: NDArray[np.float64], b: NDArray[np.float64]) -> float:
    """Pearson's, or 0 if either is constant."""
    a = a - a[0]  # a constant becomes exactly zero
    b = b - b[0]
    a -= a.sum() / len(a)
    b -= b.sum() / len(b)
    energies = (a @ a) * (b @ b)
    return float(a @ b / np.sqrt(energies)) if energies else 0.0


def is_same_audio(then: bytes, now: bytes) -> bool:
    """Whether two outlines rise and fall together."""
    if then == now:
        return True
    length = min(len(then), len(now))
    if length < CONTEXT_S // 2:
        return False
    return correlation(amplitudes(then[:length]), amplitudes(now[:length])) >= _SAME_AUDIO
