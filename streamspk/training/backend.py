"""Makes a model of an ASM and networks: the speaker subspace, the cohort and the calibration."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from streamspk.arrays import Floats, Samples, unit_rows
from streamspk.asm.hmm import Asm
from streamspk.asm.statistics import NuisanceProjection
from streamspk.asm.subspace import Subspace
from streamspk.calibration.calibrate import MAX_PEOPLE, fit_calibrations_of, uncalibrated
from streamspk.calibration.channels import Backgrounds
from streamspk.calibration.people import Person, embed_people, half_on_one_microphone
from streamspk.errors import StreamspkError
from streamspk.features.cepstra import CepstraSettings
from streamspk.features.filterbank import BLOCK_SAMPLES
from streamspk.features.simulated_channels import at_unit_level
from streamspk.model.background import Calibrations, Model
from streamspk.model.extractor import whole_clip
from streamspk.nets.embedding import EmbeddingNet
from streamspk.nets.segmentation import SegmentationNet
from streamspk.npz import halved
from streamspk.progress import Progress
from streamspk.scoring.voiceprint import Part
from streamspk.training.augment import Augmenter
from streamspk.training.corpus import Corpus
from streamspk.training.pools import phrases_of
from streamspk.training.subspace import fit_directions

_TAKE_BLOCKS = 20
_MIN_BLOCKS = 8
_MAX_TAKES = 5
_MAX_SPEAKERS = 2500
_MIN_VOICES = 4


@dataclass(frozen=True)
class BackendSettings:
    """The sizes of a model's scoring back end."""

    directions: int = 64  # of the ASM's speaker subspace, for a model without an embedding net
    nuisances: int = 140  # channel directions that are taken out of the ASM's supervectors
    cohort: int = 200  # speakers; each counts once for every channel
    scales: Calibrations | None = None  # None: fitted on speakers held out of everything else

    def __post_init__(self) -> None:
        if min(self.directions, self.cohort) < 1 or self.nuisances < 0:
            raise StreamspkError(
                "backend: directions and cohort must be at least 1, and nuisances at least 0"
            )


class Networks(NamedTuple):
    """A model's nets. A net knows its training speakers by heart, so they cannot calibrate it.

    The `twin` is an embedding net that has learnt in the same way, but not from those people.
    """

    segmentation: SegmentationNet | None
    embedding: EmbeddingNet | None
    twin: EmbeddingNet | None


def _voices(corpus: Corpus) -> list[list[int]]:
    """Each speaker's pieces, those with several sessions first. Of few speakers, each piece."""
    pieces: dict[int, list[int]] = defaultdict(list)
    for number, owner in enumerate(corpus.owners):
        pieces[owner.speaker].append(number)
    if len(pieces) < _MIN_VOICES:
        return [[number] for number in range(len(corpus))]
    return sorted(pieces.values(), key=lambda own: corpus.owners[own[0]] == corpus.owners[own[-1]])


def calibration_voices(corpus: Corpus) -> list[list[int]]:
    """A third of the voices, each as its pieces."""
    return _voices(corpus)[::3][:MAX_PEOPLE]


def _speech(corpus: Corpus, pieces: Sequence[int]) -> list[Samples]:
    """A speaker's speech without pauses, by session, from a few of their pieces."""
    sessions: dict[int, list[Samples]] = defaultdict(list)
    for place in np.unique(np.linspace(0, len(pieces) - 1, _MAX_TAKES, dtype=int)):
        piece = corpus[pieces[place]]
        sessions[piece.session] += phrases_of(piece.samples)
    return [np.concatenate(phrases) for phrases in sessions.values() if phrases]


def _takes(
    corpus: Corpus, voices: Sequence[Sequence[int]], augmenter: Augmenter | None
) -> Iterator[Floats]:
    """For each voice, (channels, takes, samples)."""
    for pieces in voices:
        speech = np.concatenate([np.zeros(0, np.float32), *_speech(corpus, pieces)])
        blocks = min(len(speech) // BLOCK_SAMPLES, _TAKE_BLOCKS)
        if blocks >= _MIN_BLOCKS:
            length = blocks * BLOCK_SAMPLES
            count = min(len(speech) // length, _MAX_TAKES)
            starts = np.linspace(0, len(speech) - length, count, dtype=int)
            clean = at_unit_level(np.array([speech[at : at + length] for at in starts]))
            if augmenter:
                rough = augmenter.degrade(clean, 1.5)
                line = augmenter.telephone(augmenter.degrade(clean, 0.4))
            yield np.array((clean, rough, line) if augmenter else (clean,), np.float32)


def _levelled(model: Model, speakers: Iterator[Floats]) -> Model:
    """Centres the embeddings on the cohort's, and brings them to about length 1 a second."""
    clips = (channel.ravel() for takes in speakers for channel in takes)
    embedded = Part(np.array([whole_clip(model, clip).embedding.values for clip in clips]))
    centre = embedded.vector.sum(0) / embedded.seconds.sum()
    vectors = embedded.vector / embedded.seconds[:, None] - centre
    gain = 1 / float(np.linalg.norm(vectors, axis=1).mean() + 1e-12)
    return replace(model, centre=centre, gain=gain, cohort=halved(unit_rows(vectors)))


def fit_models(
    corpus: Corpus,
    held_out: Collection[int],
    cepstra: CepstraSettings,
    asm: Asm,
    networks: Networks,
    settings: BackendSettings,
    augmenter: Augmenter | None,
    progress: Progress,
) -> list[Model]:
    """A model and its twin, with a back end that is fitted on all but the `held_out` pieces."""

    def draft(
        projection: NuisanceProjection, subspace: Subspace, net: EmbeddingNet | None
    ) -> Model:
        zeros = np.zeros(net.head.shape[1] if net else subspace.directions, np.float32)
        return Model(
            cepstra=cepstra,
            asm=asm,
            nuisance_projection=projection,
            segmentation_net=networks.segmentation,
            embedding_net=net,
            subspace=None if net else subspace,
            centre=zeros,
            gain=1.0,
            cohort=zeros[None],
            calibrations=Calibrations(),
        )

    voices = [voice for voice in _voices(corpus) if voice[0] not in held_out][:_MAX_SPEAKERS]
    if len(list(islice(_takes(corpus, voices, None), _MIN_VOICES))) < _MIN_VOICES:
        raise StreamspkError(
            f"too little speech: it takes {_MIN_VOICES + 2} speakers, or as many half minutes"
        )
    progress(f"finding the channel and speaker directions in {len(voices)} voices")
    nowhere = np.zeros((asm.weights.size, cepstra.dim, 1), np.float32)
    no_projection = NuisanceProjection(len(nowhere), nowhere.ravel(), nowhere.reshape(1, -1))
    bare = draft(no_projection, Subspace.of(nowhere), None)

    def statistics_of(takes: Floats) -> Floats:
        clips = takes.reshape(-1, takes.shape[2])
        return np.array([bare.statistics(whole_clip(bare, clip).aligned_frames) for clip in clips])

    speakers = map(statistics_of, _takes(corpus, voices, augmenter))
    projection, subspace = fit_directions(asm, speakers, settings.directions, settings.nuisances)
    progress("embedding the cohort")
    longest = sorted(voices, key=len, reverse=True)

    def levelled(net: EmbeddingNet | None) -> Model:
        cohort = islice(_takes(corpus, longest, augmenter), settings.cohort)
        return _levelled(draft(projection, subspace, net), cohort)

    model = levelled(networks.embedding)
    return [model, model if networks.twin is networks.embedding else levelled(networks.twin)]


def fit_calibrations(
    model: Model, corpus: Corpus, voices: Sequence[Sequence[int]], progress: Progress
) -> Calibrations:
    """Calibrates a model on voices that it was not fitted to."""
    given = half_on_one_microphone(Person(_speech(corpus, pieces)) for pieces in voices)
    people = list(embed_people(uncalibrated(model), given, Backgrounds()))
    if len(people) < 2:
        raise StreamspkError(
            "too little speech to calibrate on: a third of the speakers need 12 s or more each"
        )
    progress(f"calibrating the engine on {len(people)} held-out speakers")
    return fit_calibrations_of(model, people)
