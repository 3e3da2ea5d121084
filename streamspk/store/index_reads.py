"""Reads recordings and their named turns from the index. Imports nothing heavy: `search` starts here."""

import json
import sqlite3
from collections.abc import Iterable
from typing import NamedTuple

from streamspk.errors import StreamspkError
from streamspk.names import label
from streamspk.units import RATE

HAS_TURNS = "status IN ('done', 'partial', 'live')"

# The one place where a stored turn gets its name, by the rule of `Roster.name`.
_NAMED_TURNS = f"""
SELECT t.start, t.end, v.number AS voice, v.id AS voice_id,
    CASE WHEN t.correction_id NOTNULL THEN c.name WHEN t.membership * v.posterior >= :least THEN s.name END AS speaker,
    CASE WHEN t.correction_id NOTNULL THEN 1.0 WHEN t.membership * v.posterior >= :least THEN t.membership * v.posterior
        ELSE 1 - t.membership * (1 - v.stranger) END AS confidence,
    t.membership, t.correction_id NOTNULL AS corrected, coalesce(t.aired, :aired + t.start / {RATE}.0) AS on_air
FROM voices v JOIN turns t ON t.voice_id = v.id
    LEFT JOIN speakers s ON s.id = v.speaker_id LEFT JOIN corrections c ON c.id = t.correction_id
"""


class Recording(NamedTuple):
    """A row of `recordings`, which schema/index.sql explains."""

    id: int
    name: str
    channel: int
    relative: str
    status: str
    note: str | None
    samples: int
    aired: float | None
    outdated: bool
    recogniser: str | None
    path: bytes | None
    channels: int | None
    size: int | None
    mtime_ns: int | None
    digest: bytes | None

    @property
    def has_turns(self) -> bool:
        return self.status in ("done", "partial", "live")

    @property
    def content(self) -> tuple[bytes | int, int]:
        """The same for copies of one file."""
        return self.digest or self.id, self.channel

    @property
    def title(self) -> str:
        return f"{self.name} (channel {self.channel})" if self.channel else self.name


class NamedTurn(NamedTuple):
    start: int
    end: int
    voice: int
    voice_id: int
    speaker: str | None
    confidence: float
    membership: float
    corrected: bool
    aired: float | None

    @property
    def label(self) -> str:
        return label(self.speaker, self.voice)


class Member(NamedTuple):
    """One recording's voice. `fit` says how typical of its group it is."""

    voice_id: int
    recording_id: int
    samples: int
    fit: float


class AirTimes(NamedTuple):
    """A range of Unix times. With either end set, a turn of no known air time is outside it."""

    since: float | None = None
    until: float | None = None


ANY_TIME = AirTimes()


def recordings(
    db: sqlite3.Connection, where: str = HAS_TURNS, values: Iterable[object] = ()
) -> Iterable[Recording]:
    """The rows that meet an SQL condition, in order of name."""
    query = f"SELECT {', '.join(Recording._fields)} FROM recordings WHERE {where} ORDER BY name, channel"
    return map(Recording._make, db.execute(query, tuple(values)).fetchall())


def _select(
    db: sqlite3.Connection,
    outer: str,
    recording: Recording,
    least_confidence: float,
    voice_ids: Iterable[int] | None,
    times: AirTimes,
) -> sqlite3.Cursor:
    where = (
        "v.recording_id = :id"
        if voice_ids is None
        else "v.id IN (SELECT value FROM json_each(:voices))"
    )
    if times.since is not None:
        where += f" AND on_air + (t.end - t.start) / {RATE}.0 > :since"
    if times.until is not None:
        where += " AND on_air < :until"
    values = {
        "id": recording.id,
        "aired": recording.aired,
        "least": least_confidence,
        **times._asdict(),
    }
    return db.execute(
        outer.format(f"{_NAMED_TURNS} WHERE {where}"),
        values | {"voices": json.dumps([*(voice_ids or ())])},
    )


def named_turns(
    db: sqlite3.Connection,
    recording: Recording,
    least_confidence: float,
    voice_ids: Iterable[int] | None = None,
    times: AirTimes = ANY_TIME,
) -> list[NamedTurn]:
    """A recording's turns in order, or those of some of its voices."""
    return list(
        map(
            NamedTurn._make,
            _select(db, "{} ORDER BY t.start", recording, least_confidence, voice_ids, times),
        )
    )


def airtimes(
    db: sqlite3.Connection,
    recording: Recording,
    least_confidence: float,
    voice_ids: Iterable[int] | None,
    times: AirTimes,
) -> list[tuple[str | None, int, int]]:
    """For each speaker in a recording, None included: the number of turns, and their samples."""
    outer = "SELECT speaker, count(*), sum(end - start) FROM ({}) GROUP BY speaker"
    return _select(db, outer, recording, least_confidence, voice_ids, times).fetchall()


def voices_by_recording(
    db: sqlite3.Connection, voice_ids: Iterable[int]
) -> list[tuple[Recording, list[int]]]:
    """Voices sorted into their recordings, in order of the recordings' names."""
    found: dict[int, list[int]] = {}
    among = "id IN (SELECT value FROM json_each(?))"
    for recording_id, voice_id in db.execute(
        f"SELECT recording_id, id FROM voices WHERE {among}", (json.dumps([*voice_ids]),)
    ):
        found.setdefault(recording_id, []).append(voice_id)
    return [
        (recording, found[recording.id])
        for recording in recordings(db, among, [json.dumps([*found])])
    ]


def corrected_voices(db: sqlite3.Connection, name: str | None = None) -> set[int]:
    """The voices with a turn that a person has given this name, or any name."""
    query = "SELECT voice_id FROM corrections c CROSS JOIN turns ON correction_id = c.id WHERE name = coalesce(?, name)"
    return {voice_id for (voice_id,) in db.execute(query, (name,))}


def group_members(db: sqlite3.Connection, group_id: int) -> list[Member]:
    """A recurring voice, as it was last grouped. An id from an earlier listing still finds its voice's group."""
    rows = db.execute(
        "SELECT id, recording_id, samples, fit FROM recurring JOIN voices ON id = voice_id"
        " WHERE group_id = coalesce((SELECT group_id FROM recurring WHERE voice_id = ?1), ?1)",
        (group_id,),
    ).fetchall()
    if not rows:
        raise StreamspkError(
            f"there is no recurring voice {group_id}; `streamspk voices list` shows them"
        )
    return list(map(Member._make, rows))
