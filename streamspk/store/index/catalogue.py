"""What the user knows of each recording: how many people speak, and who they may be."""

import hashlib
import json
import os
import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import lru_cache

from streamspk.names import name_key
from streamspk.speaker_count import SpeakerCount

UNMATCHED = -1  # as a voice's revision: its recording's list has changed since it was matched
_AMONG = "IN (SELECT value FROM json_each(?))"


def count_of(db: sqlite3.Connection, recording_id: int) -> SpeakerCount:
    """The limits with which a recording's turns were found."""
    query = "SELECT coalesce(min_speakers, 1), max_speakers FROM recordings WHERE id = ?"
    return SpeakerCount._make(db.execute(query, (recording_id,)).fetchone())


def set_count(db: sqlite3.Connection, path: str, count: SpeakerCount) -> None:
    query = "UPDATE recordings SET min_speakers = nullif(?, 1), max_speakers = ? WHERE path = ?"
    db.execute(query, (*count, os.fsencode(path)))


@lru_cache(1 << 16)
def _digest(name: str) -> bytes:
    return hashlib.sha256(name_key(name).encode()).digest()[:16]


def _speaker_ids(db: sqlite3.Connection) -> dict[bytes, int]:
    return {_digest(name): who for who, name in db.execute("SELECT id, name FROM speakers")}


def _rows_for(
    db: sqlite3.Connection, names: Collection[str]
) -> set[tuple[int | None, bytes | None]]:
    enrolled = _speaker_ids(db) if names else {}
    digests = map(_digest, names)
    return {(enrolled[each], None) if each in enrolled else (None, each) for each in digests}


def lists(db: sqlite3.Connection, recording_id: int, names: Collection[str]) -> bool:
    """Whether a recording's list is just these people."""
    wanted = _rows_for(db, names)
    query = "SELECT listed_people FROM recordings WHERE id = ?"
    if db.execute(query, (recording_id,)).fetchone() != (len(wanted) or None,):
        return False
    query = "SELECT speaker_id, name_digest FROM listed WHERE recording_id = ?"
    return set(db.execute(query, (recording_id,))) == wanted


def set_people(db: sqlite3.Connection, recording_id: int, names: Collection[str]) -> None:
    """Replaces a recording's list. With no names, anybody may be in it."""
    rows = _rows_for(db, names)
    db.execute("DELETE FROM listed WHERE recording_id = ?", (recording_id,))
    db.executemany("INSERT INTO listed VALUES (?, ?, ?)", [(recording_id, *row) for row in rows])
    query = "UPDATE recordings SET listed_people = ? WHERE id = ?"
    db.execute(query, (len(rows) or None, recording_id))
    _mark_unmatched(db, [recording_id])
    if rows:
        # A voice that has lost its voiceprint cannot be matched again, but must lose such a name.
        db.execute(
            "UPDATE voices SET speaker_id = NULL, posterior = 0 WHERE recording_id = :id"
            " AND NOT EXISTS (SELECT 1 FROM voiceprints WHERE voice_id = id)"
            " AND NOT EXISTS (SELECT 1 FROM listed l"
            " WHERE l.recording_id = :id AND l.speaker_id = voices.speaker_id)",
            {"id": recording_id},
        )


def copy_people(db: sqlite3.Connection, source_id: int, recording_id: int) -> None:
    """Gives a file's new recording the list of another of its recordings."""
    ids = {"source": source_id, "id": recording_id}
    db.execute(
        "INSERT INTO listed SELECT :id, speaker_id, name_digest FROM listed"
        " WHERE recording_id = :source",
        ids,
    )
    db.execute(
        "UPDATE recordings SET listed_people ="
        " (SELECT listed_people FROM recordings WHERE id = :source) WHERE id = :id",
        ids,
    )


def listings(
    db: sqlite3.Connection, recording_ids: Iterable[int]
) -> dict[int, tuple[int, set[int]]]:
    """For each of these recordings that has a list: its length, and the enrolled people on it."""
    rows = db.execute(
        "SELECT id, listed_people, speaker_id FROM recordings LEFT JOIN listed ON recording_id = id"
        f" WHERE listed_people NOTNULL AND id {_AMONG}",
        (json.dumps(list(recording_ids)),),
    )
    enrolled = defaultdict[tuple[int, int], set[int]](set)
    for recording_id, people, speaker_id in rows:
        enrolled[recording_id, people] |= {speaker_id} - {None}
    return {recording_id: (people, ids) for (recording_id, people), ids in enrolled.items()}


def link_speakers(db: sqlite3.Connection) -> None:
    """Ties each listed name to the speaker who has since been enrolled or renamed to it."""
    for digest, speaker_id in _speaker_ids(db).items():
        query = "SELECT recording_id FROM listed WHERE name_digest = ?"
        if found := [recording_id for (recording_id,) in db.execute(query, (digest,))]:
            query = "UPDATE listed SET speaker_id = ?, name_digest = NULL WHERE name_digest = ?"
            db.execute(query, (speaker_id, digest))
            _mark_unmatched(db, found)


def forget_name(db: sqlite3.Connection, name: str) -> None:
    """Takes someone who is not enrolled off every list. A speaker leaves them with their row."""
    db.execute("DELETE FROM listed WHERE name_digest = ?", (_digest(name),))


def _mark_unmatched(db: sqlite3.Connection, recording_ids: list[int]) -> None:
    query = f"UPDATE voices SET revision = ? WHERE revision NOTNULL AND recording_id {_AMONG}"
    db.execute(query, (UNMATCHED, json.dumps(recording_ids)))
