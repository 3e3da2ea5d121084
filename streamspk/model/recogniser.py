"""A model and, if there is one, a verifier: all that makes and compares voiceprints."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from streamspk import bundled
from streamspk.arrays import Floats, Samples
from streamspk.errors import StreamspkError
from streamspk.features.filterbank import BANDS
from streamspk.model.background import Model
from streamspk.model.extractor import CELL_S, Cells, whole_clip
from streamspk.npz import digest, from_npz, to_npz
from streamspk.scoring.calibration import ScoreCalibration
from streamspk.scoring.evidence import DecisionCalibration, EvidenceMeasurer
from streamspk.scoring.fusion import FusedScorer, PartScorer
from streamspk.scoring.roster import Enrolled, Roster
from streamspk.scoring.voiceprint import Layout, Part, Profile, Voiceprint
from streamspk.tuning import CLIP_PIECES, VERIFIER_PIECE_CELLS

if TYPE_CHECKING:
    from streamspk.nets.verifier.network import Verifier

CALIBRATION_VERSION = 1


@dataclass(frozen=True, eq=False)
class VerifierCalibration:
    """How a verifier's embeddings are scored, and how much the model's own scores count beside."""

    centre: Floats
    cohort: Floats
    within: ScoreCalibration
    across: ScoreCalibration
    model_within: float = 0.5
    model_across: float = 0.5
    decision: DecisionCalibration | None = None  # None: the sum of the `across` ratios
    channels: Floats | None = None  # the directions in which lines and codecs move every voice

    @classmethod
    def from_bytes(cls, stored: bytes) -> VerifierCalibration:
        return from_npz(stored, cls, CALIBRATION_VERSION)

    def to_bytes(self) -> bytes:
        return to_npz(self, CALIBRATION_VERSION)


def shipped_calibration(verifier_name: str, model: Model) -> VerifierCalibration:
    """A known verifier's calibration beside this model or, if there is none, by itself."""
    beside = bundled.VERIFIERS / f"{verifier_name}-{model.id}.npz"
    path = beside if beside.exists() else bundled.VERIFIERS / f"{verifier_name}-alone.npz"
    return VerifierCalibration.from_bytes(path.read_bytes())


def recogniser_id(model_id: str, verifier_id: str | None) -> str:
    return model_id if verifier_id is None else digest(model_id, verifier_id)


class Recogniser:
    """Makes voiceprints and scores them. It is immutable, and shared by all streams.

    Voiceprints can be compared only if their recognisers have the same `id`. The scorers give
    log-likelihood ratios: `within` one recording, and `across` recordings. `across_embeddings` does
    without the ASM's part, which is less sharp and much faster.
    """

    def __init__(
        self,
        model: Model,
        verifier: Verifier | None = None,
        calibration: VerifierCalibration | None = None,
    ) -> None:
        self.model = model
        self.verifier = verifier
        self.id = recogniser_id(model.id, verifier.id if verifier else None)
        self.calibration_id = digest(
            model.calibrations, model.cohort, model.nuisance_projection, calibration
        )
        statistics_dim = model.gaussians + model.asm.means.size
        self.layout = Layout(len(model.centre), verifier.dim if verifier else 0, statistics_dim)
        within: list[PartScorer] = []
        across: list[PartScorer] = []
        within_share = across_share = 1.0
        if verifier:
            assert calibration is not None
            part = PartScorer(
                "verifier",
                calibration.within,
                calibration.cohort,
                calibration.centre,
                calibration.channels,
            )
            within.append(part)
            across.append(replace(part, calibration=calibration.across))
            within_share = calibration.model_within
            across_share = calibration.model_across
        own = model.calibrations
        self.within = FusedScorer(
            (*self._model_parts(own.within, own.asm_within, within_share), *within)
        )
        self.across = FusedScorer(
            (*self._model_parts(own.across, own.asm_across, across_share), *across)
        )
        alone = msgspec.structs.replace(own.across, share=across_share)
        self.across_embeddings = FusedScorer(
            (PartScorer("embedding", alone, model.cohort), *across)
        )
        decision = calibration.decision if calibration else own.decision
        self.decision = decision or DecisionCalibration.summing(
            {part.name: part.calibration.share for part in self.across.parts}
        )

    def _model_parts(
        self, embedding: ScoreCalibration, asm: ScoreCalibration, share: float
    ) -> list[PartScorer]:
        parts = (
            PartScorer("embedding", embedding.times(share), self.model.cohort),
            PartScorer("asm", asm.times(share), projection=self.model.nuisance_projection),
        )
        return [part for part in parts if part.calibration.share]

    def roster(self, speakers: Sequence[Enrolled]) -> Roster:
        evidence = self.evidence([speaker.profile for speaker in speakers])
        return Roster(speakers, evidence, self.decision)

    def evidence(self, profiles: Sequence[Profile]) -> EvidenceMeasurer:
        """What measures the decision's inputs. It has every part, each at its full share."""
        model = self.model
        own = model.calibrations
        parts = [
            PartScorer("asm", own.asm_across, projection=model.nuisance_projection),
            PartScorer("embedding", own.across, model.cohort),
            *(part for part in self.across.parts if part.name == "verifier"),
        ]
        whole = [
            replace(p, calibration=msgspec.structs.replace(p.calibration, share=1)) for p in parts
        ]
        return EvidenceMeasurer(whole, model.nuisance_projection, self.layout, profiles)

    def cells(self, samples: Samples) -> Cells:
        return whole_clip(self.model, samples, self.verifier is not None)

    def verify(self, speech: Cells) -> Part:
        """The verifier's part of a voiceprint, from one run on these cells."""
        assert self.verifier is not None
        heard = speech.embedding
        embedding = self.verifier.embed(speech.band_powers.reshape(-1, BANDS))
        return Part.of(heard.seconds, heard.narrowband_s, embedding * heard.seconds)

    def assemble(self, embedding: Part, verified: Part | None, speech: Cells) -> Voiceprint:
        """A voiceprint from its embeddings, and the ASM's statistics of the same speech."""
        statistics = self.model.statistics(speech.aligned_frames)
        return Voiceprint.of(self.layout, embedding, verified, statistics)

    def voiceprint_of(self, speech: Cells, max_pieces: int = CLIP_PIECES) -> Voiceprint:
        """The voiceprint of one person's cells. The verifier embeds pieces spread over them."""
        verified = Part.zeros(self.verifier.dim) if self.verifier else None
        if verified and speech.size:
            count = max(speech.size // VERIFIER_PIECE_CELLS, 1)
            edges = np.linspace(0, speech.size, count + 1, dtype=np.intp)
            for start, end in list(pairwise(edges))[:: -(-count // max_pieces)]:
                verified.values[:] += self.verify(speech.where(slice(start, end))).values
        return self.assemble(speech.embedding, verified, speech)

    def voiceprint(self, samples: Samples) -> Voiceprint:
        """The voiceprint of a clip's speech, taken as one person's."""
        voiceprint = self.voiceprint_of(self.cells(samples).speech)
        if voiceprint.seconds < 2 * CELL_S:
            raise StreamspkError("no speech was found")
        return voiceprint
