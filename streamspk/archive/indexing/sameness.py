"""Tells whether two recordings are the same audio, in another coding or at another level."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from streamspk.archive.indexing.outline import DETAIL_STEP, amplitudes, correlation
from streamspk.store.index.contents import SHAPE_SIZE, Content
from streamspk.units import RATE

SLACK = RATE * 4 // 10  # codecs pad both ends
_MIN_OUTLINE_S = 25  # fewer levels than this could agree by chance
_MIN_CORRELATION = 0.85
_MIN_DETAIL_CORRELATION = 0.95
_WINDOW_S = 16
_MAX_LOCAL_DIFFERENCE = 0.11  # of the amplitude. Each 0.01 s that a copy may be late adds 0.01
_DETAIL_MARGIN = 4  # steps at each end, which a codec may delay or cut off
_QUIET = 0.2  # of the mean amplitude: differences far below it are a codec's noise
_SHAPE_SCALE = 10_000


@lru_cache(4)
def _cosines(length: int) -> NDArray[np.float64]:
    times = (np.arange(length) + 0.5) / length
    return np.asarray(np.cos(np.pi * np.outer(np.arange(1, SHAPE_SIZE + 1), times)))


def shape(content: Content) -> list[int]:
    """The first cosine coefficients of the loudness, over its mean. A copy's are close to them."""
    loudness = amplitudes(content.detail or content.levels or bytes(1))
    cosines = _cosines(len(loudness))
    return [round(_SHAPE_SCALE * value) for value in (cosines @ loudness / loudness.sum()).tolist()]


def is_same_content(a: Content, b: Content) -> bool:
    """Whether the two are the same from end to end."""
    if a == b or (a.digest and (a.digest, a.levels) == (b.digest, b.levels)):
        return True
    if abs(a.samples - b.samples) > SLACK:
        return False
    if a.detail and b.detail:
        return _details_agree(amplitudes(a.detail), amplitudes(b.detail))
    length = min(len(a.levels), len(b.levels))
    tolerance = _MAX_LOCAL_DIFFERENCE + min(abs(a.samples - b.samples) / RATE, 0.1)
    return length >= _MIN_OUTLINE_S and _outlines_agree(
        amplitudes(a.levels[:length]), amplitudes(b.levels[:length]), tolerance
    )


def _outlines_agree(a: NDArray[np.float64], b: NDArray[np.float64], tolerance: float) -> bool:
    """They must agree everywhere: two editions of a programme may differ in one short item."""
    if correlation(a, b) < _MIN_CORRELATION:
        return False
    a = a / a.mean()
    b = b / b.mean()
    window = np.full(_WINDOW_S, 1 / _WINDOW_S)
    difference = np.convolve(abs(a - b), window, "valid")
    level = np.convolve((a + b) / 2, window, "valid")
    return bool((difference / (level + _QUIET)).max() <= tolerance)


def _details_agree(a: NDArray[np.float64], b: NDArray[np.float64]) -> bool:
    """The longer one may start later, by as much as it is longer."""
    short, long = sorted((a, b), key=len)
    short = short[_DETAIL_MARGIN:-_DETAIL_MARGIN]
    if len(short) < RATE // DETAIL_STEP:
        return False
    return any(
        correlation(short, long[lag : lag + len(short)]) >= _MIN_DETAIL_CORRELATION
        for lag in range(len(long) - len(short) + 1)
    )
