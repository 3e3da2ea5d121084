"""The filterbank that every later stage shares: Kaldi's 80 mel bands, as power."""

import functools

import numba
import numpy as np
import scipy.fft
from numpy.typing import ArrayLike, NDArray

from streamspk.arrays import BlockProduct, Floats, Samples
from streamspk.units import RATE

HOP_SAMPLES = 160
WINDOW_SAMPLES = 400
FFT_SAMPLES = 512
BANDS = 80
BLOCK_FRAMES = 32  # streaming stages take whole blocks, so chunking cannot change their results
BLOCK_SAMPLES = BLOCK_FRAMES * HOP_SAMPLES
CELL_FRAMES = 16  # the step of the segmentation net and the tracker
CELL_SAMPLES = CELL_FRAMES * HOP_SAMPLES
PREEMPHASIS = 0.97
POVEY = (np.hanning(WINDOW_SAMPLES) ** 0.85).astype(np.float32)


def _mel(hz: ArrayLike) -> NDArray[np.float64]:
    return np.asarray(1127 * np.log1p(np.asarray(hz, np.float64) / 700))


_EDGES_MEL = np.linspace(_mel(20.0), _mel(RATE / 2), BANDS + 2)
BAND_CENTRES_HZ = 700 * np.expm1(_EDGES_MEL[1:-1] / 1127)


def mel_filters() -> Floats:
    """(FFT_SAMPLES / 2, BANDS) triangles."""
    bins = _mel(np.arange(FFT_SAMPLES // 2, dtype=np.float32) * RATE / FFT_SAMPLES)
    distance = np.abs(bins[:, None] - _EDGES_MEL[1:-1]) / (_EDGES_MEL[1] - _EDGES_MEL[0])
    return np.asarray(np.maximum(1 - distance, 0), np.float32)


@functools.cache
def _to_bands() -> BlockProduct:
    return BlockProduct(mel_filters(), BLOCK_FRAMES)


@numba.njit(cache=True, fastmath=True)
def _windowed(samples: Samples, window: Floats, frames: Floats) -> None:
    """Fills `frames` as Kaldi does: mean removed, pre-emphasised, windowed and zero-padded."""
    emphasis = np.float32(PREEMPHASIS)
    for t in range(len(frames)):
        frame = samples[t * HOP_SAMPLES : t * HOP_SAMPLES + WINDOW_SAMPLES]
        out = frames[t]
        total = np.float32(0)
        for i in range(WINDOW_SAMPLES):
            total += frame[i]
        offset = total * np.float32((1 - PREEMPHASIS) / WINDOW_SAMPLES)
        out[0] = 0
        for i in range(WINDOW_SAMPLES - 1):
            out[i + 1] = (frame[i + 1] - emphasis * frame[i] - offset) * window[i + 1]
        for i in range(WINDOW_SAMPLES, FFT_SAMPLES):
            out[i] = 0


@numba.njit(cache=True)
def _power(parts: Floats) -> Floats:
    """Squared magnitudes, from rows of alternating real and imaginary parts."""
    power = np.empty((len(parts), FFT_SAMPLES // 2), np.float32)
    for t in range(len(parts)):
        row = parts[t]
        out = power[t]
        for k in range(FFT_SAMPLES // 2):
            out[k] = row[2 * k] * row[2 * k] + row[2 * k + 1] * row[2 * k + 1]
    return power


class Filterbank:
    """Band powers of a stream: whole blocks in, a row a hop out. A frame ends with its hop."""

    def __init__(self) -> None:
        self._history = np.zeros(WINDOW_SAMPLES - HOP_SAMPLES, np.float32)

    def push(self, samples: Samples) -> Floats:
        joined = np.concatenate((self._history, samples))
        self._history = joined[len(samples) :].copy()
        frames = np.empty((len(samples) // HOP_SAMPLES, FFT_SAMPLES), np.float32)
        _windowed(joined, POVEY, frames)
        return _to_bands()(_power(scipy.fft.rfft(frames).view(np.float32)))


def band_powers_of(samples: Samples) -> Floats:
    """(frames, BANDS) powers of a whole clip."""
    padded = np.pad(np.asarray(samples, np.float32), (0, -len(samples) % BLOCK_SAMPLES))
    filterbank = Filterbank()
    step = 16 * BLOCK_SAMPLES
    parts = [filterbank.push(padded[at : at + step]) for at in range(0, len(padded), step)]
    return np.concatenate([np.empty((0, BANDS), np.float32), *parts])[: len(samples) // HOP_SAMPLES]
