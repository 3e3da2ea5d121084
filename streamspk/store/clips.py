"""The tables `clips` and `clip_sources`: enrollment audio, and digests of it as it was given."""

import sqlite3
from collections.abc import Iterable
from typing import NamedTuple

from streamspk.store.database import insert


class StoredClip(NamedTuple):
    """A clip's length, and its FLAC file."""

    samples: int
    flac: bytes


def clip_ids(db: sqlite3.Connection, speaker_id: int) -> list[int]:
    """A speaker's clips' ids. None is ever used again, so equal lists mean the same audio."""
    rows = db.execute("SELECT id FROM clips WHERE speaker_id = ?", (speaker_id,))
    return sorted(clip_id for (clip_id,) in rows)


def read_flacs(db: sqlite3.Connection, speaker_id: int) -> dict[int, bytes]:
    """A speaker's clips by id, oldest first."""
    rows = db.execute("SELECT id, flac FROM clips WHERE speaker_id = ?", (speaker_id,))
    return dict(sorted(rows))


def source_digests(db: sqlite3.Connection, speaker_id: int) -> set[bytes]:
    rows = db.execute("SELECT digest FROM clip_sources WHERE speaker_id = ?", (speaker_id,))
    return {digest for (digest,) in rows}


def add_clips(
    db: sqlite3.Connection, speaker_id: int, clips: Iterable[StoredClip], digests: Iterable[bytes]
) -> list[int]:
    """Gives the new clips' ids."""
    db.executemany(
        "INSERT OR IGNORE INTO clip_sources VALUES (?, ?)",
        [(speaker_id, digest) for digest in digests],
    )
    query = "INSERT INTO clips (speaker_id, samples, flac) VALUES (?, ?, ?)"
    return [insert(db, query, (speaker_id, *clip)) for clip in clips]


def delete_clips(db: sqlite3.Connection, speaker_id: int) -> None:
    db.execute("DELETE FROM clips WHERE speaker_id = ?", (speaker_id,))
    db.execute("DELETE FROM clip_sources WHERE speaker_id = ?", (speaker_id,))
