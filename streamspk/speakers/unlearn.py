"""Takes out of enrollments what corrections have put in. It needs no engine."""

import sqlite3
from collections.abc import Iterable

from streamspk.speakers.scrub import scrub
from streamspk.store import lessons, setup
from streamspk.store.index import voice_names, voiceprints
from streamspk.store.index.voice_names import VoiceName
from streamspk.store.lessons import Lesson
from streamspk.store.speakers import delete_speaker, list_speakers, put_profile
from streamspk.tuning import MIN_ENROLL_S
from streamspk.units import RATE


def drop_lessons(db: sqlite3.Connection, dropped: Iterable[Lesson]) -> None:
    """Deletes learned clips in the caller's transaction. The next pipeline derives the rest."""
    speaker_ids = set()
    with voiceprints.overwriting(db):
        for lesson in dropped:
            lessons.delete_clip(db, lesson.clip_id)
            put_profile(db, lesson.speaker_id, "", b"")
            speaker_ids.add(lesson.speaker_id)
        _conclude(db, speaker_ids)


def withdraw_name(db: sqlite3.Connection, given: VoiceName) -> None:
    """Withdraws a live voice's name, and its voiceprint from that speaker's enrollment."""
    voice_names.withdraw(db, given.id)
    if learned := lessons.learned_from(db, given.id):
        speaker_id, _ = learned
        with voiceprints.overwriting(db):
            lessons.delete_voiceprint(db, speaker_id, given.id)
            _conclude(db, {speaker_id})


def _conclude(db: sqlite3.Connection, speaker_ids: set[int]) -> None:
    """Someone whom only corrections enrolled is enrolled no more once too little is left."""
    if not speaker_ids:
        return
    for speaker in list_speakers(db):
        if speaker.id not in speaker_ids or speaker.live_samples:
            continue
        if speaker.samples < MIN_ENROLL_S * RATE and not lessons.has_other_clips(db, speaker.id):
            scrub(db, speaker.id)  # later, nothing would tie these events to the name
            delete_speaker(db, speaker.id)
    setup.raise_revision(db)
