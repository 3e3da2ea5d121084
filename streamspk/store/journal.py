"""The journal of published events, and the checkpoints of the runs that they belong to."""

import sqlite3
from collections.abc import Sequence

import msgspec

from streamspk import events

_PRUNE_ROWS = 2_000  # a few milliseconds, so that live streams do not notice


class Mentions(msgspec.Struct, frozen=True, array_like=True):
    """The ids behind an event's `speaker` and `candidates`, and the voice whose label replaces a removed name."""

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
    """Stores an event inside the caller's transaction, and returns the JSON to publish once that is committed."""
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


def prune(db: sqlite3.Connection, before: float) -> None:
    """Deletes a batch of the events stored before a Unix time, and the ended runs. The index is not touched."""
    # Only ever a prefix, even if the clock has jumped: replay must have no holes.
    head = db.execute(
        "SELECT seq, stored FROM events ORDER BY seq LIMIT ?", (_PRUNE_ROWS,)
    ).fetchall()
    if head:
        first_kept = next((seq for seq, stored in head if stored >= before), head[-1][0] + 1)
        db.execute("DELETE FROM events WHERE seq < ?", (first_kept,))
        db.execute("DELETE FROM runs WHERE ended IS NOT NULL AND updated < ?", (before,))


def has_expired(db: sqlite3.Connection, before: float) -> bool:
    row = db.execute("SELECT stored FROM events ORDER BY seq LIMIT 1").fetchone()
    return row is not None and row[0] < before


def scrub(db: sqlite3.Connection, speaker_id: int) -> int:
    """Takes a speaker out of every event, under any name they have had. Returns how many events named them."""
    # The text match is only a quick sieve.
    rows = db.execute(
        "SELECT seq, mentions FROM events WHERE instr(mentions, ?)", (str(speaker_id),)
    )
    decoded = ((seq, msgspec.json.decode(text, type=Mentions)) for seq, text in rows)
    found = [
        (seq, ids) for seq, ids in decoded if speaker_id in (ids.speaker_id, *ids.candidate_ids)
    ]
    for seq, ids in found:
        ((_, body),) = read(db, seq, 1)
        event, ids = _without(events.decode(body), ids, speaker_id)
        texts = events.encode(event).decode(), msgspec.json.encode(ids).decode()
        db.execute("UPDATE events SET body = ?, mentions = ? WHERE seq = ?", (*texts, seq))
    return len(found)


def _without(event: events.Event, ids: Mentions, speaker_id: int) -> tuple[events.Event, Mentions]:
    from streamspk.names import label

    assert isinstance(event, events.Identity | events.Turn)
    others = {
        i: c for i, c in zip(ids.candidate_ids, event.candidates, strict=True) if i != speaker_id
    }
    speaker, kept_id = (
        (None, None) if ids.speaker_id == speaker_id else (event.speaker, ids.speaker_id)
    )
    scrubbed = msgspec.structs.replace(
        event, speaker=speaker, label=label(speaker, ids.voice), candidates=tuple(others.values())
    )
    return scrubbed, Mentions(ids.voice, kept_id, tuple(others))


def save_run(
    db: sqlite3.Connection, run: str, now: float, ended: str | None, checkpoint: bytes
) -> None:
    db.execute(
        "INSERT OR REPLACE INTO runs VALUES (?, ?, ?, ?)", (run, now, ended, checkpoint.decode())
    )


def open_runs(db: sqlite3.Connection) -> list[str]:
    """The checkpoints of the runs that had not ended when the daemon last stopped."""
    return [
        checkpoint
        for (checkpoint,) in db.execute("SELECT checkpoint FROM runs WHERE ended IS NULL")
    ]


def ended_run(db: sqlite3.Connection, run: str) -> str | None:
    """The last checkpoint of a run, if it has ended."""
    row = db.execute(
        "SELECT checkpoint FROM runs WHERE run = ? AND ended IS NOT NULL", (run,)
    ).fetchone()
    return str(row[0]) if row else None
