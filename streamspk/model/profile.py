"""Derives a speaker's profile from their enrollment audio, and from copies on other channels."""

import functools
from collections.abc import Sequence

import numpy as np

from streamspk.arrays import Floats, Samples
from streamspk.errors import StreamspkError
from streamspk.features import simulated_channels as channels
from streamspk.model.recogniser import Recogniser
from streamspk.scoring.voiceprint import Profile, Voiceprint
from streamspk.tuning import PROFILE_PIECES, ROOM_PIECES, TELEPHONE_PIECES
from streamspk.units import RATE

_PIECE_SAMPLES = 1 << 16
_ROOM_DECAYS_S = (0.6, 0.3, 1.0, 0.4, 0.8, 0.5, 0.25, 0.7)  # one piece in each: about 33 s in all


def derive_profile(recogniser: Recogniser, clips: Sequence[Samples]) -> Profile:
    """The clips are all speech. The wide-band voiceprint covers simulated rooms too."""
    speech = np.concatenate([np.zeros(0, np.float32), *map(channels.at_unit_level, clips)])
    if len(speech) < RATE:
        raise StreamspkError("no speech was found")

    def voiceprint(samples: Samples, max_pieces: int) -> Voiceprint:
        cells = recogniser.cells(samples)
        spoken = cells.speech
        return recogniser.voiceprint_of(spoken if spoken.size else cells, max_pieces)

    room, line = channel_copies(speech)
    return Profile(
        wideband=voiceprint(speech, PROFILE_PIECES) + voiceprint(room, ROOM_PIECES),
        telephone=voiceprint(line, TELEPHONE_PIECES),
    )


def channel_copies(speech: Samples) -> tuple[Samples, Samples]:
    """Pieces of the speech in noisy rooms, and on the telephone. Nothing in them is random."""
    backend = channels.ArrayBackend()
    count = min(-(-len(speech) // _PIECE_SAMPLES), len(_ROOM_DECAYS_S))
    starts = np.linspace(0, max(len(speech) - _PIECE_SAMPLES, 0), count, dtype=np.intp)
    pieces = np.array([np.resize(speech[at:][:_PIECE_SAMPLES], _PIECE_SAMPLES) for at in starts])
    pieces = channels.at_unit_level(pieces)
    tails = _room_tails()[:count]
    response = channels.room_response(backend, tails, np.full(count, 0.5), _PIECE_SAMPLES)
    white = np.random.default_rng(0).standard_normal(pieces.shape, np.float32)
    colour = (1 + backend.hz(_PIECE_SAMPLES) / 200) ** -0.8
    noise = channels.at_unit_level(channels.filtered(backend, white, colour))
    room = channels.filtered(backend, pieces, response) + noise * np.float32(channels.gain(-17))
    line = channels.by_telephone(backend, pieces, 300, 3400, 64)
    return room.ravel()[: len(speech)], line.ravel()[: len(speech)]


@functools.cache
def _room_tails() -> Floats:
    rng = np.random.default_rng(0)
    return np.array([channels.room_tail(rng, decay_s) for decay_s in _ROOM_DECAYS_S])
