"""Keeps the speakers' stored profiles in step with the recogniser, from their stored audio."""

import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass

from streamspk.errors import StreamspkError
from streamspk.model.profile import derive_profile
from streamspk.model.recogniser import Recogniser
from streamspk.scoring.roster import Enrolled
from streamspk.scoring.voiceprint import Profile
from streamspk.state.clips import load_clips
from streamspk.store import setup
from streamspk.store.clips import clip_ids
from streamspk.store.database import transaction
from streamspk.store.speakers import put_profile, stored_profiles


@dataclass(frozen=True)
class Derived:
    """A speaker's new profile, and the clips that it came from."""

    speaker_id: int
    clip_ids: list[int]
    profile: Profile


def enrolled(db: sqlite3.Connection, recogniser: Recogniser) -> list[Enrolled] | None:
    """The enrolled speakers, or None if another recogniser made any of their profiles."""
    rows = stored_profiles(db)
    if any(row.recogniser_id != recogniser.id for row in rows):
        return None
    layout = recogniser.layout
    return [Enrolled(row.id, row.name, Profile.from_bytes(layout, row.profile)) for row in rows]


def derive(db: sqlite3.Connection, recogniser: Recogniser) -> list[Derived]:
    """The profiles that this recogniser has not made yet. It is slow, so it takes no lock."""
    derived = []
    for row in stored_profiles(db):
        if row.recogniser_id == recogniser.id or not (clips := load_clips(db, row.id)):
            continue
        try:
            profile = derive_profile(recogniser, list(clips.values()))
        except StreamspkError as error:
            message = f"cannot derive {row.name} from the stored audio: {error}"
            raise StreamspkError(message) from error
        derived.append(Derived(row.id, list(clips), profile))
    return derived


def store(db: sqlite3.Connection, recogniser: Recogniser, derived: Iterable[Derived]) -> None:
    """A speaker whose clips have changed meanwhile stays behind, until `State.pipeline`."""
    for speaker in derived:
        if clip_ids(db, speaker.speaker_id) == speaker.clip_ids:
            put_profile(db, speaker.speaker_id, recogniser.id, speaker.profile.to_bytes())
    setup.raise_revision(db)


def derive_again(db: sqlite3.Connection, recogniser: Recogniser) -> None:
    derived = derive(db, recogniser)
    with transaction(db):
        store(db, recogniser, derived)
