"""What the review pages read: turns with their candidates, recurring voices, enrolled audio."""

import json
import sqlite3
from collections.abc import Collection, Iterator
from typing import NamedTuple

ALL_OF_IT = (0, 2**62)
_NAME = "iif(t.correction_id ISNULL, s.name, c.name)"
_TURNS = (
    "SELECT t.start, t.end, v.number, v.id, t.membership, t.correction_id NOTNULL,"
    f" {_NAME}, v.posterior"
    " FROM voices v CROSS JOIN turns t ON t.voice_id = v.id"
    " LEFT JOIN speakers s ON s.id = v.speaker_id LEFT JOIN corrections c ON c.id = t.correction_id"
    " WHERE v.recording_id = :id AND {} ORDER BY t.start, v.number"
)
_IN_GROUPS = (
    "FROM recurring CROSS JOIN voices v ON v.id = voice_id WHERE posterior < :least_confidence"
)


class GroupPart(NamedTuple):
    """Those of a recurring voice's members that have one best candidate."""

    group_id: int
    candidate: str | None
    samples: int
    expected_samples: float  # weighted by the posteriors of that candidate
    recording_ids: str  # joined by commas


def turns_begun(
    db: sqlite3.Connection,
    recording_id: int,
    span: tuple[int, int],
    voice_ids: Collection[int] | None,
    name: str | None,
) -> sqlite3.Cursor:
    """The turns that begin in a span, in order: all, some voices', or those that may have a name.

    A row has start, end, voice, voice id, membership, whether it is corrected, the corrected name
    or else the best candidate's, and that candidate's posterior.
    """
    where = "t.start >= :start AND t.start < :end"
    values: dict[str, object] = {"id": recording_id, "start": span[0], "end": span[1]}
    if name is not None:
        where += f" AND {_NAME} = :name"
        values["name"] = name
    if voice_ids is not None:
        where += " AND v.id IN (SELECT value FROM json_each(:voices))"
        values["voices"] = json.dumps(list(voice_ids))
    return db.execute(_TURNS.format(where), values)


def turns_between(
    db: sqlite3.Connection, recording_id: int, low: float, high: float
) -> sqlite3.Cursor:
    """The same rows, for the uncorrected turns whose candidate has a confidence in a range."""
    where = (
        "v.posterior >= :low AND t.correction_id ISNULL"
        " AND t.membership * v.posterior >= :low AND t.membership * v.posterior < :high"
    )
    return db.execute(_TURNS.format(where), {"id": recording_id, "low": low, "high": high})


def groups_of(db: sqlite3.Connection, recording_id: int, least_confidence: float) -> dict[int, int]:
    """The recurring voice of each of a recording's unnamed voices that is in one, by voice id."""
    query = (
        "SELECT id, group_id FROM voices CROSS JOIN recurring ON voice_id = id"
        " WHERE recording_id = ? AND posterior < ?"
    )
    return dict(db.execute(query, (recording_id, least_confidence)))


def group_parts(
    db: sqlite3.Connection, least_confidence: float, group_id: int | None = None
) -> list[GroupPart]:
    """All recurring voices or one, without the members that have been named since the grouping."""
    rows = db.execute(
        "SELECT group_id, (SELECT name FROM speakers WHERE id = speaker_id), sum(samples),"
        f" total(samples * posterior), group_concat(recording_id) {_IN_GROUPS}"
        f" {'' if group_id is None else 'AND group_id = :id'} GROUP BY group_id, speaker_id",
        {"least_confidence": least_confidence, "id": group_id},
    )
    return list(map(GroupPart._make, rows))


def group_of(db: sqlite3.Connection, voice_id: int) -> int | None:
    row = db.execute("SELECT group_id FROM recurring WHERE voice_id = ?", (voice_id,)).fetchone()
    return int(row[0]) if row else None


def run_recording(db: sqlite3.Connection, stream: str, run: str) -> int | None:
    """The id of a live run's recording, once it has one."""
    row = db.execute("SELECT id FROM recordings WHERE name = ?", (f"{stream}/{run}",)).fetchone()
    return int(row[0]) if row else None


def is_open_run(db: sqlite3.Connection, stream: str, run: str) -> bool:
    query = "SELECT checkpoint FROM runs WHERE run = ? AND ended ISNULL"
    return any(json.loads(text)["stream"] == stream for (text,) in db.execute(query, (run,)))


def with_clips(db: sqlite3.Connection) -> set[str]:
    """The speakers who can be listened to."""
    query = "SELECT name FROM speakers s WHERE EXISTS (SELECT 1 FROM clips WHERE speaker_id = s.id)"
    return {name for (name,) in db.execute(query)}


def flacs(db: sqlite3.Connection, speaker_id: int) -> Iterator[bytes]:
    """A speaker's clips, the longest first, each read only when it is asked for."""
    query = "SELECT flac FROM clips WHERE speaker_id = ? ORDER BY samples DESC"
    return (flac for (flac,) in db.execute(query, (speaker_id,)))
