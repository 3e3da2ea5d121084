"""Makes a model of an ASM and networks: the speaker subspace, the cohort and the calibration."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
from msgspec.structs import replace

from streamspk.arrays import Floats, Samples, unit_rows
from streamspk.asm.hmm import Asm
from streamspk.asm.statistics import NuisanceProjection
from streamspk.asm.subspace import Subspace
from streamspk.errors import StreamspkError
from streamspk.features.cepstra import CepstraSettings
from streamspk.features.filterbank import BLOCK_SAMPLES
from streamspk.features.simulated_channels import at_unit_level
from streamspk.model.background import Calibrations, Model
from streamspk.model.calibrate import calibrate_parts, embed_people
from streamspk.model.extractor import whole_clip
from streamspk.model.recogniser import Recogniser
from streamspk.nets.embedding import EmbeddingNet
from streamspk.nets.segmentation import SegmentationNet
from streamspk.npz import halved
from streamspk.scoring.calibration import ScoreCalibration
from streamspk.scoring.voiceprint import Part
from streamspk.training.asm import Progress
from streamspk.training.augment import Augmenter
from streamspk.training.corpus import Corpus
from streamspk.training.pools import phrases_of
from streamspk.training.subspace import fit_directions

_TAKE_BLOCKS = 20
_MIN_BLOCKS = 8
_MAX_TAKES = 5
_MAX_SPEAKERS = 2500
_MAX_HELD_OUT = 60
_MIN_VOICES = 4
_USUAL_SCALES = Calibrations(
    across=ScoreCalibration(threshold=0.4, cohort_weight=0.7),
    asm_across=ScoreCalibration(half_s=10, threshold=0.3),
)


@dataclass(frozen=True)
class BackendSettings:
    directions: int = (
        64  # of the ASM's speaker subspace, which a model without a network follows voices in
    )
    nuisances: int = 140  # channel directions that are taken out of the ASM's supervectors
    cohort: int = 200  # speakers; each counts once for every channel
    scales: Calibrations | None = (
        None  # None: fitted on speakers that are held out of everything else
    )

    def __post_init__(self) -> None:
        if min(self.directions, self.cohort) < 1 or self.nuisances < 0:
            raise StreamspkError(
                "backend: directions and cohort must be at least 1, and nuisances at least 0"
            )


def _voices(corpus: Corpus) -> list[list[int]]:
    """Each speaker's pieces, those with several sessions first. With few speakers, each piece stands for one."""
    pieces: dict[int, list[int]] = defaultdict(list)
    for number, (speaker, _) in enumerate(corpus.owners):
        pieces[speaker].append(number)
    if len(pieces) < _MIN_VOICES:
        return [[number] for number in range(len(corpus))]
    return sorted(pieces.values(), key=lambda own: corpus.owners[own[0]] == corpus.owners[own[-1]])


def _speech(corpus: Corpus, pieces: Sequence[int]) -> list[Samples]:
    """Without pauses, by session, from a few pieces spread over the speaker's."""
    sessions: dict[int, list[Samples]] = defaultdict(list)
    for place in np.unique(np.linspace(0, len(pieces) - 1, _MAX_TAKES, dtype=int)):
        sessions[corpus.owners[pieces[place]][1]] += phrases_of(corpus[pieces[place]].samples)
    return [np.concatenate(phrases) for phrases in sessions.values() if phrases]


def _takes(
    corpus: Corpus, voices: Sequence[Sequence[int]], augmenter: Augmenter | None
) -> Iterator[Floats]:
    """For each voice, (channels, takes, samples)."""
    for pieces in voices:
        speech = np.concatenate([np.zeros(0, np.float32), *_speech(corpus, pieces)])
        if (blocks := min(len(speech) // BLOCK_SAMPLES, _TAKE_BLOCKS)) >= _MIN_BLOCKS:
            length = blocks * BLOCK_SAMPLES
            starts = np.linspace(
                0, len(speech) - length, min(len(speech) // length, _MAX_TAKES), dtype=int
            )
            clean = at_unit_level(np.array([speech[at : at + length] for at in starts]))
            if augmenter:
                rough = augmenter.degrade(clean, 1.5)
                line = augmenter.telephone(augmenter.degrade(clean, 0.4))
            yield np.array((clean, rough, line) if augmenter else (clean,), np.float32)


def _levelled(model: Model, speakers: Iterator[Floats]) -> Model:
    """Centres the short vectors on the cohort's, and brings them to about length 1 a second."""
    clips = (channel.ravel() for takes in speakers for channel in takes)
    heard = Part(np.array([whole_clip(model, clip).embedding.values for clip in clips]))
    centre = heard.vector.sum(0) / heard.seconds.sum()
    vectors = heard.vector / heard.seconds[:, None] - centre
    gain = 1 / float(np.linalg.norm(vectors, axis=1).mean() + 1e-12)
    return replace(model, centre=centre, gain=gain, cohort=halved(unit_rows(vectors)))


def fit_model(
    corpus: Corpus,
    cepstra: CepstraSettings,
    asm: Asm,
    detector: SegmentationNet | None,
    network: EmbeddingNet | None,
    settings: BackendSettings,
    augmenter: Augmenter | None,
    progress: Progress,
) -> Model:
    def draft(
        supervectors: NuisanceProjection, subspace: Subspace, network: EmbeddingNet | None
    ) -> Model:
        zeros = np.zeros(network.head.shape[1] if network else subspace.directions, np.float32)
        followed_in = None if network else subspace
        return Model(
            cepstra,
            asm,
            supervectors,
            detector,
            network,
            followed_in,
            zeros,
            1.0,
            zeros[None],
            Calibrations(),
        )

    voices = _voices(corpus)
    held_out = [] if settings.scales else voices[::3][:_MAX_HELD_OUT]
    voices = [voice for voice in voices if voice not in held_out][:_MAX_SPEAKERS]
    if len(list(islice(_takes(corpus, voices, None), _MIN_VOICES))) < _MIN_VOICES:
        raise StreamspkError(
            f"too little speech: it takes {_MIN_VOICES + 2} speakers, or as many half minutes"
        )
    progress(f"finding the channel and speaker directions in {len(voices)} voices")
    nowhere = np.zeros((asm.weights.size, cepstra.dim, 1), np.float32)
    bare = draft(
        NuisanceProjection(len(nowhere), nowhere.ravel(), nowhere.reshape(1, -1)),
        Subspace.of(nowhere),
        None,
    )
    speakers = (
        np.array(
            [
                bare.statistics(whole_clip(bare, take).aligned_frames)
                for take in takes.reshape(-1, takes.shape[2])
            ]
        )
        for takes in _takes(corpus, voices, augmenter)
    )
    model = draft(*fit_directions(asm, speakers, settings.directions, settings.nuisances), network)
    progress("hearing the cohort")
    longest = sorted(voices, key=len, reverse=True)
    model = _levelled(model, islice(_takes(corpus, longest, augmenter), settings.cohort))
    if settings.scales:
        return replace(model, calibrations=settings.scales)
    recogniser = Recogniser(replace(model, calibrations=_USUAL_SCALES))
    speeches = (_speech(corpus, voice) for voice in held_out)
    people = list(
        embed_people(
            speeches,
            recogniser.layout,
            lambda speech: recogniser.voiceprint_of(recogniser.cells(speech)),
        )
    )
    if len(people) < 2:
        raise StreamspkError(
            "too little speech to calibrate on: a third of the speakers need 12 s or more each"
        )
    progress(f"calibrating the engine on {len(people)} held-out speakers")
    (within, asm_within), (across, asm_across) = calibrate_parts(recogniser.across.parts, people)
    if network:  # on real talk, people in one room look alike to the ASM, and it joins voices that the network parts
        within = replace(within, share=1)
        asm_within = replace(asm_within, share=0)
    return replace(
        model,
        calibrations=Calibrations(replace(within, share=1), within, across, asm_within, asm_across),
    )
