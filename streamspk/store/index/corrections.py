"""The table `corrections`: names that a person has given to stretches of audio.

Each person is spelled one way in it, which is the way of `speakers` if they are enrolled.
"""

import json
import sqlite3
from collections.abc import Iterable
from typing import NamedTuple

from streamspk.names import name_key
from streamspk.store.database import insert

_OF_TURN = "SELECT correction_id FROM turns WHERE voice_id = ? AND start = ?"
_INSERT = "INSERT INTO corrections (content_id, start, end, name, levels)"


class Correction(NamedTuple):
    """A corrected stretch, with the outline that the audio around it had then."""

    id: int
    start: int
    end: int
    levels: bytes
    handed_on: bool = False


def add(
    db: sqlite3.Connection,
    recording_id: int,
    voice_id: int,
    start: int,
    end: int,
    name: str | None,
    levels: bytes | None,
) -> int:
    """Gives a turn a name, or none, whatever its voiceprint says now or later. Gives the id."""
    turn = (voice_id, start)
    (earlier,) = db.execute(_OF_TURN, turn).fetchone()
    query = f"{_INSERT} SELECT content_id, ?, ?, ?, ? FROM recordings WHERE id = ?"
    added = insert(db, query, (start, end, name, levels, recording_id))
    query = "UPDATE turns SET correction_id = ? WHERE voice_id = ? AND start = ?"
    db.execute(query, (added, *turn))
    # The earlier one may still cover other turns, if a later model has cut its stretch in two.
    db.execute(
        "DELETE FROM corrections WHERE id = :id AND NOT EXISTS"
        " (SELECT 1 FROM turns CROSS JOIN voices v ON v.id = voice_id"
        " WHERE correction_id = :id AND recording_id = :recording)",
        {"id": earlier, "recording": recording_id},
    )
    return added


def withdraw(db: sqlite3.Connection, voice_id: int, start: int) -> None:
    """Deletes the correction that covers a turn, and those of the same stretch that it hides."""
    db.execute(
        "DELETE FROM corrections WHERE id IN (SELECT same.id FROM corrections own"
        f" JOIN corrections same USING (content_id, start, end) WHERE own.id = ({_OF_TURN}))",
        (voice_id, start),
    )


def of_content(db: sqlite3.Connection, content_id: int) -> list[Correction]:
    """A content's corrections, oldest first."""
    columns = ", ".join(Correction._fields)
    query = f"SELECT {columns} FROM corrections WHERE content_id = ? ORDER BY id"
    return list(map(Correction._make, db.execute(query, (content_id,))))


def hand_on(db: sqlite3.Connection, correction_id: int, content_id: int, levels: bytes) -> None:
    """Copies a correction to other audio, unless that has one of the same stretch."""
    db.execute(
        f"{_INSERT} SELECT :content, start, end, name, :levels FROM corrections own"
        " WHERE id = :id AND NOT EXISTS (SELECT 1 FROM corrections"
        " WHERE content_id = :content AND start = own.start AND end = own.end)",
        {"id": correction_id, "content": content_id, "levels": levels},
    )
    db.execute("UPDATE corrections SET handed_on = 1 WHERE id = ?", (correction_id,))


def count_aside(db: sqlite3.Connection, content_ids: Iterable[int]) -> int:
    """How many of these contents' corrections name no turn, even through a copy."""
    query = (
        "SELECT count(*) FROM corrections c WHERE content_id IN (SELECT value FROM json_each(?))"
        " AND NOT handed_on AND NOT EXISTS (SELECT 1 FROM turns WHERE correction_id = c.id)"
    )
    return int(db.execute(query, (json.dumps(list(content_ids)),)).fetchone()[0])


def spelling(db: sqlite3.Connection, name: str) -> str | None:
    """The way in which corrections spell a name, if any has it."""
    key = name_key(name)
    names = db.execute("SELECT DISTINCT name FROM corrections WHERE name NOTNULL").fetchall()
    return next((spelled for (spelled,) in names if name_key(spelled) == key), None)


def count_naming(db: sqlite3.Connection, name: str) -> int:
    return int(db.execute("SELECT count(*) FROM corrections WHERE name = ?", (name,)).fetchone()[0])


def corrected_voices(db: sqlite3.Connection, name: str | None = None) -> set[int]:
    """The voices with a turn that a person has given this name, or any name."""
    query = (
        "SELECT voice_id FROM corrections c CROSS JOIN turns ON correction_id = c.id"
        " WHERE name = coalesce(?, name)"
    )
    return {voice_id for (voice_id,) in db.execute(query, (name,))}


def rename(db: sqlite3.Connection, name: str, new_name: str | None) -> None:
    """Replaces a name, however it is spelled. With None, those corrections say "unknown"."""
    db.execute("UPDATE corrections SET name = ? WHERE name = ?", (new_name, spelling(db, name)))
