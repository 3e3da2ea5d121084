"""Mel cepstra from log band powers, with RASTA, time derivatives and normalisation."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numba
import numpy as np
import scipy.fft
from numpy.typing import NDArray

from streamspk.arrays import BlockProduct, Floats
from streamspk.errors import StreamspkError
from streamspk.features.filterbank import BAND_CENTRES_HZ, BANDS, BLOCK_FRAMES

REACH_FRAMES = 2  # a derivative is the regression slope over this many frames on each side
RASTA_POLE = 0.98
MVN_WINDOW_FRAMES = 300
_MIN_VARIANCE = 1e-6
# For one cepstrum: the RASTA filter's inputs one to four frames ago, and its last output.
_RASTA_MEMORY = np.dtype([(name, np.float32) for name in ("x1", "x2", "x3", "x4", "y")])


@dataclass(frozen=True)
class CepstraSettings:
    """`count` cepstra after c0, from the bands whose centres lie between `low_hz` and `high_hz`."""

    low_hz: float = 20.0
    high_hz: float = 7600.0
    count: int = 30
    derivatives: int = 1
    rasta: bool = False
    normalise: Literal["none", "mvn"] = "none"
    stride: int = 2

    def __post_init__(self) -> None:
        bands = int(self.bands.sum())
        if not 0 < self.count < bands:
            raise StreamspkError(
                f"cepstra: count must be at least 1 and less than the {bands} bands"
                f" between {self.low_hz:g} and {self.high_hz:g} Hz"
            )
        if self.derivatives not in (0, 1, 2) or self.stride not in (1, 2):
            raise StreamspkError("cepstra: derivatives must be 0, 1 or 2, and stride 1 or 2")

    @property
    def bands(self) -> NDArray[np.bool_]:
        return np.asarray((self.low_hz <= BAND_CENTRES_HZ) & (self.high_hz >= BAND_CENTRES_HZ))

    @property
    def dim(self) -> int:
        return self.count * (1 + self.derivatives)


@numba.njit(cache=True)
def _rasta(cepstra: Floats, memories: NDArray[Any]) -> None:
    """Filters each cepstrum in place by 0.1 (2 + z^-1 - z^-3 - 2 z^-4) / (1 - pole z^-1)."""
    for row in cepstra:
        for k in range(len(row)):
            past = memories[k]
            past.y = RASTA_POLE * past.y + 0.2 * (row[k] - past.x4) + 0.1 * (past.x1 - past.x3)
            past.x4 = past.x3
            past.x3 = past.x2
            past.x2 = past.x1
            past.x1 = row[k]
            row[k] = past.y


@numba.njit(cache=True)
def _with_derivatives(cepstra: Floats, taps: Floats, stride: int) -> Floats:
    """Filters (T + span - 1, count) cepstra with each row of (orders, span) taps."""
    count = cepstra.shape[1]
    span = taps.shape[1]
    out = np.zeros(((len(cepstra) - span + 1) // stride, len(taps), count), np.float32)
    for t in range(len(out)):
        for order in range(len(taps)):
            for i in range(span):
                tap = taps[order, i]
                if tap != 0:
                    for k in range(count):
                        out[t, order, k] += tap * cepstra[t * stride + i, k]
    return out.reshape(len(out), len(taps) * count)


@numba.njit(cache=True)
def _windowed_mvn(
    features: Floats,
    speech: Floats,
    mean: NDArray[np.float64],
    variance: NDArray[np.float64],
    weight: float,
    window: float,
) -> float:
    """Normalises in place, by the mean and variance of a causal exponential window of speech.

    It updates those two, and returns the new `weight`: the rows of speech that the window holds.
    """
    for t in range(len(features)):
        weight = min(weight + speech[t], window)
        rate = speech[t] / weight
        for k in range(features.shape[1]):
            deviation = features[t, k] - mean[k]
            mean[k] += rate * deviation
            variance[k] = (1 - rate) * (variance[k] + rate * deviation * deviation)
            features[t, k] = (features[t, k] - mean[k]) / np.sqrt(variance[k] + _MIN_VARIANCE)
    return weight


def _derivative_taps(derivatives: int) -> Floats:
    """(1 + derivatives, span) filters: the identity, then the regression slope of each before."""
    offsets = np.arange(-REACH_FRAMES, REACH_FRAMES + 1)
    orders = [np.ones(1)]
    for _ in range(derivatives):
        orders.append(np.convolve(orders[-1], offsets / (offsets**2).sum()))
    span = len(orders[-1])
    return np.array([np.pad(taps, (span - len(taps)) // 2) for taps in orders], np.float32)


class Cepstra:
    """Cepstra of a stream, in whole blocks. Row i is of input frame i * stride - delay_frames."""

    def __init__(self, settings: CepstraSettings) -> None:
        self.settings = settings
        self.delay_frames = REACH_FRAMES * settings.derivatives
        transform = np.zeros((BANDS, settings.count), np.float32)
        dct = scipy.fft.dct(np.eye(settings.bands.sum()), norm="ortho")
        transform[settings.bands] = dct[:, 1 : settings.count + 1]
        self._transform = BlockProduct(transform, BLOCK_FRAMES)
        self._taps = _derivative_taps(settings.derivatives)
        self._history: Floats | None = None
        self._rasta = np.zeros(settings.count, _RASTA_MEMORY)
        self._speech = np.zeros(self.delay_frames, np.float32)
        self._mean = np.zeros(settings.dim)
        self._variance = np.ones(settings.dim)
        self._weight = 1.0

    def push(self, log_bands: Floats, speech: Floats | None = None) -> Floats:
        """(T, BANDS) -> (T / stride, dim). `speech` (T,), in [0, 1], weights frames for "mvn"."""
        settings = self.settings
        frames = len(log_bands)
        if not frames:
            return np.empty((0, settings.dim), np.float32)
        cepstra = self._transform(log_bands)
        if settings.rasta:
            if self._history is None:
                for past_input in ("x1", "x2", "x3", "x4"):
                    self._rasta[past_input] = cepstra[0]
            _rasta(cepstra, self._rasta)
        if self._history is None:
            self._history = cepstra[:1].repeat(2 * self.delay_frames, axis=0)
        joined = np.concatenate((self._history, cepstra))
        self._history = joined[frames:].copy()
        features = _with_derivatives(joined, self._taps, settings.stride)
        if settings.normalise == "mvn":
            if speech is None:
                speech = np.ones(frames, np.float32)
            delayed = np.concatenate((self._speech, speech))
            self._speech = delayed[frames:]
            weights = delayed[: frames : settings.stride]
            window = MVN_WINDOW_FRAMES / settings.stride
            self._weight = _windowed_mvn(
                features, weights, self._mean, self._variance, self._weight, window
            )
        return features


def normalised(features: Floats) -> Floats:
    """Utterance-level mean and variance normalisation."""
    if not len(features):
        return features
    deviation = np.sqrt(features.var(0) + _MIN_VARIANCE)
    return np.asarray((features - features.mean(0)) / deviation, np.float32)


def cepstra_of(
    settings: CepstraSettings, log_bands: Floats, speech: NDArray[np.bool_] | None = None
) -> Floats:
    """A whole clip's features, without delay, for the frames that the (T,) mask `speech` keeps."""
    frames = len(log_bands)
    if not frames:
        return np.empty((0, settings.dim), np.float32)
    stage = Cepstra(replace(settings, normalise="none"))
    padding = stage.delay_frames + -(frames + stage.delay_frames) % BLOCK_FRAMES
    if settings.rasta:
        # Settling the filter on the clip's mean avoids a transient as long as a short clip.
        stage.push(np.tile(log_bands.mean(0), (BLOCK_FRAMES, 1)))
    features = stage.push(np.pad(log_bands, ((0, padding), (0, 0)), "edge"))
    features = features[stage.delay_frames // settings.stride :][: -(-frames // settings.stride)]
    if speech is not None:
        features = features[speech[:: settings.stride]]
    return normalised(features) if settings.normalise == "mvn" else features
