"""The table `recordings`: files, their channels, and live runs."""

import json
import os
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from streamspk.store.database import insert
from streamspk.store.index.rows import File, Recording, as_text

_HAS_TURNS = "status IN ('done', 'partial', 'live')"


class Coverage(NamedTuple):
    """How many recordings have turns, and how many of those fall short in some way."""

    recordings: int
    outdated: int
    without_air_time: int


def _select(db: sqlite3.Connection, where: str, *values: object) -> list[Recording]:
    columns = ", ".join(Recording._fields)
    query = f"SELECT {columns} FROM recordings WHERE {where} ORDER BY name, channel"
    return list(map(Recording._make, db.execute(query, values)))


def with_turns(db: sqlite3.Connection) -> list[Recording]:
    """The recordings that were diarized. Like every list here, it is in order of name."""
    return _select(db, _HAS_TURNS)


def listed(db: sqlite3.Connection) -> list[Recording]:
    """All but the files that were passed over as not audio."""
    return _select(db, "status != 'passed over'")


def files(db: sqlite3.Connection) -> list[Recording]:
    return _select(db, "path NOTNULL")


def by_ids(db: sqlite3.Connection, ids: Iterable[int]) -> list[Recording]:
    return _select(db, "id IN (SELECT value FROM json_each(?))", json.dumps(list(ids)))


def holding(db: sqlite3.Connection, content_ids: Iterable[int]) -> list[Recording]:
    """The recordings that hold any of these contents."""
    where = "content_id IN (SELECT value FROM json_each(?))"
    return _select(db, where, json.dumps(list(content_ids)))


def by_path(db: sqlite3.Connection, path: str | bytes) -> list[Recording]:
    """A file's rows: one for each programme, or for each channel."""
    return _select(db, "path = ?", os.fsencode(path))


def by_size(db: sqlite3.Connection, size: int) -> list[Recording]:
    """One row for each file of this size that has a digest."""
    return _select(db, "size = ? AND digest NOTNULL GROUP BY path", size)


def coverage(db: sqlite3.Connection) -> Coverage:
    counts = "count(*), total(outdated), total(aired ISNULL)"
    row = db.execute(f"SELECT {counts} FROM recordings WHERE {_HAS_TURNS}").fetchone()
    return Coverage._make(map(int, row))


def count_outdated_files(db: sqlite3.Connection) -> int:
    query = "SELECT count(*) FROM recordings WHERE outdated AND path NOTNULL"
    return int(db.execute(query).fetchone()[0])


def mark_outdated_files(db: sqlite3.Connection, recogniser_id: str) -> None:
    """Flags the files that another recogniser made, and no others."""
    db.execute(
        "UPDATE recordings SET outdated = NOT outdated"
        " WHERE path NOTNULL AND outdated = (recogniser = ?)",
        (recogniser_id,),
    )


def mark_outdated_runs(db: sqlite3.Connection, outdated: Mapping[int, bool]) -> None:
    """Sets the flag of the live runs among these recordings."""
    query = "UPDATE recordings SET outdated = ? WHERE id = ? AND path ISNULL"
    db.executemany(query, [(flag, recording_id) for recording_id, flag in outdated.items()])


def live_recording(db: sqlite3.Connection, stream: str, run: str) -> int:
    """The id of a live run's recording, which is added if it is new."""
    name = f"{stream}/{run}"
    if row := db.execute("SELECT id FROM recordings WHERE name = ?", (name,)).fetchone():
        return int(row[0])
    query = "INSERT INTO recordings (name, relative, status) VALUES (?, ?, 'live')"
    return insert(db, query, (name, name))


def update_live(
    db: sqlite3.Connection, recording_id: int, samples: int, aired: float | None = None
) -> None:
    """Sets a live recording's length so far and, if given, the Unix time of its first sample."""
    db.execute(
        "UPDATE recordings SET samples = max(samples, ?), aired = coalesce(?, aired) WHERE id = ?",
        (samples, aired, recording_id),
    )


def add_channel(db: sqlite3.Connection, path: str, channel: int) -> int:
    """Adds a blank row for a file's channel, for `place` and `set_status` to fill in."""
    query = (
        "INSERT INTO recordings (name, relative, status, path, channel)"
        " VALUES ('', '', 'failed', ?, ?)"
    )
    return insert(db, query, (os.fsencode(path), channel))


def place(db: sqlite3.Connection, was: bytes, file: File, aired: float | None) -> None:
    """Notes where the file that was indexed as `was` is now, and if given when it was on air."""
    names = (os.fsencode(file.path), as_text(file.path), as_text(file.relative))
    db.execute(
        "UPDATE recordings SET path = ?, name = ?, relative = ?, size = ?, mtime_ns = ?,"
        " aired = coalesce(?, aired) WHERE path = ?",
        (*names, file.size, file.mtime_ns, aired, was),
    )


def set_status(
    db: sqlite3.Connection,
    path: str,
    *,
    status: str,
    note: str | None,
    channels: int | None,
    channel_mode: str,
    digest: bytes | None,
    recogniser_id: str,
) -> None:
    """Notes how indexing a file ended. Its channels have no length until `set_audio`."""
    outcome = (status, note and as_text(note), channels, digest)
    db.execute(
        "UPDATE recordings SET status = ?, note = ?, channels = ?, digest = ?, recogniser = ?,"
        " channel_mode = ?, outdated = 0, read_again = 0, samples = 0, mixing = NULL,"
        " erased_at = NULL WHERE path = ?",
        (*outcome, recogniser_id, channel_mode, os.fsencode(path)),
    )


def set_audio(db: sqlite3.Connection, recording_id: int, samples: int, content_id: int) -> None:
    """Stores a recording's length, and which audio it holds."""
    query = "UPDATE recordings SET samples = ?, content_id = ? WHERE id = ?"
    db.execute(query, (samples, content_id, recording_id))


def set_mixing(
    db: sqlite3.Connection, recording_id: int, mixed_from: Sequence[int], mixing: str | None
) -> None:
    """Stores which of its file's channels a recording was made from, and how."""
    query = "UPDATE recordings SET mixed_from = ?, mixing = ? WHERE id = ?"
    db.execute(query, (json.dumps(mixed_from), mixing, recording_id))


def mark_erased(db: sqlite3.Connection, recording_ids: Iterable[int], revision: int) -> None:
    """Notes that these files have erased voices, whom later enrollments cannot be matched with."""
    query = "UPDATE recordings SET erased_at = ? WHERE id = ? AND path NOTNULL"
    db.executemany(query, [(revision, recording_id) for recording_id in recording_ids])


def mark_to_read_again(db: sqlite3.Connection, recording_ids: Iterable[int]) -> None:
    query = "UPDATE recordings SET read_again = 1 WHERE id = ? AND path NOTNULL"
    db.executemany(query, [(recording_id,) for recording_id in recording_ids])


def forget(db: sqlite3.Connection, recording_ids: Iterable[int]) -> None:
    """Deletes recordings with their voices and turns. Corrections stay with their content."""
    rows = [(recording_id,) for recording_id in recording_ids]
    db.executemany("DELETE FROM recordings WHERE id = ?", rows)
