"""From samples to cells: for each 0.16 s, whether it is speech and what it says of the voice."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from streamspk.arrays import Floats, Samples
from streamspk.asm.decoder import Aligner
from streamspk.features.cepstra import Cepstra
from streamspk.features.energy_vad import EnergyVad
from streamspk.features.filterbank import (
    BAND_CENTRES_HZ,
    BANDS,
    BLOCK_SAMPLES,
    CELL_FRAMES,
    CELL_SAMPLES,
    Filterbank,
)
from streamspk.features.level import Level
from streamspk.model.background import Model
from streamspk.nets.embedding import EmbeddingStream
from streamspk.nets.layers import network_input
from streamspk.nets.segmentation import SegmentationStream
from streamspk.scoring.fusion import NARROW, SECONDS, VECTOR
from streamspk.units import RATE

CELL_S = CELL_SAMPLES / RATE
SPEECH = 0
CHANGE = 1
BATCH_SAMPLES = (
    10 * BLOCK_SAMPLES
)  # enough to spread each call's cost, little enough to stay in the cache
_BEST_GAUSSIANS = 2
_FIRST_HIGH_BAND = int(np.searchsorted(BAND_CENTRES_HZ, 4400))
_EMPTY_HIGH_BANDS = (
    -8.0
)  # their mean log power is about -4 in wide-band speech, and -9 to -11 on a telephone
_MIN_SPEECH_ODDS = 1.5  # a turn bridges its pauses anyway, so a doubtful cell is better left out
_USUAL_CHANGE_ODDS = -3.5
_LOUDEST = 1e6  # far past full scale, and far below where single precision overflows


class Cells(NamedTuple):
    prints: Floats  # (n, model.width): each cell's short voiceprint
    odds: Floats  # (n, 2): log odds of SPEECH, and of a CHANGE of speaker two cells earlier
    frames: Floats  # (n, rows, D + 2K): the ASM's features, their best Gaussians and those Gaussians' posteriors
    powers: Floats  # (n, CELL_FRAMES, BANDS) for a verifier, else with no frames

    def where(self, chosen: slice | NDArray[np.bool_]) -> "Cells":
        return Cells(*(field[chosen] for field in self))

    @property
    def speech(self) -> "Cells":
        return self.where(self.odds[:, SPEECH] > 0)


class Delay:
    """Rows come out a fixed number of rows late, after zeros."""

    def __init__(self, rows: int, *shape: int) -> None:
        self._held = np.zeros((rows, *shape), np.float32)

    def push(self, rows: Floats) -> Floats:
        joined = np.concatenate((self._held, rows))
        self._held = joined[len(rows) :].copy()
        return joined[: len(rows)]


@numba.njit(cache=True, fastmath=True)
def _prints(vectors: Floats, log_bands: Floats, centre: Floats, gain: float) -> Floats:
    prints = np.empty((len(vectors), VECTOR + len(centre)), np.float32)
    for cell in range(len(prints)):
        high = np.float32(0)
        vector = prints[cell, VECTOR:]
        for frame in log_bands[cell * CELL_FRAMES : (cell + 1) * CELL_FRAMES]:
            for band in range(_FIRST_HIGH_BAND, BANDS):
                high += frame[band]
        prints[cell, SECONDS] = CELL_S
        prints[cell, NARROW] = CELL_S * (
            high < _EMPTY_HIGH_BANDS * CELL_FRAMES * (BANDS - _FIRST_HIGH_BAND)
        )
        for d in range(len(vector)):
            vector[d] = (vectors[cell, d] - centre[d]) * np.float32(gain * CELL_S)
    return prints


class AsmStream:
    """Cepstra and their decoding, together exactly one cell late."""

    def __init__(self, model: Model) -> None:
        self._cepstra = Cepstra(model.cepstra)
        lag = (CELL_FRAMES - self._cepstra.delay_frames) // model.cepstra.stride
        self._aligner = Aligner(model.tables, lag, _BEST_GAUSSIANS)
        self._late = Delay(lag, model.cepstra.dim)

    def push(self, log_bands: Floats, speech: Floats | None) -> Floats:
        """As `Cells.frames`."""
        features = self._cepstra.push(log_bands, speech)
        frames = np.concatenate(
            (self._late.push(features), *self._aligner.push(features)), axis=1, dtype=np.float32
        )
        return frames.reshape(len(log_bands) // CELL_FRAMES, -1, frames.shape[1])


class FeatureExtractor:
    """Every stage lags by one cell, so the last cell of the samples comes with the next."""

    def __init__(self, model: Model, with_powers: bool = False) -> None:
        self._model = model
        self._spectrum = Filterbank()
        self._level = Level()
        self._asm = AsmStream(model)
        self._network = model.network and EmbeddingStream(model.network)
        self._detector = model.detector and SegmentationStream(model.detector)
        self._energy = EnergyVad()
        self._late_speech = Delay(CELL_FRAMES)
        self._late_powers = Delay(1, CELL_FRAMES, BANDS) if with_powers else None
        self._pending: list[Samples] = []
        self._pending_samples = 0
        self._started = False

    def push(self, samples: Samples) -> Iterator[Cells]:
        self._pending_samples += len(samples)
        if self._pending_samples < BLOCK_SAMPLES:
            self._pending.append(np.array(samples, np.float32))
            return
        joined = np.concatenate((*self._pending, samples), dtype=np.float32)
        if (
            not np.abs(joined).max() < _LOUDEST
        ):  # one such sample would poison every filter's memory for good
            joined[~(np.abs(joined) < _LOUDEST)] = 0
        self._pending_samples %= BLOCK_SAMPLES
        whole = len(joined) - self._pending_samples
        self._pending = [joined[whole:].copy()]
        for at in range(0, whole, BATCH_SAMPLES):
            yield self._hear(joined[at : min(at + BATCH_SAMPLES, whole)])

    def finish(self) -> Iterator[Cells]:
        """Pads with silence until every sample's cell is out."""
        return self.push(
            np.zeros(
                CELL_SAMPLES + -(self._pending_samples + CELL_SAMPLES) % BLOCK_SAMPLES, np.float32
            )
        )

    def _hear(self, samples: Samples) -> Cells:
        model = self._model
        powers = self._spectrum.push(samples)
        log_bands = self._level.push(powers)
        inputs = network_input(log_bands)
        if self._detector:
            odds = self._detector.push(inputs)
            frames = self._asm.push(log_bands, None)
            odds[:, SPEECH] -= _MIN_SPEECH_ODDS
        else:
            speech = self._energy.push(powers)
            frames = self._asm.push(log_bands, speech)
            speech = self._late_speech.push(speech)
            frames[..., -_BEST_GAUSSIANS:] *= speech[:: model.cepstra.stride].reshape(
                len(frames), -1, 1
            )
            odds = np.full((len(speech) // CELL_FRAMES, 2), _USUAL_CHANGE_ODDS, np.float32)
            odds[:, SPEECH] = np.minimum(speech.reshape(-1, CELL_FRAMES).sum(1) - 3, 3)
        if self._network:
            vectors = self._network.push(inputs)
        else:
            assert model.subspace is not None
            vectors = model.subspace.pulls(model.asm, frames)
        prints = _prints(vectors, log_bands, model.centre, model.gain)
        powers = powers.reshape(-1, CELL_FRAMES, BANDS)
        powers = (
            self._late_powers.push(powers)
            if self._late_powers
            else np.empty((len(odds), 0, BANDS), np.float32)
        )
        cells = Cells(prints, odds, frames, powers)
        started = self._started
        self._started = True
        return cells if started else cells.where(slice(1, None))


def cells_of(model: Model, chunks: Iterable[Samples], with_powers: bool = False) -> Iterator[Cells]:
    listener = FeatureExtractor(model, with_powers)
    for chunk in chunks:
        yield from listener.push(chunk)
    yield from listener.finish()


def whole_clip(model: Model, samples: Samples, with_powers: bool = False) -> Cells:
    """All the cells that lie within a clip."""
    cells = Cells(*map(np.concatenate, zip(*cells_of(model, [samples], with_powers), strict=True)))
    return cells.where(slice((len(samples) + CELL_SAMPLES // 2) // CELL_SAMPLES))
