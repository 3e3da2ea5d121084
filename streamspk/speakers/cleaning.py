"""Finds one person's speech in the clips that were given for their enrollment."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamspk.arrays import Samples
from streamspk.diarization.offline import chapters_of
from streamspk.diarization.pipeline import Pipeline
from streamspk.features.filterbank import CELL_SAMPLES
from streamspk.model.extractor import cells_of
from streamspk.model.recogniser import Recogniser
from streamspk.scoring.voiceprint import Voiceprint
from streamspk.units import RATE


@dataclass(frozen=True)
class Cleaned:
    """The speech that was kept of each clip, and what was left out."""

    clips: list[Samples]
    kept_s: float
    non_speech_s: float
    other_voices_s: float


class _Piece(NamedTuple):
    clip: int
    voice: int
    samples: Samples


def clean_clips(recogniser: Recogniser, clips: Sequence[Samples]) -> Cleaned:
    """Keeps the speech of the person who is heard most in the clips together."""
    plain = Recogniser(recogniser.model)
    voices: list[Voiceprint] = []
    pieces: list[_Piece] = []
    for number, clip in enumerate(clips):
        for chapter in chapters_of(Pipeline(plain), cells_of(plain.model, [clip])):
            spans = chapter.spans * CELL_SAMPLES
            for (start, end), cluster in zip(spans, chapter.clusters, strict=True):
                pieces.append(_Piece(number, len(voices) + cluster, clip[start:end]))
            voices += chapter.voiceprints
    total = sum(map(len, clips))
    if not voices:
        return Cleaned([], 0.0, total / RATE, 0.0)
    voiceprints = Voiceprint.stack(plain.layout, voices)
    # The same person on another day, or in another mood, is the point of giving several clips.
    is_alike = (plain.across(voiceprints, voiceprints) > 0) | np.eye(len(voices), dtype=np.bool_)
    is_wanted = is_alike[(is_alike @ voiceprints.seconds + voiceprints.seconds / 100).argmax()]
    by_clip: dict[int, list[Samples]] = {}
    for piece in pieces:
        if is_wanted[piece.voice]:
            by_clip.setdefault(piece.clip, []).append(piece.samples)
    kept = [np.concatenate(parts) for parts in by_clip.values()]
    kept_samples = sum(map(len, kept))
    speech = sum(len(piece.samples) for piece in pieces)
    return Cleaned(
        kept, kept_samples / RATE, (total - speech) / RATE, (speech - kept_samples) / RATE
    )
