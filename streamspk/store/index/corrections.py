"""The table `corrections`: names that a person has given to stretches of a recording."""

import sqlite3
from typing import NamedTuple

from streamspk.names import name_key
from streamspk.store.database import insert

_OF_TURN = "SELECT correction_id FROM turns WHERE voice_id = ? AND start = ?"


class Correction(NamedTuple):
    """A corrected stretch, with the outline that the audio around it had then."""

    id: int
    start: int
    end: int
    levels: bytes


def add(
    db: sqlite3.Connection,
    recording_id: int,
    voice_id: int,
    start: int,
    end: int,
    name: str | None,
    levels: bytes | None,
) -> None:
    """Gives a turn a name, or none, whatever its voiceprint says now or later."""
    turn = (voice_id, start)
    (earlier,) = db.execute(_OF_TURN, turn).fetchone()
    query = "INSERT INTO corrections VALUES (NULL, ?, ?, ?, ?, ?)"
    added = insert(db, query, (recording_id, start, end, name, levels))
    query = "UPDATE turns SET correction_id = ? WHERE voice_id = ? AND start = ?"
    db.execute(query, (added, *turn))
    # The earlier one may still cover other turns, if a later model has cut its stretch in two.
    db.execute(
        "DELETE FROM corrections WHERE id = :id"
        " AND NOT EXISTS (SELECT 1 FROM turns WHERE correction_id = :id)",
        {"id": earlier},
    )


def withdraw(db: sqlite3.Connection, voice_id: int, start: int) -> None:
    """Deletes the correction that covers a turn."""
    db.execute(f"DELETE FROM corrections WHERE id = ({_OF_TURN})", (voice_id, start))


def of_recording(db: sqlite3.Connection, recording_id: int) -> list[Correction]:
    """A file's corrections, oldest first."""
    query = "SELECT id, start, end, levels FROM corrections WHERE recording_id = ? ORDER BY id"
    return list(map(Correction._make, db.execute(query, (recording_id,))))


def copy(db: sqlite3.Connection, from_recording: int, to_recording: int) -> None:
    db.execute(
        "INSERT INTO corrections SELECT NULL, ?, start, end, name, levels FROM corrections"
        " WHERE recording_id = ? ORDER BY id",
        (to_recording, from_recording),
    )


def spellings(db: sqlite3.Connection, name: str) -> list[str]:
    """The ways in which corrections spell a name. Some may be older than its enrollment."""
    names = db.execute("SELECT DISTINCT name FROM corrections WHERE name NOTNULL")
    return [spelled for (spelled,) in names if name_key(spelled) == name_key(name)]


def corrected_voices(db: sqlite3.Connection, name: str | None = None) -> set[int]:
    """The voices with a turn that a person has given this name, or any name."""
    query = (
        "SELECT voice_id FROM corrections c CROSS JOIN turns ON correction_id = c.id"
        " WHERE name = coalesce(?, name)"
    )
    return {voice_id for (voice_id,) in db.execute(query, (name,))}


def erase_name(db: sqlite3.Connection, name: str) -> None:
    """Makes these corrections say "unknown". Deleted, they would let overruled names come back."""
    db.execute("UPDATE corrections SET name = NULL WHERE name = ?", (name,))
