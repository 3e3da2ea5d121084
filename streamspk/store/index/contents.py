"""The table `contents`: the pieces of audio that recordings hold, and that corrections are of."""

import sqlite3
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from streamspk.store.database import insert

SHAPE_SIZE = 8
_SHAPE = [f"shape_{number}" for number in range(SHAPE_SIZE)]
NEAREST = 20
_IS_HELD = "EXISTS (SELECT 1 FROM recordings WHERE content_id = contents.id)"


class Content(NamedTuple):
    """What a piece of audio is recognised by. schema/contents.sql explains the fields."""

    samples: int
    digest: bytes | None
    detail: bytes | None
    levels: bytes


def _select(db: sqlite3.Connection, where: str, *values: object) -> Iterator[tuple[int, Content]]:
    query = f"SELECT id, {', '.join(Content._fields)} FROM contents WHERE {where}"
    return ((row[0], Content._make(row[1:])) for row in db.execute(query, values))


def add(db: sqlite3.Connection, content: Content) -> int:
    query = f"INSERT INTO contents ({', '.join(Content._fields)}) VALUES (?, ?, ?, ?)"
    return insert(db, query, content)


def set_shape(db: sqlite3.Connection, content_id: int, shape: Sequence[int]) -> None:
    """Marks it as compared, and lets `nearest` find it."""
    columns = ", ".join(f"{column} = ?" for column in _SHAPE)
    db.execute(f"UPDATE contents SET {columns} WHERE id = ?", (*shape, content_id))


def levels(db: sqlite3.Connection, content_id: int) -> bytes | None:
    """The loudness, one byte a second. A live run has none."""
    (found,) = db.execute("SELECT levels FROM contents WHERE id = ?", (content_id,)).fetchone()
    return None if found is None else bytes(found)


def nearest(db: sqlite3.Connection, samples: int, slack: int, shape: Sequence[int]) -> list[int]:
    """The contents of about this length that are nearest in shape. It goes through them all."""
    distance = " + ".join(f"abs({column} - ?)" for column in _SHAPE)
    rows = db.execute(
        "SELECT id FROM contents WHERE samples BETWEEN ? AND ? AND shape_0 IS NOT NULL"
        f" ORDER BY {distance} LIMIT {NEAREST}",
        (samples - slack, samples + slack, *shape),
    )
    return [content_id for (content_id,) in rows]


def candidates(
    db: sqlite3.Connection, content: Content, near: Sequence[int]
) -> Iterator[tuple[int, Content]]:
    """The compared contents with the same digest, and then those with these ids."""
    yield from list(_select(db, "digest = ? AND shape_0 NOTNULL", content.digest))
    for content_id in near:
        yield from list(_select(db, "id = ?", content_id))


def shapes(db: sqlite3.Connection, after: int, before: int | None = None) -> list[tuple[int, ...]]:
    """The id, length and shape of each compared content between two ids."""
    query = f"SELECT id, samples, {', '.join(_SHAPE)} FROM contents WHERE id > ? AND id < ?"
    return db.execute(f"{query} AND +shape_0 NOTNULL", (after, before or 1 << 62)).fetchall()


def uncompared(db: sqlite3.Connection, limit: int) -> list[tuple[int, Content]]:
    """Contents that a migration made, which may be recoded copies of each other."""
    return list(_select(db, "shape_0 IS NULL AND levels IS NOT NULL ORDER BY id LIMIT ?", limit))


def merge(db: sqlite3.Connection, content_id: int, into: int) -> None:
    """Gives one content's corrections and recordings to another, and deletes it."""
    for table in ("corrections", "recordings"):
        db.execute(f"UPDATE {table} SET content_id = ? WHERE content_id = ?", (into, content_id))
    delete(db, [content_id])


def left_at(db: sqlite3.Connection, path: bytes) -> list[int]:
    """The contents that no recording holds, and that were last in this file."""
    query = f"SELECT id FROM contents WHERE left_path = ? AND NOT {_IS_HELD} ORDER BY id"
    return [content_id for (content_id,) in db.execute(query, (path,))]


def delete(db: sqlite3.Connection, content_ids: Sequence[int]) -> None:
    """Deletes contents that no recording holds, with their corrections."""
    db.executemany("DELETE FROM contents WHERE id = ?", [(number,) for number in content_ids])
