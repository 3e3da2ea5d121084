"""A background model: everything that the engine needs, and its file."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamspk.arrays import Floats
from streamspk.asm.decoder import Tables
from streamspk.asm.hmm import Asm
from streamspk.asm.statistics import NuisanceProjection, add_statistics
from streamspk.asm.subspace import Subspace
from streamspk.errors import StreamspkError
from streamspk.features.cepstra import CepstraSettings
from streamspk.features.filterbank import BLOCK_FRAMES, HOP_SAMPLES
from streamspk.nets.embedding import EmbeddingNet
from streamspk.nets.segmentation import SegmentationNet
from streamspk.npz import from_npz, to_npz
from streamspk.scoring.calibration import ScoreCalibration
from streamspk.scoring.fusion import VECTOR
from streamspk.units import RATE

FORMAT_VERSION = 1
BUILTIN = Path(__file__).parents[1] / "data" / "builtin.npz"


@dataclass(frozen=True)
class Scales:
    """One person sounds more alike from second to second than from turn to turn, or from day to day."""

    change: ScoreCalibration = field(default_factory=ScoreCalibration)
    within: ScoreCalibration = field(default_factory=ScoreCalibration)
    across: ScoreCalibration = field(default_factory=ScoreCalibration)
    map_within: ScoreCalibration = field(
        default_factory=ScoreCalibration
    )  # the same two for the ASM's supervectors
    map_across: ScoreCalibration = field(default_factory=ScoreCalibration)


@dataclass(frozen=True, eq=False)
class Model:
    """A voiceprint's short vector is the network's output or the ASM's pulls, less `centre` and times `gain`."""

    cepstra: CepstraSettings
    asm: Asm
    supervectors: NuisanceProjection
    detector: SegmentationNet | None  # None: the energy detector
    network: EmbeddingNet | None
    subspace: Subspace | None  # stands in for a network; beside one it only blurs the vector
    centre: Floats
    gain: float
    cohort: Floats
    scales: Scales
    extras: dict[str, NDArray[Any]] = field(
        default_factory=dict
    )  # for the papers' systems; the engine reads none

    @cached_property
    def id(self) -> str:
        return hashlib.sha256(to_npz(replace(self, extras={}), FORMAT_VERSION)).hexdigest()[:16]

    @cached_property
    def tables(self) -> Tables:
        return Tables(self.asm, BLOCK_FRAMES // self.cepstra.stride)

    @property
    def width(self) -> int:
        return VECTOR + len(self.centre)

    @cached_property
    def _gaussians(self) -> tuple[float, Floats, Floats]:
        shape = (-1, self.cepstra.dim)
        row_s = self.cepstra.stride * HOP_SAMPLES / RATE
        return (
            row_s,
            self.asm.means.reshape(shape),
            self.asm.variances.reshape(shape) ** np.float32(-0.5),
        )

    def statistics(self, frames: Floats) -> Floats:
        total = np.zeros(self.asm.weights.size + self.asm.means.size, np.float32)
        add_statistics(frames, *self._gaussians, total)
        return total


def save_model(model: Model, path: Path) -> None:
    path.write_bytes(to_npz(model, FORMAT_VERSION))


def load_model(path: Path | None = None) -> Model:
    """None is the built-in model."""
    if path is None:
        return _builtin()
    try:
        return from_npz(path.read_bytes(), Model, FORMAT_VERSION)
    except ValueError as error:
        raise StreamspkError(f"{path} is not a usable model: {error}") from error


@cache
def _builtin() -> Model:
    return load_model(BUILTIN)
