"""The energy voice activity detector: speech is near the peaks, and clear of the noise floor."""

import numba
import numpy as np
from numpy.typing import NDArray

from streamspk.arrays import Floats

BELOW_PEAK_DB = 30.0
ABOVE_FLOOR_DB = 6.0
SILENCE_DB = -100.0  # digital silence says nothing about the noise floor
_DRIFT_DB = 0.02  # each frame, the online peak sinks and the floor rises by this much
_FALL = 0.25  # the floor falls by this share of the way, so that one odd frame does not set it
_SOFTNESS_DB = 1.0


@numba.njit(cache=True)
def _decibels(powers: Floats) -> Floats:
    out = np.empty(len(powers), np.float32)
    for t in range(len(powers)):
        out[t] = 10 * np.log10(powers[t].sum() + 1e-20)
    return out


@numba.njit(cache=True)
def _threshold(peak: float, floor: float) -> float:
    return max(peak - BELOW_PEAK_DB, floor + ABOVE_FLOOR_DB)


@numba.njit(cache=True)
def _track(decibels: Floats, peak: float, floor: float) -> tuple[Floats, float, float]:
    """Each frame's probability of speech, and the peak and the floor after the last."""
    speech = np.zeros(len(decibels), np.float32)
    for t, now in enumerate(decibels):
        if now > SILENCE_DB:
            peak = max(now, peak - _DRIFT_DB)
            floor += min(_FALL * (now - floor), _DRIFT_DB)
            speech[t] = 1 / (1 + np.exp((_threshold(peak, floor) - now) / _SOFTNESS_DB))
    return speech, peak, floor


class EnergyVad:
    """Finds speech in a stream, with no delay. It cannot tell speech from music."""

    def __init__(self) -> None:
        self._peak_db = SILENCE_DB
        self._floor_db = -SILENCE_DB

    def push(self, powers: Floats) -> Floats:
        """(T, BANDS) band powers -> (T,) probabilities of speech."""
        decibels = _decibels(powers)
        speech, self._peak_db, self._floor_db = _track(decibels, self._peak_db, self._floor_db)
        return speech


def speech_mask(powers: Floats) -> NDArray[np.bool_]:
    """The speech frames of a whole clip, by its own peak and floor."""
    decibels = _decibels(powers)
    audible = decibels[decibels > SILENCE_DB]
    if not len(audible):
        return np.zeros(len(powers), np.bool_)
    floor, peak = np.percentile(audible, [3, 97])
    return np.asarray(decibels > _threshold(peak, floor))
