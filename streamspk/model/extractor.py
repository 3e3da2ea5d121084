"""From samples to cells: for each 0.16 s, whether it is speech and what it says of the voice."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from streamspk.arrays import Floats, Samples
from streamspk.asm.decoder import Aligner
from streamspk.asm.statistics import AlignedFrames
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
from streamspk.nets.layers import network_input
from streamspk.nets.runtime import NetStream
from streamspk.nets.segmentation import HINDSIGHT_CELLS, KINDS
from streamspk.scoring.voiceprint import Part
from streamspk.tuning import (
    ALIGNED_GAUSSIANS,
    FORMAT_1_SPEECH_ODDS,
    MIN_OVERLAP_ODDS,
    NARROWBAND_ABOVE_HZ,
    NARROWBAND_LOG_POWER,
    USUAL_CHANGE_ODDS,
)
from streamspk.units import RATE

CELL_S = CELL_SAMPLES / RATE
BATCH_SAMPLES = 10 * BLOCK_SAMPLES  # spreads each call's cost, and stays in the cache
_FIRST_HIGH_BAND = int(np.searchsorted(BAND_CENTRES_HZ, NARROWBAND_ABOVE_HZ))
_NO_OVERLAP_ODDS = -10  # without a net that hears it
_MAX_AMPLITUDE = 1e6  # far past full scale, and far below where single precision overflows


class Cells(NamedTuple):
    """A run of cells. Every field has one row for each."""

    speech_odds: Floats  # log odds that the cell is speech
    change_odds: Floats  # log odds that another speaker began two cells earlier
    overlap_odds: Floats  # log odds that several people speak in it
    embeddings: Floats  # the `values` of a voiceprint's `Part`
    features: Floats  # these three are the fields of `AlignedFrames`
    gaussians: NDArray[np.int32]
    posteriors: Floats
    band_powers: Floats  # (cells, CELL_FRAMES, BANDS) for a verifier, else with no frames

    @classmethod
    def joined(cls, runs: Sequence[Sequence[NDArray[Any]]]) -> "Cells":
        return cls._make(map(np.concatenate, zip(*runs, strict=True)))

    def where(self, chosen: slice | NDArray[Any]) -> "Cells":
        return Cells._make([field[chosen] for field in self])

    def for_resegmentation(self) -> "Cells":
        """The same cells without the ASM's frames and the band powers, which take most room."""
        nothing = np.empty((self.size, 0), np.float32)
        return self._replace(
            features=nothing,
            gaussians=nothing.view(np.int32),
            posteriors=nothing,
            band_powers=nothing,
        )

    @property
    def size(self) -> int:
        return len(self.speech_odds)

    @property
    def is_speech(self) -> NDArray[np.bool_]:
        return self.speech_odds > 0

    @property
    def is_overlap(self) -> NDArray[np.bool_]:
        return self.is_speech & (self.overlap_odds > 0)

    @property
    def speech(self) -> "Cells":
        """The cells in which one person speaks alone."""
        return self.where((self.is_speech & ~self.is_overlap).nonzero()[0])

    @property
    def embedding(self) -> Part:
        """The embedding of all these cells together."""
        return Part(self.embeddings.sum(0))

    @property
    def aligned_frames(self) -> AlignedFrames:
        return AlignedFrames(self.features, self.gaussians, self.posteriors)


class _Delay:
    """Rows come out a fixed number of rows late, after zeros."""

    def __init__(self, rows: int, *shape: int) -> None:
        self._held = np.zeros((rows, *shape), np.float32)

    def push(self, rows: Floats) -> Floats:
        joined = np.concatenate((self._held, rows))
        self._held = joined[len(rows) :].copy()
        return joined[: len(rows)]


@numba.njit(cache=True, fastmath=True)
def _narrowband_seconds(log_bands: Floats) -> Floats:
    """For each cell, its length if its high bands are empty, else 0."""
    seconds = np.empty(len(log_bands) // CELL_FRAMES, np.float32)
    limit = NARROWBAND_LOG_POWER * CELL_FRAMES * (BANDS - _FIRST_HIGH_BAND)
    for cell in range(len(seconds)):
        high = np.float32(0)
        for frame in log_bands[cell * CELL_FRAMES : (cell + 1) * CELL_FRAMES]:
            for band in range(_FIRST_HIGH_BAND, BANDS):
                high += frame[band]
        seconds[cell] = CELL_S if high < limit else 0
    return seconds


class _AsmStream:
    """Cepstra and their incremental Viterbi alignment, together exactly one cell late."""

    def __init__(self, model: Model) -> None:
        self._cepstra = Cepstra(model.cepstra)
        self._cell_rows = CELL_FRAMES // model.cepstra.stride
        lag = (CELL_FRAMES - self._cepstra.delay_frames) // model.cepstra.stride
        self._aligner = Aligner(model.tables, lag, ALIGNED_GAUSSIANS)
        self._late_features = _Delay(lag, model.cepstra.dim)

    def push(self, log_bands: Floats, speech: Floats | None) -> AlignedFrames:
        features = self._cepstra.push(log_bands, speech)
        alignment = self._aligner.push(features)
        by_cell = (len(features) // self._cell_rows, self._cell_rows, -1)
        return AlignedFrames(
            self._late_features.push(features).reshape(by_cell),
            alignment.gaussians.reshape(by_cell),
            alignment.posteriors.reshape(by_cell),
        )


class FeatureExtractor:
    """Runs a model's filterbank, networks and ASM on one stream.

    Every stage lags by one cell, so the last cell of the samples comes out with the next samples.
    With `hindsight`, cells wait a second longer for the segmentation net's surer answer.
    """

    def __init__(self, model: Model, with_powers: bool = False, hindsight: bool = False) -> None:
        self._model = model
        self._filterbank = Filterbank()
        self._level = Level()
        self._asm = _AsmStream(model)
        self._segmentation, self._embedding = (
            None if graph is None else NetStream(graph) for graph in model.onnx_files
        )
        net = model.segmentation_net
        self._hindsight_cells = HINDSIGHT_CELLS if hindsight and net and net.has_hindsight else 0
        min_speech_odds = FORMAT_1_SPEECH_ODDS if net and not net.has_hindsight else 0
        self._min_odds = np.array([[min_speech_odds], [0], [MIN_OVERLAP_ODDS]], np.float32)
        self._waiting: Cells | None = None
        self._energy_vad = EnergyVad()
        self._late_speech = _Delay(CELL_FRAMES)
        self._late_powers = _Delay(1, CELL_FRAMES, BANDS) if with_powers else None
        self._pending: list[Samples] = []
        self._pending_samples = 0
        self._cells_to_drop = 1 + self._hindsight_cells  # they lie before the first sample

    def push(self, samples: Samples) -> Iterator[Cells]:
        self._pending_samples += len(samples)
        if self._pending_samples < BLOCK_SAMPLES:
            self._pending.append(np.array(samples, np.float32))
            return
        joined = np.concatenate((*self._pending, samples), dtype=np.float32)
        if not np.abs(joined).max() < _MAX_AMPLITUDE:
            # One such sample, or a NaN, would poison every filter's memory for good.
            joined[~(np.abs(joined) < _MAX_AMPLITUDE)] = 0
        self._pending_samples %= BLOCK_SAMPLES
        whole = len(joined) - self._pending_samples
        self._pending = [joined[whole:].copy()]
        for at in range(0, whole, BATCH_SAMPLES):
            cells = self._extract(joined[at : min(at + BATCH_SAMPLES, whole)])
            dropped = min(self._cells_to_drop, cells.size)
            self._cells_to_drop -= dropped
            if dropped < cells.size:
                yield cells.where(slice(dropped, None)) if dropped else cells

    def finish(self) -> Iterator[Cells]:
        """Pads with silence until every sample's cell is out."""
        lag = (1 + self._hindsight_cells) * CELL_SAMPLES
        return self.push(np.zeros(lag + -(self._pending_samples + lag) % BLOCK_SAMPLES, np.float32))

    def _extract(self, samples: Samples) -> Cells:
        model = self._model
        powers = self._filterbank.push(samples)
        log_bands = self._level.push(powers)
        inputs = network_input(log_bands)
        if self._segmentation:
            odds = self._odds_in(self._segmentation.push(inputs))
            frames = self._asm.push(log_bands, None)
        else:
            outputs, frames = self._segment_by_energy(powers, log_bands)
            odds = self._odds_in(outputs)
        if self._embedding:
            vectors = self._embedding.push(inputs)
        else:
            assert model.subspace is not None
            vectors = model.subspace.embed(model.asm, frames)
        vectors -= model.centre
        vectors *= np.float32(model.gain * CELL_S)
        embeddings = Part.of(CELL_S, _narrowband_seconds(log_bands), vectors)
        if self._late_powers:
            band_powers = self._late_powers.push(powers.reshape(-1, CELL_FRAMES, BANDS))
        else:
            band_powers = np.empty((len(vectors), 0, BANDS), np.float32)
        cells = Cells._make((*odds, embeddings.values, *frames, band_powers))
        return self._with_hindsight(cells) if self._hindsight_cells else cells

    def _odds_in(self, outputs: Floats) -> Floats:
        """(3, cells): a segmentation net's odds of speech, a change and overlap, as `Cells`'."""
        odds = np.full((len(self._min_odds), len(outputs)), _NO_OVERLAP_ODDS, np.float32)
        used = len(KINDS) if self._hindsight_cells else len(odds)
        for kind, output in zip(KINDS[:used], outputs.T, strict=False):
            odds[kind] = output
        return odds - self._min_odds

    def _with_hindsight(self, cells: Cells) -> Cells:
        """The earlier cells that these cells' odds of speech and overlap are about."""
        waiting = self._waiting or cells.where(np.zeros(self._hindsight_cells, np.intp))
        joined = Cells.joined((waiting, cells))
        self._waiting = joined.where(slice(cells.size, None))
        return joined.where(slice(cells.size))._replace(
            speech_odds=cells.speech_odds, overlap_odds=cells.overlap_odds
        )

    def _segment_by_energy(self, powers: Floats, log_bands: Floats) -> tuple[Floats, AlignedFrames]:
        """What a segmentation net would give, and the frames weighted by how likely speech is."""
        speech = self._energy_vad.push(powers)
        frames = self._asm.push(log_bands, speech)
        speech = self._late_speech.push(speech).reshape(-1, CELL_FRAMES)
        frames.posteriors[:] *= speech[:, :: self._model.cepstra.stride, None]
        speech_odds = np.minimum(speech.sum(1) - 3, 3)  # a cell is speech from its third such frame
        change_odds = np.full(len(speech), USUAL_CHANGE_ODDS, np.float32)
        return np.stack((speech_odds, change_odds), axis=1), frames


def cells_of(model: Model, chunks: Iterable[Samples], with_powers: bool = False) -> Iterator[Cells]:
    """A whole recording's cells, in runs, with hindsight."""
    extractor = FeatureExtractor(model, with_powers, hindsight=True)
    for chunk in chunks:
        yield from extractor.push(chunk)
    yield from extractor.finish()


def whole_clip(model: Model, samples: Samples, with_powers: bool = False) -> Cells:
    """All the cells that lie within a clip."""
    cells = Cells.joined(list(cells_of(model, [samples], with_powers)))
    return cells.where(slice((len(samples) + CELL_SAMPLES // 2) // CELL_SAMPLES))
