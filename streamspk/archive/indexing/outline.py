"""A recording's loudness over time, by which a correction recognises its audio in a new file."""

import numpy as np

from streamspk.arrays import Samples
from streamspk.units import RATE

_CONTEXT_S = 15
_SAME_AUDIO = 0.9  # correlation of two outlines
_OUTLINE_STEP = 8


class Outline:
    """The loudness of each second, which survives a change of tags, coding or gain."""

    def __init__(self) -> None:
        self._levels = bytearray()
        self._rest = np.zeros(0, np.float32)
        self._heard = 0

    def push(self, samples: Samples) -> None:
        sparse = np.concatenate(
            [self._rest, samples[-self._heard % _OUTLINE_STEP :: _OUTLINE_STEP]]
        )
        self._heard += len(samples)
        second = RATE // _OUTLINE_STEP
        whole = len(sparse) // second * second
        self._rest = sparse[whole:]
        decibels = 10 * np.log10(sparse[:whole].reshape(-1, second).var(axis=1) + 1e-10)
        self._levels += np.clip(2 * (decibels + 100), 0, 255).astype(np.uint8).tobytes()

    @property
    def levels(self) -> bytes:
        """Half decibels above -100 dB."""
        return bytes(self._levels)


def around(levels: bytes, start: int, end: int) -> bytes:
    """The part of an outline that covers a stretch and its context."""
    return levels[max(start // RATE - _CONTEXT_S, 0) : end // RATE + _CONTEXT_S]


def is_same_audio(then: bytes, now: bytes) -> bool:
    """Whether two outlines rise and fall together."""
    if then == now:
        return True
    length = min(len(then), len(now))
    if length < _CONTEXT_S // 2:
        return False
    # As amplitudes, so that the noise of a lossy coding in the pauses does not count.
    a = 10 ** (np.frombuffer(then[:length], np.uint8) / 40)
    b = 10 ** (np.frombuffer(now[:length], np.uint8) / 40)
    return bool(a.std() and b.std() and np.corrcoef(a, b)[0, 1] >= _SAME_AUDIO)
