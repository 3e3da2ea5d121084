"""The enrolled speakers' rows."""

import sqlite3
from dataclasses import dataclass

from streamspk.errors import StreamspkError
from streamspk.names import name_key


@dataclass(frozen=True, slots=True)
class Speaker:
    id: int
    name: str
    clips: int
    samples: int


def list_speakers(db: sqlite3.Connection) -> list[Speaker]:
    rows = db.execute(
        "SELECT s.id, name, count(c.id), coalesce(sum(samples), 0)"
        " FROM speakers s LEFT JOIN clips c ON speaker_id = s.id GROUP BY s.id"
    )
    return sorted((Speaker(*row) for row in rows), key=lambda speaker: name_key(speaker.name))


def find_speaker(db: sqlite3.Connection, name: str) -> Speaker | None:
    key = name_key(name)
    for speaker_id, stored in db.execute("SELECT id, name FROM speakers").fetchall():
        if name_key(stored) == key:
            query = "SELECT count(*), coalesce(sum(samples), 0) FROM clips WHERE speaker_id = ?"
            return Speaker(speaker_id, stored, *db.execute(query, (speaker_id,)).fetchone())
    return None


def get_speaker(db: sqlite3.Connection, name: str) -> Speaker:
    """As `find_speaker`, but a name that is not enrolled is an error that offers the nearest one."""
    if speaker := find_speaker(db, name):
        return speaker
    import difflib

    names = {name_key(speaker.name): speaker.name for speaker in list_speakers(db)}
    near = difflib.get_close_matches(name_key(name), names, 1)
    raise StreamspkError(
        f"nobody is enrolled as '{name}'" + (f"; did you mean '{names[near[0]]}'?" if near else "")
    )


@dataclass(frozen=True, slots=True)
class StoredProfile:
    id: int
    name: str
    recogniser_id: str
    profile: bytes


def stored_profiles(db: sqlite3.Connection) -> list[StoredProfile]:
    rows = db.execute("SELECT id, name, recogniser, profile FROM speakers ORDER BY id").fetchall()
    return [StoredProfile(*row) for row in rows]


def put_profile(
    db: sqlite3.Connection, speaker_id: int, recogniser_id: str, profile: bytes
) -> None:
    query = "UPDATE speakers SET recogniser = ?, profile = ? WHERE id = ?"
    db.execute(query, (recogniser_id, profile, speaker_id))
