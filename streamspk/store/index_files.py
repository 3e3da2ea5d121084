"""The index's rows for files: what was heard in one, why nothing was, and where it is now."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from streamspk.scoring.voiceprint import Voiceprint
from streamspk.store.index import StoredTurn, add_turns, put_voices
from streamspk.store.index_corrections import carry_over
from streamspk.store.index_reads import Recording, recordings

if TYPE_CHECKING:
    from streamspk.diarization.pipeline import Pipeline


@dataclass(frozen=True, slots=True)
class File:
    """A file as it was found. `relative` is its path below the folder that was given."""

    path: str
    relative: str
    size: int
    mtime_ns: int

    def is_as(self, row: Recording) -> bool:
        return (row.size, row.mtime_ns) == (self.size, self.mtime_ns)


@dataclass(frozen=True, slots=True)
class IndexedChannel:
    """One channel of a file, or with `channel` 0 its mix."""

    channel: int
    samples: int
    turns: list[StoredTurn]
    voiceprints: dict[int, Voiceprint]
    levels: bytes


@dataclass(frozen=True, slots=True)
class Outcome:
    """What became of a file. `status` and `note` are as in the table `recordings`."""

    file: File
    status: str
    note: str | None = None
    heard: Sequence[IndexedChannel] = ()
    channels: int | None = None
    aired: float | None = None
    digest: bytes | None = None


def as_text(path: str) -> str:
    """A path that any text format can hold: bytes that are not UTF-8 are spelled out."""
    return os.fsencode(path).decode(errors="backslashreplace")


def rows_of(db: sqlite3.Connection, path: str) -> list[Recording]:
    return list(recordings(db, "path = ?", [os.fsencode(path)]))


def place(db: sqlite3.Connection, was: bytes, file: File, aired: float | None) -> None:
    """Notes where the file that was indexed as `was` is now, and if given when it was on air."""
    db.execute(
        "UPDATE recordings SET path = ?, name = ?, relative = ?, size = ?, mtime_ns = ?, aired = coalesce(?, aired)"
        " WHERE path = ?",
        (
            os.fsencode(file.path),
            as_text(file.path),
            as_text(file.relative),
            file.size,
            file.mtime_ns,
            aired,
            was,
        ),
    )


def store(db: sqlite3.Connection, outcome: Outcome, pipeline: Pipeline, revision: int) -> int:
    """Replaces all that the index has of a file, but for its corrections. Gives the number of those left aside."""
    file = outcome.file
    path = os.fsencode(outcome.file.path)
    before = rows_of(db, file.path)
    if not outcome.heard and any(row.has_turns and file.is_as(row) for row in before):
        return 0  # the file is as it was, so this failure is no reason to drop what it gave before
    db.executemany("DELETE FROM voices WHERE recording_id = ?", [(row.id,) for row in before])
    ids = {row.channel: row.id for row in before}
    channels = [heard.channel for heard in outcome.heard] or list(ids) or [0]
    dropped = [ids.pop(channel) for channel in list(ids) if channel not in channels]
    for channel in channels:
        if channel not in ids:
            add = "INSERT INTO recordings (name, relative, status, path, channel) VALUES ('', '', 'failed', ?, ?)"
            ids[channel] = db.execute(add, (path, channel)).lastrowid or 0
        # When channels are mixed or taken apart, a correction goes to each: its outline tells where it belongs.
        db.executemany(
            "INSERT INTO corrections SELECT NULL, ?, start, end, name, levels FROM corrections"
            " WHERE recording_id = ? ORDER BY id",
            [(ids[channel], row_id) for row_id in dropped],
        )
    forget(db, dropped)
    place(db, path, file, outcome.aired)
    db.execute(
        "UPDATE recordings SET status = ?, note = ?, channels = ?, digest = ?, recogniser = ?, outdated = 0,"
        " samples = 0 WHERE path = ?",
        (
            outcome.status,
            outcome.note and as_text(outcome.note),
            outcome.channels,
            outcome.digest,
            pipeline.recogniser.id,
            path,
        ),
    )
    return sum(
        _store_heard(db, ids[heard.channel], heard, pipeline, revision) for heard in outcome.heard
    )


def _store_heard(
    db: sqlite3.Connection,
    recording_id: int,
    heard: IndexedChannel,
    pipeline: Pipeline,
    revision: int,
) -> int:
    turns, aside = carry_over(db, recording_id, heard.turns, heard.levels)
    db.execute("UPDATE recordings SET samples = ? WHERE id = ?", (heard.samples, recording_id))
    db.execute("INSERT OR REPLACE INTO outlines VALUES (?, ?)", (recording_id, heard.levels))
    put_voices(db, recording_id, heard.voiceprints, pipeline, revision)
    add_turns(db, recording_id, turns)
    return aside


def forget(db: sqlite3.Connection, recording_ids: Sequence[int]) -> None:
    db.executemany(
        "DELETE FROM recordings WHERE id = ?", [(recording_id,) for recording_id in recording_ids]
    )
