"""Keeps the speakers' stored profiles in step with the recogniser, from their stored audio."""

import logging
import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass

from streamspk.errors import StreamspkError
from streamspk.model.profile import derive_profile
from streamspk.model.recogniser import Recogniser
from streamspk.scoring.roster import Enrolled
from streamspk.scoring.voiceprint import Profile, Voiceprint
from streamspk.state.clips import load_clips
from streamspk.store import lessons, setup
from streamspk.store.clips import clip_ids
from streamspk.store.database import transaction
from streamspk.store.speakers import StoredProfile, put_profile, stored_profiles

log = logging.getLogger(__name__)

MAX_LIVE_S = 60.0  # the most that one live voice counts for, so that it does not drown the clips


@dataclass(frozen=True)
class Derived:
    """A speaker's new profile, and the clips that it came from."""

    speaker_id: int
    clip_ids: list[int]
    profile: Profile


def enrolled(db: sqlite3.Connection, recogniser: Recogniser) -> list[Enrolled]:
    """The enrolled speakers. Profiles that another recogniser made are derived again and stored."""
    rows = stored_profiles(db)
    stored = {row.id: row.profile for row in rows if row.recogniser_id == recogniser.id}
    if derived := _derive(db, recogniser, rows):
        with transaction(db):
            store(db, recogniser, derived)
        stored |= {speaker.speaker_id: speaker.profile.to_bytes() for speaker in derived}
    layout = recogniser.layout
    profiles = {speaker: Profile.from_bytes(layout, own) for speaker, own in stored.items()}
    for speaker, vectors in lessons.voiceprints(db, recogniser.id).items():
        heard_live = Voiceprint.from_bytes(layout, vectors)
        profiles[speaker] = _with_voiceprints(profiles.get(speaker), heard_live)
    for row in rows:
        if row.id not in profiles:
            log.warning("%s has no stored audio, and gets no turns until enrolled again", row.name)
    return [Enrolled(row.id, row.name, profiles[row.id]) for row in rows if row.id in profiles]


def _with_voiceprints(profile: Profile | None, voiceprints: Voiceprint) -> Profile:
    """Adds each voiceprint to the side of its bandwidth. A side with nothing takes the other's."""
    wideband = [profile.wideband] if profile else []
    telephone = [profile.telephone] if profile else []
    for voiceprint in voiceprints:
        side = telephone if voiceprint.is_narrowband else wideband
        side.append(voiceprint * min(MAX_LIVE_S / float(voiceprint.seconds), 1))
    sides = (wideband or telephone, telephone or wideband)
    return Profile(*(sum(side[1:], side[0]) for side in sides))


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
