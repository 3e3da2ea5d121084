"""A model and, if there is one, a verifier: all that makes and compares voiceprints."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from streamspk.arrays import Floats, Samples
from streamspk.errors import StreamspkError
from streamspk.features.filterbank import BANDS
from streamspk.model.background import Model
from streamspk.model.extractor import CELL_S, Cells, whole_clip
from streamspk.npz import from_npz
from streamspk.scoring.calibration import ScoreCalibration
from streamspk.scoring.fusion import SECONDS, VECTOR, FusedScorer, Part
from streamspk.tuning import Settings

if TYPE_CHECKING:
    from streamspk.nets.verifier.network import Verifier

CALIBRATION_VERSION = 1
PIECE_CELLS = 32  # the verifier hears about 5 s at a time
_MAX_PIECES = 6


@dataclass(frozen=True, eq=False)
class Calibration:
    """A verifier's numbers, and how much the model's own ratios count beside it."""

    centre: Floats
    cohort: Floats
    within: ScoreCalibration
    across: ScoreCalibration
    model_within: float = 0.5
    model_across: float = 0.5


class Recogniser:
    """Immutable, and shared by all streams."""

    def __init__(
        self,
        model: Model,
        verifier: Verifier | None = None,
        calibration: bytes | None = None,
        settings: Settings = Settings(),  # noqa: B008
    ) -> None:
        self.model = model
        self.verifier = verifier
        self.settings = settings
        self.id = model.id
        scales = model.scales
        short = slice(0, model.width)
        self.brief_width = model.width + (VECTOR + verifier.dim if verifier else 0)
        self.width = self.brief_width + VECTOR + model.supervectors.width
        within = []
        across = []
        shares = (1.0, 1.0)
        if verifier:
            assert calibration is not None
            fitted = from_npz(calibration, Calibration, CALIBRATION_VERSION)
            self.id = hashlib.sha256(
                f"{model.id} {verifier.id} ".encode() + calibration
            ).hexdigest()[:16]
            self._centre = fitted.centre
            shares = (fitted.model_within, fitted.model_across)
            within.append(Part(slice(model.width, self.brief_width), fitted.within, fitted.cohort))
            across.append(replace(within[0], scale=fitted.across))

        def own_parts(
            scale: ScoreCalibration, map_scale: ScoreCalibration, share: float
        ) -> list[Part]:
            statistics = Part(
                slice(self.brief_width, self.width),
                map_scale.times(share),
                None,
                model.supervectors,
            )
            return [
                part
                for part in (Part(short, scale.times(share), model.cohort), statistics)
                if part.scale.share
            ]

        self.within = FusedScorer(
            (*own_parts(scales.within, scales.map_within, shares[0]), *within)
        )
        self.across = FusedScorer(
            (*own_parts(scales.across, scales.map_across, shares[1]), *across)
        )
        alone = replace(scales.across, share=shares[1])
        self._briefly = FusedScorer((Part(short, alone, model.cohort), *across))

    def verified(self, speech: Cells) -> Floats:
        """The verifier's part of a voiceprint, from one hearing of these cells."""
        assert self.verifier is not None
        seconds, narrow_s = speech.prints[:, :VECTOR].sum(0)
        embedding = self.verifier.embed(speech.powers.reshape(-1, BANDS)) - self._centre
        return np.concatenate(((seconds, narrow_s), embedding * seconds), dtype=np.float32)

    def completed(self, brief: Floats, frames: Floats) -> Floats:
        """A whole voiceprint, from its short parts and the frames of the same speech."""
        return np.concatenate((brief, brief[:VECTOR], self.model.statistics(frames)))

    def voiceprint_of(self, speech: Cells, max_pieces: int = _MAX_PIECES) -> Floats:
        """Of cells that are all one person's speech."""
        brief = np.zeros(self.brief_width, np.float32)
        brief[: self.model.width] = speech.prints.sum(0)
        if self.verifier and (count := len(speech.odds)):
            edges = np.linspace(0, count, max(count // PIECE_CELLS, 1) + 1, dtype=np.intp)
            pieces = [slice(start, end) for start, end in pairwise(edges)]
            for piece in pieces[:: -(-len(pieces) // max_pieces)]:
                brief[self.model.width :] += self.verified(speech.where(piece))
        return self.completed(brief, speech.frames)

    def cells(self, samples: Samples) -> Cells:
        return whole_clip(self.model, samples, self.verifier is not None)

    def voiceprint(self, samples: Samples) -> Floats:
        """Of a clip's speech, taken as one person's."""
        voiceprint = self.voiceprint_of(self.cells(samples).speech)
        if voiceprint[SECONDS] < 2 * CELL_S:
            raise StreamspkError("no speech was found")
        return voiceprint

    def seconds(self, voiceprints: Floats) -> Floats:
        return voiceprints[..., SECONDS]

    def similarity(self, a: Floats, b: Floats) -> Floats:
        """(len(a), len(b)) log-likelihood ratios that voices from different recordings are one person."""
        return self.across(a, b)

    def brief_similarity(self, a: Floats, b: Floats) -> Floats:
        """The same, less sharply, from the first `brief_width` columns alone: for all voices against all."""
        return self._briefly(a, b)
