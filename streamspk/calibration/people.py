"""The people that a calibration is fitted on, and their voiceprints on every channel."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle, islice

import numpy as np

from streamspk.arrays import Samples
from streamspk.calibration.channels import CHANNELS, Backgrounds, through
from streamspk.model.profile import derive_profile
from streamspk.model.recogniser import Recogniser
from streamspk.scoring.voiceprint import Profile, Voiceprint
from streamspk.units import RATE

MIN_PERSON_S = 12
_PIECE_CELLS = (8, 16, 12, 20)  # as long as the engines' pieces
_MIN_PIECE_CELLS = 6
_SHARERS = 8  # this many people in a row are heard in one room, on one line, over one song
_ENROLL_S = (60, 20, 40)
_ENROLL_CHANNELS = (None, "mp3", "room", None, "mp3", "gsm")  # a second enrollment, of 20 s
_CLEAN_S = 45
_CLEAN_PIECES = 20
_DEGRADED_S = 18
_DEGRADED_PIECES = 8


@dataclass(frozen=True)
class Person:
    """One person's speech, by session. People of one `studio` share a microphone."""

    sessions: Sequence[Samples]
    studio: str | None = None
    sex: str | None = None


@dataclass(frozen=True)
class EmbeddedPerson:
    """A person's profiles, and voiceprints of consecutive pieces of other speech, by channel."""

    studio: str | None
    sex: str | None
    is_one_microphone: bool  # whether the pieces were recorded as the enrollment was
    profiles: dict[str, Profile]
    pieces: dict[str, Voiceprint]


def half_on_one_microphone(people: Iterable[Person]) -> Iterator[Person]:
    """For people without a studio: every other one is to be heard as they were enrolled.

    Otherwise a matching channel would only ever be met in strangers.
    """
    for number, person in enumerate(people):
        if number % 2 and len(person.sessions) > 1:
            first, second = zip(*(np.array_split(s, 2) for s in person.sessions), strict=True)
            yield Person([np.concatenate((*first, *second))])
        else:
            yield person


def pieces_of(recogniser: Recogniser, audio: Samples, count: int) -> Voiceprint:
    """The voiceprints of the first pieces of the speech in a clip."""
    speech = recogniser.cells(audio).speech
    pieces = []
    start = 0
    for cells in islice(cycle(_PIECE_CELLS), count):
        if start + _MIN_PIECE_CELLS <= speech.size:
            pieces.append(recogniser.voiceprint_of(speech.where(slice(start, start + cells))))
        start += cells
    return Voiceprint.stack(recogniser.layout, pieces)


def embed_people(
    recogniser: Recogniser, people: Iterable[Person], backgrounds: Backgrounds
) -> Iterator[EmbeddedPerson]:
    """Enrolls each on their first session and hears the rest. Too little speech is passed over."""
    enough = (person for person in people if sum(map(len, person.sessions)) >= MIN_PERSON_S * RATE)
    for number, person in enumerate(enough):
        sessions = [audio for audio in person.sessions if 2 * len(audio) >= MIN_PERSON_S * RATE]
        is_one_microphone = person.studio is not None or len(sessions) < 2
        if len(sessions) < 2:
            sessions = np.array_split(np.concatenate(person.sessions), 2)
        enrollment, *others = sessions
        seed = number // _SHARERS
        clips = {"clean": enrollment[: _ENROLL_S[number % len(_ENROLL_S)] * RATE]}
        if channel := _ENROLL_CHANNELS[number % len(_ENROLL_CHANNELS)]:
            clips[channel] = through(
                channel, enrollment[: min(_ENROLL_S) * RATE], backgrounds, seed
            )
        profiles = {name: derive_profile(recogniser, [clip]) for name, clip in clips.items()}
        pieces = {}
        for place, channel in enumerate(CHANNELS):
            session = others[place % len(others)]
            length = (_CLEAN_S if channel == "clean" else _DEGRADED_S) * RATE
            start = int(max(len(session) - length, 0) * place / len(CHANNELS))
            audio = through(channel, session[start : start + length], backgrounds, seed)
            count = _CLEAN_PIECES if channel == "clean" else _DEGRADED_PIECES
            pieces[channel] = pieces_of(recogniser, audio, count)
        if len(pieces["clean"]) > 1:
            yield EmbeddedPerson(person.studio, person.sex, is_one_microphone, profiles, pieces)
