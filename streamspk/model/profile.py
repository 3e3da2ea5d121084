"""From the clips that people give to a speaker's profile."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamspk.arrays import Floats, Samples
from streamspk.diarization.offline import refined_chapters
from streamspk.errors import StreamspkError
from streamspk.features import simulated_channels
from streamspk.features.filterbank import CELL_SAMPLES
from streamspk.model.extractor import cells_of
from streamspk.model.recogniser import Recogniser
from streamspk.scoring.fusion import SECONDS
from streamspk.units import RATE

MIN_ENROLL_S = 10.0
_OTHER_VOICE_RATIO = 0.0
_PIECE_SAMPLES = 1 << 16
_COPY_PIECES = 8  # about 33 s go through each simulated channel


@dataclass(frozen=True)
class Cleaned:
    clips: list[Samples]
    kept_s: float
    non_speech_s: float
    other_voices_s: float


def clean_clips(recogniser: Recogniser, clips: Sequence[Samples]) -> Cleaned:
    """Keeps the speech of the person who is heard most in the clips together."""
    plain = Recogniser(recogniser.model, settings=recogniser.settings)
    voices: list[Floats] = []
    spans: list[tuple[int, int, int, int]] = []  # clip, voice, start, end
    for number, clip in enumerate(clips):
        for first, chapter in refined_chapters(plain, cells_of(plain.model, [clip])):
            for (start, end), group in zip(
                (chapter.spans + first) * CELL_SAMPLES, chapter.groups, strict=True
            ):
                spans.append((number, len(voices) + group, start, min(end, len(clip))))
            voices += list(chapter.voiceprints)
    total = sum(map(len, clips))
    if not voices:
        return Cleaned([], 0.0, total / RATE, 0.0)
    prints = np.array(voices)
    # The same person on another day, or in another mood, is the point of giving several clips.
    alike = (plain.across(prints, prints) > _OTHER_VOICE_RATIO) | np.eye(
        len(prints), dtype=np.bool_
    )
    wanted = alike[(alike @ prints[:, SECONDS] + prints[:, SECONDS] / 100).argmax()]
    kept = [
        np.concatenate(parts)
        for number, clip in enumerate(clips)
        if (
            parts := [
                clip[start:end]
                for source, voice, start, end in spans
                if source == number and wanted[voice]
            ]
        )
    ]
    kept_samples = sum(map(len, kept))
    speech = sum(max(int(end - start), 0) for *_, start, end in spans)
    return Cleaned(
        kept, kept_samples / RATE, (total - speech) / RATE, (speech - kept_samples) / RATE
    )


def channel_copies(speech: Samples) -> tuple[Samples, Samples]:
    """Pieces of the speech in noisy rooms, and on the telephone. The same speech gives the same copies."""
    rng = np.random.default_rng(0)
    backend = simulated_channels.ArrayBackend()
    count = min(-(-len(speech) // _PIECE_SAMPLES), _COPY_PIECES)
    starts = np.linspace(0, max(len(speech) - _PIECE_SAMPLES, 0), count, dtype=np.intp)
    pieces = simulated_channels.at_unit_level(
        np.array([np.resize(speech[at:][:_PIECE_SAMPLES], _PIECE_SAMPLES) for at in starts])
    )
    response = simulated_channels.room_response(
        backend, _tails()[:count], np.full(count, 0.5), _PIECE_SAMPLES
    )
    noise = rng.standard_normal(pieces.shape, np.float32)
    noise = simulated_channels.at_unit_level(
        simulated_channels.filtered(backend, noise, (1 + backend.hz(_PIECE_SAMPLES) / 200) ** -0.8)
    )
    room = simulated_channels.filtered(backend, pieces, response) + noise * np.float32(
        simulated_channels.gain(-17)
    )
    line = simulated_channels.by_telephone(backend, pieces, 300, 3400, 64)
    return room.ravel()[: len(speech)], line.ravel()[: len(speech)]


@functools.cache
def _tails() -> Floats:
    rng = np.random.default_rng(0)
    return np.array(
        [
            simulated_channels.room_tail(rng, decay_s)
            for decay_s in (0.6, 0.3, 1.0, 0.4, 0.8, 0.5, 0.25, 0.7)
        ]
    )


def derive_profile(recogniser: Recogniser, clips: Sequence[Samples]) -> Floats:
    """A wide-band voiceprint that covers rooms too, and a telephone one. The clips are all speech."""
    speech = np.concatenate(
        [np.zeros(0, np.float32), *map(simulated_channels.at_unit_level, clips)]
    )
    if len(speech) < RATE:
        raise StreamspkError("no speech was found")

    def voiceprint(samples: Samples, max_pieces: int) -> Floats:
        cells = recogniser.cells(samples)
        spoken = cells.speech
        return recogniser.voiceprint_of(spoken if len(spoken.odds) else cells, max_pieces)

    room, line = channel_copies(speech)
    return np.concatenate((voiceprint(speech, 12) + voiceprint(room, 3), voiceprint(line, 6)))
