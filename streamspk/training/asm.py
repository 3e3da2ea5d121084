"""Trains a background ASM (Tsao et al., section 2) in memory that does not depend on the corpus."""

from collections.abc import Callable, Iterable
from dataclasses import astuple, dataclass

import numpy as np

from streamspk.arrays import Floats
from streamspk.asm.baum_welch import Counts, count, refined
from streamspk.asm.bigram import bigram_of
from streamspk.asm.gmm import fit_gmm, stacked, variance_floor
from streamspk.asm.hmm import Asm
from streamspk.baselines.vq import codebook_of, nearest
from streamspk.errors import StreamspkError

Progress = Callable[[str], None]

SAMPLE_FRAMES = 200_000  # the first models come from a uniform sample of segments this large
MIN_FRAMES_PER_GAUSSIAN = 10


@dataclass(frozen=True)
class AsmSettings:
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
    kept = np.empty((0, length + 1, 0), np.float32)
    for utterance in features:
        if len(utterance) < length:
            continue
        if not seen:
            kept = np.empty((capacity, length + 1, utterance.shape[1]), np.float32)
        segments = utterance[: len(utterance) // length * length].reshape(
            -1, length, utterance.shape[1]
        )
        numbers = seen + np.arange(len(segments))
        places = np.where(numbers < capacity, numbers, rng.integers(numbers + 1))
        chosen = places < capacity
        kept[places[chosen], :-1] = segments[chosen]
        # Without the utterance's mean, the clusters are kinds of sound rather than speakers or channels.
        kept[places[chosen], -1] = segments[chosen].mean(1) - utterance.mean(0)
        seen += len(segments)
    return kept[:seen, :-1], kept[:seen, -1]


def _first_models(
    features: Iterable[Floats], settings: AsmSettings, rng: np.random.Generator
) -> tuple[Asm, Floats]:
    segments, centres = _even_segments(features, settings.segment_frames, rng)
    found = len(segments) * settings.segment_frames
    needed = MIN_FRAMES_PER_GAUSSIAN * settings.size
    if found < min(needed, SAMPLE_FRAMES // 2) or len(segments) < settings.units:
        raise StreamspkError(
            f"too little speech to train {settings.size} Gaussians: found {found} frames, need {needed}"
        )
    min_variance = variance_floor(segments[:, 0])
    # Eq. 1. For segments of one length, the squared distance of all their frames is least where their mean's is.
    labels, _ = nearest(codebook_of(centres, settings.units, rng), centres)
    states = [
        fit_gmm(part.reshape(-1, part.shape[2]), settings.gaussians, min_variance, rng)
        for unit in range(settings.units)
        for part in np.array_split(
            segments[labels == unit] if unit in labels else segments, settings.states, axis=1
        )
    ]
    stay = np.clip(1 - settings.states / settings.segment_frames, 0.1, 0.9)
    gmm = stacked(states)
    uniform = bigram_of(np.zeros((settings.units, settings.units), np.int64))
    return Asm(
        gmm.weights, gmm.means, gmm.variances, np.full(len(states), stay, np.float32), uniform
    ), min_variance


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
        progress(
            f"round {done + 1} of {settings.rounds}: log likelihood {counts.log_score / counts.frames:.3f} a frame"
        )
    return asm
