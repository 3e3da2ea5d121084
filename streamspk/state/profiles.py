"""Keeps the speakers' stored profiles in step with the recogniser, from their stored audio."""

import logging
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
from streamspk.store.speakers import StoredProfile, put_profile, stored_profiles

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Derived:
    """A speaker's new profile, and the clips that it came from."""

    speaker_id: int
    clip_ids: list[int]
    profile: Profile


def enrolled(db: sqlite3.Connection, recogniser: Recogniser) -> list[Enrolled]:
    """The enrolled speakers. Profiles that another recogniser made are derived again and stored."""
    rows = stored_profiles(db)
    profiles = {row.id: row.profile for row in rows if row.recogniser_id == recogniser.id}
    if derived := _derive(db, recogniser, rows):
        with transaction(db):
            store(db, recogniser, derived)
        profiles |= {speaker.speaker_id: speaker.profile.to_bytes() for speaker in derived}
    return [
        Enrolled(row.id, row.name, Profile.from_bytes(recogniser.layout, profiles[row.id]))
        for row in rows
        if row.id in profiles
    ]


def derive(db: sqlite3.Connection, recogniser: Recogniser) -> list[Derived]:
    """The profiles that this recogniser has not made yet. It is slow, so it takes no lock."""
    return _derive(db, recogniser, stored_profiles(db))


def _derive(
    db: sqlite3.Connection, recogniser: Recogniser, rows: Iterable[StoredProfile]
) -> list[Derived]:
    derived = []
    for row in rows:
        if row.recogniser_id == recogniser.id:
            continue
        if not (clips := load_clips(db, row.id)):
            log.warning("%s has no stored audio, and gets no turns until enrolled again", row.name)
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
