"""The journal of published events, and the checkpoints of the runs that they belong to."""

import math
import sqlite3
from collections.abc import Sequence
from itertools import takewhile

import msgspec

from streamspk import events

_PRUNE_ROWS = 2_000  # a few milliseconds, so that live streams do not notice


class Mentions(msgspec.Struct, frozen=True, array_like=True):
    """The ids behind an event's names, and the voice whose label replaces a removed name."""

    voice: int
    speaker_id: int | None
    candidate_ids: tuple[int, ...]


def latest_seq(db: sqlite3.Connection) -> int:
    row = db.execute("SELECT seq FROM sqlite_sequence WHERE name = 'events'").fetchone()
    return int(row[0]) if row else 0


def oldest_seq(db: sqlite3.Connection) -> int:
    """The first `seq` that has not been pruned."""
    (seq,) = db.execute("SELECT min(seq) FROM events").fetchone()
    return int(seq or latest_seq(db) + 1)


def append(db: sqlite3.Connection, event: events.Event, mentions: Mentions | None = None) -> bytes:
    """Stores an event in the caller's transaction. Gives the JSON to publish after the commit."""
    body = events.encode(event)
    ids = mentions and msgspec.json.encode(mentions).decode()
    db.execute(
        "INSERT INTO events VALUES (?, ?, ?, ?)",
        (event.seq, event.time.timestamp(), body.decode(), ids),
    )
    return body


def read(db: sqlite3.Connection, from_seq: int, limit: int) -> Sequence[tuple[int, bytes]]:
    """The `seq` and JSON of the next events."""
    query = "SELECT seq, CAST(body AS BLOB) FROM events WHERE seq >= ? ORDER BY seq LIMIT ?"
    return db.execute(query, (from_seq, limit)).fetchall()


def prune(db: sqlite3.Connection, before: float, now: float = math.inf) -> int:
    """Deletes a batch of the events stored before a Unix time, and the runs ended before it.

    An event dated after `now` was stored under a wrong clock, and goes with the next one that was
    not. Gives the number of events deleted.
    """
    # Only ever a prefix, even if the clock has jumped: replay must have no holes.
    expired = list(takewhile(lambda row: row[1] < before, _oldest(db, now, _PRUNE_ROWS)))
    if not expired:
        return 0
    db.execute("DELETE FROM runs WHERE ended IS NOT NULL AND updated < ?", (before,))
    return db.execute("DELETE FROM events WHERE seq <= ?", (expired[-1][0],)).rowcount


def has_expired(db: sqlite3.Connection, before: float, now: float) -> bool:
    """Whether `prune` would delete any event."""
    return any(stored < before for _, stored in _oldest(db, now, 1))


def _oldest(db: sqlite3.Connection, now: float, limit: int) -> list[tuple[int, float]]:
    query = "SELECT seq, stored FROM events WHERE stored <= ? ORDER BY seq LIMIT ?"
    return db.execute(query, (now, limit)).fetchall()


def last_stored_before(db: sqlite3.Connection, before: float) -> float | None:
    """When the last event that is dated before a Unix time was stored."""
    query = "SELECT stored FROM events WHERE stored < ? ORDER BY seq DESC LIMIT 1"
    row = db.execute(query, (before,)).fetchone()
    return float(row[0]) if row else None


def mentioning(db: sqlite3.Connection, speaker_id: int) -> dict[int, Mentions]:
    """The events that name a speaker, even as a candidate, by `seq`."""
    query = "SELECT seq, mentions FROM events WHERE instr(mentions, ?)"  # only a quick sieve
    found = {}
    for seq, text in db.execute(query, (str(speaker_id),)):
        mentions = msgspec.json.decode(text, type=Mentions)
        if speaker_id in (mentions.speaker_id, *mentions.candidate_ids):
            found[seq] = mentions
    return found


def rewrite(db: sqlite3.Connection, seq: int, body: bytes, mentions: Mentions) -> None:
    """Replaces a stored event's JSON."""
    row = (body.decode(), msgspec.json.encode(mentions).decode(), seq)
    db.execute("UPDATE events SET body = ?, mentions = ? WHERE seq = ?", row)


def save_run(
    db: sqlite3.Connection, run: str, now: float, ended: str | None, checkpoint: bytes
) -> None:
    db.execute(
        "INSERT OR REPLACE INTO runs VALUES (?, ?, ?, ?)", (run, now, ended, checkpoint.decode())
    )


def open_runs(db: sqlite3.Connection) -> list[str]:
    """The checkpoints of the runs that had not ended when the daemon last stopped."""
    rows = db.execute("SELECT checkpoint FROM runs WHERE ended IS NULL")
    return [checkpoint for (checkpoint,) in rows]


def ended_run(db: sqlite3.Connection, run: str) -> str | None:
    """The last checkpoint of a run, if it has ended."""
    row = db.execute(
        "SELECT checkpoint FROM runs WHERE run = ? AND ended IS NOT NULL", (run,)
    ).fetchone()
    return str(row[0]) if row else None
