"""The background model: everything that the engine needs besides a verifier, and its file."""

from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamspk import bundled
from streamspk.arrays import Floats
from streamspk.asm.decoder import Tables
from streamspk.asm.hmm import Asm
from streamspk.asm.statistics import AlignedFrames, NuisanceProjection, statistics_along
from streamspk.asm.subspace import Subspace
from streamspk.errors import StreamspkError
from streamspk.features.cepstra import CepstraSettings
from streamspk.features.filterbank import BLOCK_FRAMES, HOP_SAMPLES
from streamspk.nets.embedding import EmbeddingNet
from streamspk.nets.segmentation import SegmentationNet
from streamspk.npz import digest, from_npz, to_npz
from streamspk.scoring.calibration import ScoreCalibration
from streamspk.scoring.evidence import DecisionCalibration
from streamspk.units import RATE

FORMAT_VERSION = 2  # 2 adds outputs to the segmentation net; files of version 1 need no change
BUILTIN = bundled.DATA / "builtin.npz"
_STORED_NAMES = {
    "nuisance_projection": "supervectors",
    "segmentation_net": "detector",
    "embedding_net": "network",
    "calibrations": "scales",
    "asm_within": "map_within",
    "asm_across": "map_across",
}


class Calibrations(msgspec.Struct, frozen=True, rename=_STORED_NAMES):
    """A model's score calibrations. A voice varies more from day to day than from turn to turn."""

    change: ScoreCalibration = ScoreCalibration()  # the embedding, either side of a boundary
    within: ScoreCalibration = ScoreCalibration()  # the embedding, within one recording
    across: ScoreCalibration = ScoreCalibration()  # the embedding, across recordings
    asm_within: ScoreCalibration = ScoreCalibration()  # the same two for the ASM's supervectors
    asm_across: ScoreCalibration = ScoreCalibration()
    decision: DecisionCalibration | None = None  # None: the sum of the two `across` ratios


class Graphs(NamedTuple):
    """The nets as ONNX files. Keeping them spares each command the import of onnx."""

    segmentation: NDArray[np.uint8] | None
    embedding: NDArray[np.uint8] | None


class Model(msgspec.Struct, frozen=True, eq=False, dict=True, rename=_STORED_NAMES):
    """A cell's embedding is (the embedding net's or the subspace's output - centre) * gain."""

    cepstra: CepstraSettings
    asm: Asm
    nuisance_projection: NuisanceProjection
    segmentation_net: SegmentationNet | None  # None: the energy VAD
    embedding_net: EmbeddingNet | None
    subspace: Subspace | None  # only without an embedding net
    centre: Floats
    gain: float
    cohort: Floats  # (strangers, dimensions) embeddings of length 1
    calibrations: Calibrations
    extras: dict[str, NDArray[Any]] = {}  # for the baselines; the engine reads none
    graphs: Graphs | None = None  # made from the nets as the file is written

    @cached_property
    def id(self) -> str:
        """Models with one id make the same voiceprint of the same speech.

        How they find the speech, and how they score voiceprints, may differ. But the energy VAD
        also weighs the ASM's frames, which a segmentation net does not.
        """
        return digest(
            self.cepstra,
            self.asm,
            self.segmentation_net is None,
            self.embedding_net,
            self.subspace,
            self.centre,
            self.gain,
        )

    @cached_property
    def segmentation_id(self) -> str:
        return digest(self.segmentation_net)

    @cached_property
    def onnx_files(self) -> tuple[bytes | None, ...]:
        """What runs the segmentation net and the embedding net, if there are such nets."""
        return tuple(
            None if graph is None else graph.tobytes() for graph in self.graphs or _graphs_of(self)
        )

    @cached_property
    def tables(self) -> Tables:
        return Tables(self.asm, BLOCK_FRAMES // self.cepstra.stride)

    @property
    def gaussians(self) -> int:
        return self.asm.weights.size

    @cached_property
    def _inverse_deviations(self) -> Floats:
        return self.asm.variances.reshape(self.gaussians, -1) ** np.float32(-0.5)

    def statistics(self, frames: AlignedFrames) -> Floats:
        """The ASM's sufficient statistics of these frames."""
        frame_s = self.cepstra.stride * HOP_SAMPLES / RATE
        means = self.asm.means.reshape(self.gaussians, -1)
        return statistics_along(frames, frame_s, means, self._inverse_deviations)


def _graphs_of(model: Model) -> Graphs:
    if not (model.segmentation_net or model.embedding_net):
        return Graphs(None, None)
    from streamspk.nets.graphs import embedding_graph, segmentation_graph

    return Graphs(
        segmentation_graph(model.segmentation_net) if model.segmentation_net else None,
        embedding_graph(model.embedding_net) if model.embedding_net else None,
    )


def save_model(model: Model, path: Path) -> None:
    whole = msgspec.structs.replace(model, graphs=_graphs_of(model))
    path.write_bytes(to_npz(whole, FORMAT_VERSION))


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
