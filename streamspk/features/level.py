"""Log band powers relative to the last second's level, so that loudness changes nothing."""

import numba
import numpy as np

from streamspk.arrays import Floats
from streamspk.features.filterbank import BANDS

LEVEL_FRAMES = 100
FLOOR = 1e-5  # of the mean band power
SILENT_POWER = 1e-12


@numba.njit(cache=True, fastmath=True)
def _relative(powers: Floats, recent: Floats) -> Floats:
    """`recent` holds the last LEVEL_FRAMES - 1 frames' mean powers, and is updated."""
    means = np.empty(len(recent) + len(powers), np.float32)
    means[: len(recent)] = recent
    out = np.empty_like(powers)
    for t in range(len(powers)):
        row = powers[t]
        window = means[t : t + LEVEL_FRAMES]
        total = np.float32(0)
        for band in range(BANDS):
            total += row[band]
        window[-1] = total / np.float32(BANDS)
        total = np.float32(0)
        for i in range(LEVEL_FRAMES):
            total += window[i]
        scale = np.float32(1) / (total / np.float32(LEVEL_FRAMES) + np.float32(SILENT_POWER))
        for band in range(BANDS):
            out[t, band] = row[band] * scale + np.float32(FLOOR)
    recent[:] = means[len(powers) :]
    return out


class Level:
    """Levels a stream: log(power / the last second's mean power + FLOOR)."""

    def __init__(self) -> None:
        self._recent = np.zeros(LEVEL_FRAMES - 1, np.float32)

    def push(self, powers: Floats) -> Floats:
        relative = _relative(powers, self._recent)
        return np.log(relative, out=relative)
