"""The table `voiceprints`: each voice's vector as bytes, and the recogniser that made it."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from streamspk.store.database import snapshot


class PlacedVoiceprint(NamedTuple):
    """A stored voiceprint, with its voice's place."""

    voice_id: int
    recording_id: int
    number: int
    vector: bytes


def put(db: sqlite3.Connection, recogniser_id: str, vectors: Mapping[int, bytes]) -> None:
    """Adds or replaces voiceprints, by voice id."""
    db.executemany(
        "INSERT OR REPLACE INTO voiceprints (voice_id, recogniser, vector) VALUES (?, ?, ?)",
        [(voice_id, recogniser_id, vector) for voice_id, vector in vectors.items()],
    )


def made_by(db: sqlite3.Connection, recogniser_id: str) -> list[int]:
    """The voices whose voiceprints a recogniser made."""
    query = "SELECT voice_id FROM voiceprints WHERE recogniser = ?"
    return [voice_id for (voice_id,) in db.execute(query, (recogniser_id,))]


def not_made_by(db: sqlite3.Connection, recogniser_id: str) -> list[int]:
    """The voices whose voiceprints a recogniser cannot compare with anything."""
    query = "SELECT voice_id FROM voiceprints WHERE recogniser != ?"
    return [voice_id for (voice_id,) in db.execute(query, (recogniser_id,))]


def batches(
    db: sqlite3.Connection, recogniser_id: str, voice_ids: Sequence[int] | None, size: int
) -> Iterator[dict[int, bytes]]:
    """A recogniser's voiceprints in order of voice id: all, or those of some voices."""
    among = "" if voice_ids is None else "AND voice_id IN (SELECT value FROM json_each(:ids))"
    cursor = db.execute(
        f"SELECT voice_id, vector FROM voiceprints WHERE recogniser = :made {among}"
        " ORDER BY voice_id",
        {"made": recogniser_id, "ids": json.dumps(voice_ids)},
    )
    while rows := cursor.fetchmany(size):
        yield dict(rows)


def placed(
    db: sqlite3.Connection, recogniser_id: str, voice_ids: Sequence[int]
) -> list[PlacedVoiceprint]:
    """Those of these voices' voiceprints that a recogniser made."""
    rows = db.execute(
        "SELECT id, recording_id, number, vector FROM voices JOIN voiceprints ON voice_id = id"
        " WHERE recogniser = ? AND id IN (SELECT value FROM json_each(?))",
        (recogniser_id, json.dumps(voice_ids)),
    )
    return list(map(PlacedVoiceprint._make, rows))


def beginnings(db: sqlite3.Connection, voice_ids: Iterable[int], size: int) -> dict[int, bytes]:
    """The first bytes of voiceprints. A query would read all of each from the disk."""
    found = {}
    exists = "SELECT 1 FROM voiceprints WHERE voice_id = ?"
    with snapshot(db):
        for voice_id in voice_ids:
            try:
                with db.blobopen("voiceprints", "vector", voice_id, readonly=True) as blob:
                    found[voice_id] = blob.read(size)
            except sqlite3.OperationalError:
                # No fault, if another command has just erased it.
                if db.execute(exists, (voice_id,)).fetchone():
                    raise
    return found


@contextmanager
def overwriting(db: sqlite3.Connection) -> Iterator[None]:
    """What is deleted in the block is overwritten with zeros, at the price of writing it."""
    (was,) = db.execute("PRAGMA secure_delete").fetchone()
    db.execute("PRAGMA secure_delete = ON")
    try:
        yield
    finally:
        db.execute(f"PRAGMA secure_delete = {was}")
