"""The table `corrections`: names that a person has given to stretches of audio.

Each person is spelled one way in it and in `voice_names`, which is the way of `speakers` if they
are enrolled.
"""

import json
import sqlite3
from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

from streamspk.names import name_key
from streamspk.store.database import insert
from streamspk.store.index.voices import number_of

_NAMING_TABLES = ("corrections", "voice_names")
_IS_APPLIED = (
    "(EXISTS (SELECT 1 FROM turns WHERE correction_id = {0}.id)"
    " OR EXISTS (SELECT 1 FROM removed_turns WHERE correction_id = {0}.id))"
)


class Kind(StrEnum):
    """What a correction says of its stretch."""

    TURN = "turn"  # the turn there is theirs, wherever a model puts its edges
    STRETCH = "stretch"  # the speech between these very times is theirs
    LABEL = "label"  # it is one turn of theirs, in place of whatever a model found
    OVERLAP = "overlap"  # it is one turn of theirs, beside whatever a model found
    REMOVED = "removed"  # the turn there is no speech


class Correction(NamedTuple):
    """A corrected stretch, with the outline that the audio around it had then."""

    id: int
    start: int
    end: int
    levels: bytes = b""
    handed_on: bool = False
    name: str | None = None
    kind: str = Kind.TURN
    turn_start: int | None = None
    turn_end: int | None = None
    voice: int | None = None
    made: float | None = None

    @property
    def turn(self) -> tuple[int, int]:
        """The span of the whole turn that it was made on, or else its own."""
        if self.turn_start is None or self.turn_end is None:
            return self.start, self.end
        return self.turn_start, self.turn_end


_SELECTED = ", ".join(Correction._fields).replace("levels", "coalesce(levels, x'')")
_SAID = "start, end, name, kind, turn_start, turn_end, voice, made"
_INSERT = f"INSERT INTO corrections (content_id, levels, {_SAID})"


def store(db: sqlite3.Connection, recording_id: int, correction: Correction) -> int:
    """Adds a correction of the audio that a recording holds, and gives its id. No turn changes."""
    said = [getattr(correction, column) for column in _SAID.split(", ")]
    query = f"{_INSERT} SELECT content_id, ?{', ?' * len(said)} FROM recordings WHERE id = ?"
    return insert(db, query, (correction.levels or None, *said, recording_id))


def add(
    db: sqlite3.Connection,
    recording_id: int,
    voice_id: int,
    start: int,
    end: int,
    name: str | None,
    levels: bytes | None,
    made: float | None = None,
) -> int:
    """Gives a name, or none, to a whole turn that has no correction yet. Gives the id."""
    voice = number_of(db, voice_id)
    correction = Correction(0, start, end, levels or b"", name=name, voice=voice, made=made)
    added = store(db, recording_id, correction)
    query = "UPDATE turns SET correction_id = ? WHERE voice_id = ? AND start = ?"
    db.execute(query, (added, voice_id, start))
    return added


def delete(db: sqlite3.Connection, correction_ids: Iterable[int]) -> None:
    db.executemany("DELETE FROM corrections WHERE id = ?", [(each,) for each in correction_ids])


def of_content(db: sqlite3.Connection, content_id: int) -> list[Correction]:
    """A content's corrections, oldest first."""
    query = f"SELECT {_SELECTED} FROM corrections WHERE content_id = ? ORDER BY id"
    return list(map(Correction._make, db.execute(query, (content_id,))))


def corrected_contents(db: sqlite3.Connection) -> list[int]:
    """The contents that have corrections."""
    return [content for (content,) in db.execute("SELECT DISTINCT content_id FROM corrections")]


def applied(db: sqlite3.Connection, content_id: int) -> set[int]:
    """The ids of a content's corrections that name a turn, or take one out."""
    query = f"SELECT id FROM corrections c WHERE content_id = ? AND {_IS_APPLIED.format('c')}"
    return {correction_id for (correction_id,) in db.execute(query, (content_id,))}


def hand_on(db: sqlite3.Connection, correction_id: int, content_id: int, levels: bytes) -> None:
    """Copies a correction and its lessons to other audio, unless that has one of the stretch."""
    values = {"id": correction_id, "content": content_id, "levels": levels}
    db.execute(
        f"{_INSERT} SELECT :content, :levels, {_SAID} FROM corrections own"
        " WHERE id = :id AND NOT EXISTS (SELECT 1 FROM corrections"
        " WHERE content_id = :content AND start = own.start AND end = own.end)",
        values,
    )
    db.execute(
        "INSERT OR IGNORE INTO lessons SELECT clip_id, :content, l.start, l.end"
        " FROM corrections c JOIN lessons l USING (content_id)"
        " WHERE c.id = :id AND l.start < c.end AND l.end > c.start",
        values,
    )
    db.execute("UPDATE corrections SET handed_on = 1 WHERE id = ?", (correction_id,))


def count_aside(db: sqlite3.Connection, content_ids: Iterable[int]) -> int:
    """How many of these contents' corrections find no turn, even through a copy.

    Those that lie under a later one do not count.
    """
    query = (
        "SELECT count(*) FROM corrections c WHERE content_id IN (SELECT value FROM json_each(?))"
        f" AND NOT handed_on AND NOT {_IS_APPLIED.format('c')} AND NOT EXISTS"
        " (SELECT 1 FROM corrections later WHERE content_id = c.content_id AND id > c.id"
        f" AND start < c.end AND end > c.start AND {_IS_APPLIED.format('later')})"
    )
    return int(db.execute(query, (json.dumps(list(content_ids)),)).fetchone()[0])


def names(db: sqlite3.Connection) -> list[str]:
    """Everyone whom a person has named, enrolled or not."""
    selects = (f"SELECT DISTINCT name FROM {table} WHERE name NOTNULL" for table in _NAMING_TABLES)
    return [name for (name,) in db.execute(" UNION ".join(selects))]


def spelling(db: sqlite3.Connection, name: str) -> str | None:
    """The way in which corrections spell a name, if any has it."""
    key = name_key(name)
    return next((spelled for spelled in names(db) if name_key(spelled) == key), None)


def count_naming(db: sqlite3.Connection, name: str) -> int:
    return int(db.execute("SELECT count(*) FROM corrections WHERE name = ?", (name,)).fetchone()[0])


def corrected_voices(db: sqlite3.Connection, name: str | None = None) -> set[int]:
    """The voices with a turn that a person has given this name; without one, with no turn left."""
    if name is None:
        return {voice for voice, left in unnamed_samples(db).items() if not left}
    query = "SELECT voice_id FROM corrections c CROSS JOIN turns ON correction_id = c.id"
    return {voice_id for (voice_id,) in db.execute(f"{query} WHERE name = ?", (name,))}


def unnamed_samples(db: sqlite3.Connection) -> dict[int, int]:
    """For each voice with a turn that a person has named, how much of its speech they have not."""
    query = (
        "SELECT v.id, v.samples - sum(t.end - t.start) FROM corrections c"
        " CROSS JOIN turns t ON correction_id = c.id CROSS JOIN voices v ON v.id = voice_id"
        " WHERE name NOTNULL GROUP BY v.id"
    )
    return dict(db.execute(query))


def rename(db: sqlite3.Connection, name: str, new_name: str | None) -> None:
    """Replaces a name, however it is spelled. With None, those corrections say "unknown"."""
    spelled = spelling(db, name)
    for table in _NAMING_TABLES:
        db.execute(f"UPDATE {table} SET name = ? WHERE name = ?", (new_name, spelled))
