"""Listens to each source of a window: when it has speech, and whether two have the same."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
import scipy.fft
import soxr
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.ndimage import binary_closing

from streamspk.arrays import Floats
from streamspk.features.filterbank import BLOCK_SAMPLES, CELL_FRAMES, CELL_SAMPLES, Filterbank
from streamspk.features.level import Level
from streamspk.model.background import load_model
from streamspk.nets.layers import network_input
from streamspk.nets.runtime import NetStream
from streamspk.units import RATE

_INTERJECTION_CELLS = 4
_PHRASE_GAP_CELLS = 2  # a pause up to this long is part of the speech
_MAX_LAG_FRAMES = 100
_MIN_LIKENESS = 0.25  # other speech gives about 0.05, and the same across a large room 0.45
_MIN_CHANCE_RATIO = 2.5  # likeness * sqrt(frames) of unrelated speech stays below this
_FLOOR_PERCENTILE = 10
_MAX_CLARITY = 1e6  # below the loudest cell of any source, all is floor
_LOG_BAND_FLOOR = -2.0  # relative to the level: quieter bands hold noise and crosstalk


class Hearing(NamedTuple):
    """What was heard in a window. Its cells are counted back from the window's end."""

    speech: NDArray[np.bool_]  # (sources, cells)
    clarity: Floats  # (sources, cells): decibels above that source's own floor
    related: NDArray[np.bool_]  # (sources, sources): whether they carry the same voices
    lags: NDArray[np.intp]  # (sources, sources): by how many cells the second is later

    @property
    def sustained(self) -> NDArray[np.bool_]:
        """The speech that has gone on for longer than a listener's "yes" does."""
        padded = np.pad(self.speech, ((0, 0), (_INTERJECTION_CELLS, 0)), "edge")
        return np.asarray(sliding_window_view(padded, _INTERJECTION_CELLS + 1, axis=1).all(2))


def listen(sources: Floats, rate: int) -> Hearing:
    """Runs the built-in model's speech detector on each row, and compares the rows' spectra."""
    if rate != RATE:
        sources = soxr.resample(sources.T, rate, RATE, "LQ").T
    cells = max(round(sources.shape[1] / CELL_SAMPLES), 1)
    padding = -sources.shape[1] % BLOCK_SAMPLES if sources.size else BLOCK_SAMPLES
    sources = np.pad(sources, ((0, 0), (padding, 0)), "symmetric" if sources.size else "constant")
    powers = [Filterbank().push(samples) for samples in sources]
    log_bands = [Level().push(bands) for bands in powers]
    speech = np.array([_speech_odds(bands)[-cells:] > 0 for bands in log_bands])
    speech |= binary_closing(speech, np.ones((1, _PHRASE_GAP_CELLS + 1)))
    related = np.zeros((len(sources), len(sources)), np.bool_)
    lags = np.zeros(related.shape, np.intp)
    changes = {n: _spectral_changes(log_bands[n]) for n in np.flatnonzero(speech.any(1))}
    for a, b in combinations(changes, 2):
        likeness, lag = _likeness(changes[a], changes[b])
        by_chance = _MIN_CHANCE_RATIO / np.sqrt(len(log_bands[a]))
        related[a, b] = related[b, a] = likeness > max(_MIN_LIKENESS, by_chance)
        lags[a, b] = round(lag / CELL_FRAMES)
        lags[b, a] = -lags[a, b]
    return Hearing(
        speech, _clarity(np.array([p.sum(1) for p in powers]))[:, -cells:], related, lags
    )


def _speech_odds(log_bands: Floats) -> Floats:
    """Each cell's log odds of speech. The net lags by a cell, so the last is as the one before."""
    graph, _ = load_model().onnx_files
    assert graph is not None
    odds = NetStream(graph).push(network_input(log_bands))[:, 0]
    return np.append(odds[1:], odds[-1])


def _clarity(frame_powers: Floats) -> Floats:
    cell_powers = frame_powers.reshape(len(frame_powers), -1, CELL_FRAMES).mean(2)
    lowest = cell_powers.max() / _MAX_CLARITY + 1e-20
    floors = np.percentile(frame_powers, _FLOOR_PERCENTILE, axis=1, keepdims=True) + lowest
    return np.asarray(10 * np.log10((cell_powers + lowest) / floors), np.float32)


def _spectral_changes(log_bands: Floats) -> NDArray[np.complex64]:
    """How each band rises and falls against the others, at unit length and transformed over time.

    Gain, polarity, equalising and coding leave this as it is, and a room leaves much of it.
    """
    loud = np.maximum(log_bands, _LOG_BAND_FLOOR)
    changes = loud[3:] - loud[:-3]
    changes -= changes.mean(1, keepdims=True)
    changes /= np.linalg.norm(changes) + 1e-9
    length = 2 * scipy.fft.next_fast_len(len(changes) // 2 + _MAX_LAG_FRAMES, real=True)
    return np.asarray(scipy.fft.rfft(changes, length, axis=0))


def _likeness(a: NDArray[np.complex64], b: NDArray[np.complex64]) -> tuple[float, int]:
    """The highest correlation of two sources, and by how many frames `b` is then later."""
    correlation = scipy.fft.irfft(np.einsum("fb,fb->f", a.conj(), b))
    lags = np.arange(-_MAX_LAG_FRAMES, _MAX_LAG_FRAMES + 1)
    lag = int(lags[correlation[lags].argmax()])
    return float(correlation[lag]), lag
