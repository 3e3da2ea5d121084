"""Finds recordings by a piece of their names, without reading the rest of the table."""

import sqlite3
from collections.abc import Collection

from streamspk.store.index import recordings
from streamspk.store.index.rows import Recording


def containing(db: sqlite3.Connection, pieces: Collection[str]) -> list[Recording]:
    """The recordings whose names hold any of these texts, in order of name."""
    where = " OR ".join("instr(name, ?)" for _ in pieces)
    rows = db.execute(f"SELECT id FROM recordings WHERE {where}", list(pieces))
    return recordings.by_ids(db, [recording_id for (recording_id,) in rows])
