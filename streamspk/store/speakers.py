"""The enrolled speakers' rows."""

import sqlite3
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

from streamspk.errors import StreamspkError
from streamspk.names import name_key
from streamspk.store.database import insert
from streamspk.store.index import corrections

_MAX_OFFERED = 5


@dataclass(frozen=True, slots=True)
class Speaker:
    """An enrolled speaker, with the number and the total length of their clips.

    `live_samples` is the speech that they have only as voiceprints of live voices.
    """

    id: int
    name: str
    clips: int
    samples: int
    live_samples: int = 0


_SPEAKERS = (
    "SELECT s.id, name, count(c.id), coalesce(sum(c.samples), 0),"
    " (SELECT coalesce(sum(samples), 0) FROM speaker_voiceprints WHERE speaker_id = s.id)"
    " FROM speakers s LEFT JOIN clips c ON c.speaker_id = s.id"
)


def list_speakers(db: sqlite3.Connection) -> list[Speaker]:
    rows = db.execute(f"{_SPEAKERS} GROUP BY s.id")
    return sorted((Speaker(*row) for row in rows), key=lambda speaker: name_key(speaker.name))


def find_speaker(db: sqlite3.Connection, name: str) -> Speaker | None:
    """The speaker of this name, in any spelling that `name_key` takes as the same."""
    key = name_key(name)
    for speaker_id, stored in names_by_id(db).items():
        if name_key(stored) == key:
            row = db.execute(f"{_SPEAKERS} WHERE s.id = ? GROUP BY s.id", (speaker_id,)).fetchone()
            return Speaker(*row) if row else None
    return None


def get_speaker(db: sqlite3.Connection, name: str) -> Speaker:
    """The speaker of this name. If there is none, the error offers the nearest names."""
    if speaker := find_speaker(db, name):
        return speaker
    raise _nobody(name, names_by_id(db).values())


def _nobody(name: str, known: Iterable[str]) -> StreamspkError:
    """The error that offers the names which hold what was typed, or else the one most like it."""
    import difflib

    key = _plain(name)
    names = {each: _plain(each) for each in sorted(known, key=name_key)}
    words = set(key.split())
    near = [each for each, plain in names.items() if words and words <= set(plain.split())]
    near = near or [each for each, plain in names.items() if key and key in plain]
    if not near:
        spelled = {plain: each for each, plain in names.items()}
        by_word = {word: each for each, plain in names.items() for word in plain.split()}
        near = [spelled[found] for found in difflib.get_close_matches(key, spelled, 1)]
        near = near or [by_word[found] for found in difflib.get_close_matches(key, by_word, 1, 0.8)]
    offered = " or ".join(f"'{each}'" for each in near[:_MAX_OFFERED])
    hint = f"; did you mean {offered}?" if near else ""
    return StreamspkError(f"nobody is enrolled as '{name}'{hint}")


def _plain(name: str) -> str:
    """A name's key without its accents."""
    letters = unicodedata.normalize("NFKD", name_key(name))
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def find_person(db: sqlite3.Connection, name: str) -> Speaker | None:
    """An enrolled speaker or, with id 0, someone whom only corrections name."""
    if speaker := find_speaker(db, name):
        return speaker
    spelled = corrections.spelling(db, name)
    return None if spelled is None else Speaker(0, spelled, 0, 0)


def get_person(db: sqlite3.Connection, name: str) -> Speaker:
    """The same. If there is none, the error offers the nearest names."""
    if person := find_person(db, name):
        return person
    raise _nobody(name, {*names_by_id(db).values(), *corrections.names(db)})


@dataclass(frozen=True, slots=True)
class StoredProfile:
    """A speaker's profile as bytes, and the recogniser that derived it."""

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


def names_by_id(db: sqlite3.Connection) -> dict[int, str]:
    return dict(db.execute("SELECT id, name FROM speakers"))


def changed_since(db: sqlite3.Connection, revision: int) -> set[int]:
    """The speakers whose profiles a voice that was matched at this revision has not met."""
    query = "SELECT speaker_id FROM profile_changes WHERE revision >= ?"
    return {speaker_id for (speaker_id,) in db.execute(query, (revision,))}


def last_change(db: sqlite3.Connection) -> int:
    """The revision at which the newest of the enrolled speakers' profiles came, or -1."""
    query = "SELECT max(revision) FROM profile_changes JOIN speakers ON id = speaker_id"
    (revision,) = db.execute(query).fetchone()
    return -1 if revision is None else int(revision)


def insert_speaker(db: sqlite3.Connection, name: str) -> int:
    """Adds a speaker who has no profile yet, and gives the id. Corrections take this spelling."""
    corrections.rename(db, name, name)
    return insert(db, "INSERT INTO speakers VALUES (NULL, ?, '', x'')", (name,))


def rename_person(db: sqlite3.Connection, person: Speaker, name: str) -> None:
    """Renames someone. Corrections that have the new name already are theirs from now on."""
    corrections.rename(db, name, name)
    corrections.rename(db, person.name, name)
    db.execute("UPDATE speakers SET name = ? WHERE id = ?", (name, person.id))


def delete_speaker(db: sqlite3.Connection, speaker_id: int) -> None:
    """Deletes a speaker with their clips."""
    db.execute("DELETE FROM speakers WHERE id = ?", (speaker_id,))
