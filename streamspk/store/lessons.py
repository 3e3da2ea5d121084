"""The tables `lessons` and `speaker_voiceprints`: what enrollments have from corrections."""

import sqlite3
from typing import NamedTuple


class Lesson(NamedTuple):
    """A stretch of audio that is one of a speaker's clips."""

    clip_id: int
    speaker_id: int
    speaker: str
    start: int
    end: int


def of_content(db: sqlite3.Connection, content_id: int) -> list[Lesson]:
    rows = db.execute(
        "SELECT clip_id, s.id, s.name, start, end FROM lessons JOIN clips c ON c.id = clip_id"
        " JOIN speakers s ON s.id = speaker_id WHERE content_id = ?",
        (content_id,),
    )
    return list(map(Lesson._make, rows))


def add(db: sqlite3.Connection, clip_id: int, content_id: int, start: int, end: int) -> None:
    db.execute("INSERT INTO lessons VALUES (?, ?, ?, ?)", (clip_id, content_id, start, end))


def delete_clip(db: sqlite3.Connection, clip_id: int) -> None:
    db.execute("DELETE FROM clips WHERE id = ?", (clip_id,))


def has_other_clips(db: sqlite3.Connection, speaker_id: int) -> bool:
    """Whether a speaker was enrolled from any audio but that of corrections."""
    query = "SELECT 1 FROM clip_sources WHERE speaker_id = ?"
    return db.execute(query, (speaker_id,)).fetchone() is not None


def voiceprints(db: sqlite3.Connection, recogniser_id: str) -> dict[int, list[bytes]]:
    """By speaker, the voiceprints from live voices that a recogniser made."""
    query = "SELECT speaker_id, vector FROM speaker_voiceprints WHERE recogniser = ? ORDER BY id"
    found: dict[int, list[bytes]] = {}
    for speaker_id, vector in db.execute(query, (recogniser_id,)):
        found.setdefault(speaker_id, []).append(vector)
    return found


def learned_from(db: sqlite3.Connection, voice_name_id: int) -> tuple[int, int] | None:
    """The speaker who has a named voice's voiceprint, and its length in samples."""
    query = "SELECT speaker_id, samples FROM speaker_voiceprints WHERE voice_name_id = ?"
    row = db.execute(query, (voice_name_id,)).fetchone()
    return None if row is None else (row[0], row[1])


def put_voiceprint(
    db: sqlite3.Connection,
    speaker_id: int,
    voice_name_id: int,
    samples: int,
    recogniser_id: str,
    vector: bytes,
) -> None:
    """Gives a speaker a named voice's voiceprint, in place of an earlier one of that voice."""
    db.execute(
        "INSERT INTO speaker_voiceprints VALUES (NULL, ?, ?, ?, ?, ?) ON CONFLICT (voice_name_id)"
        " DO UPDATE SET (samples, recogniser, vector) ="
        " (excluded.samples, excluded.recogniser, excluded.vector)",
        (speaker_id, voice_name_id, samples, recogniser_id, vector),
    )
    _note_change(db, speaker_id)


def delete_voiceprint(db: sqlite3.Connection, speaker_id: int, voice_name_id: int) -> None:
    db.execute("DELETE FROM speaker_voiceprints WHERE voice_name_id = ?", (voice_name_id,))
    _note_change(db, speaker_id)


def delete_voiceprints(db: sqlite3.Connection, speaker_id: int) -> None:
    db.execute("DELETE FROM speaker_voiceprints WHERE speaker_id = ?", (speaker_id,))


def _note_change(db: sqlite3.Connection, speaker_id: int) -> None:
    query = "INSERT OR REPLACE INTO profile_changes SELECT ?, revision FROM setup"
    db.execute(query, (speaker_id,))
