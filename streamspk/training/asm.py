"""Trains a background ASM (Tsao et al., section 2) in memory that does not depend on the corpus."""

from collections.abc import Iterable
from dataclasses import astuple, dataclass

import numpy as np

from streamspk.arrays import Floats
from streamspk.asm.baum_welch import Counts, count, refined
from streamspk.asm.bigram import bigram_of
from streamspk.asm.gmm import fit_gmm, stacked, variance_floor
from streamspk.asm.hmm import Asm
from streamspk.baselines.vq import codebook_of, nearest
from streamspk.errors import StreamspkError
from streamspk.progress import Progress

SAMPLE_FRAMES = 200_000  # the first models come from a uniform sample of segments this large
MIN_FRAMES_PER_GAUSSIAN = 10


@dataclass(frozen=True)
class AsmSettings:
    """The size of an ASM, and how it is trained."""

    units: int = 6
    states: int = 3
    gaussians: int = 75  # in each state
    segment_frames: int = 12  # the even segmentation, in feature rows
    rounds: int = 5

    def __post_init__(self) -> None:
        if min(astuple(self)) < 1 or self.segment_frames < self.states:
            raise StreamspkError(
                "asm: every setting must be at least 1, and segment_frames at least states"
            )

    @property
    def size(self) -> int:
        return self.units * self.states * self.gaussians


def _even_segments(
    features: Iterable[Floats], length: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """A reservoir of (K, length, D) segments, and the mean of each less that of its utterance."""
    capacity = SAMPLE_FRAMES // length
    seen = 0
    segments = np.empty((0, length, 0), np.float32)
    centres = np.empty((0, 0), np.float32)
    for utterance in features:
        frames, dim = utterance.shape
        if frames < length:
            continue
        if not seen:
            segments = np.empty((capacity, length, dim), np.float32)
            centres = np.empty((capacity, dim), np.float32)
        new = utterance[: frames // length * length].reshape(-1, length, dim)
        numbers = seen + np.arange(len(new))
        places = np.where(numbers < capacity, numbers, rng.integers(numbers + 1))
        chosen = places < capacity
        segments[places[chosen]] = new[chosen]
        # Less the utterance's mean, clusters are kinds of sound rather than speakers or channels.
        centres[places[chosen]] = new[chosen].mean(1) - utterance.mean(0)
        seen += len(new)
    return segments[:seen], centres[:seen]


def _first_models(
    features: Iterable[Floats], settings: AsmSettings, rng: np.random.Generator
) -> tuple[Asm, Floats]:
    """The ASM that training starts from, and the floor of its variances."""
    segments, centres = _even_segments(features, settings.segment_frames, rng)
    found = len(segments) * settings.segment_frames
    needed = MIN_FRAMES_PER_GAUSSIAN * settings.size
    if found < min(needed, SAMPLE_FRAMES // 2) or len(segments) < settings.units:
        raise StreamspkError(
            f"too little speech to train {settings.size} Gaussians:"
            f" found {found} frames, need {needed}"
        )
    min_variance = variance_floor(segments[:, 0])
    # Eq. 1. For segments of one length, the codeword nearest their frames is nearest their mean.
    labels, _ = nearest(codebook_of(centres, settings.units, rng), centres)
    states = []
    for unit in range(settings.units):
        members = segments[labels == unit] if unit in labels else segments
        for part in np.array_split(members, settings.states, axis=1):
            frames = part.reshape(-1, part.shape[2])
            states.append(fit_gmm(frames, settings.gaussians, min_variance, rng))
    stay = np.clip(1 - settings.states / settings.segment_frames, 0.1, 0.9)
    gmm = stacked(states)
    uniform = bigram_of(np.zeros((settings.units, settings.units), np.int64))
    transitions = np.full(len(states), stay, np.float32)
    return Asm(gmm.weights, gmm.means, gmm.variances, transitions, uniform), min_variance


def train_asm(
    features: Iterable[Floats],
    settings: AsmSettings,
    seed: int = 0,
    progress: Progress = lambda _: None,
) -> Asm:
    """`features` yields (T, D) utterances, and is read 1 + `rounds` times."""
    progress("clustering segments")
    asm, min_variance = _first_models(features, settings, np.random.default_rng(seed))
    for done in range(settings.rounds):
        counts = Counts.none(asm)
        for utterance in features:
            count(asm, utterance, counts)
        asm = refined(asm, counts, min_variance)
        likelihood = counts.log_score / counts.frames
        progress(f"round {done + 1} of {settings.rounds}: log likelihood {likelihood:.3f} a frame")
    return asm
