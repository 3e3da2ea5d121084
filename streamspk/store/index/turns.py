"""The table `turns`. It gives the numbers that a name is decided from, and decides none."""

import json
import sqlite3
from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple

from streamspk.store.index import recordings, voices
from streamspk.store.index.rows import ANY_TIME, AirTimes, Recording, StoredTurn
from streamspk.units import RATE

_TURNS = "voices v JOIN turns t ON t.voice_id = v.id"
_CANDIDATE = "LEFT JOIN speakers s ON s.id = v.speaker_id"
_ON_AIR = f"coalesce(t.aired, :aired + t.start / {RATE}.0)"


class VoiceTotals(NamedTuple):
    """A voice's best candidate, and its turns added up."""

    voice_id: int
    candidate: str | None
    posterior: float
    stranger: float
    turns: int
    samples: int
    min_membership: float
    max_membership: float
    corrected_turns: int


def _table(turn: StoredTurn) -> str:
    return "removed_turns" if turn.is_removed else "turns"


def add_turns(db: sqlite3.Connection, recording_id: int, turns: Iterable[StoredTurn]) -> None:
    """Adds the turns that are not stored yet. A voice that has no voiceprint is unknown."""
    ids: dict[int, int] = {}
    added = Counter[int]()
    for turn in turns:
        start, end, voice, membership = turn[:4]
        if voice not in ids:
            ids[voice] = voices.voice_id(db, recording_id, voice)
        row = (ids[voice], int(start), int(end), float(membership), *turn[4:-1])
        query = f"INSERT OR IGNORE INTO {_table(turn)} VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
        if end > start and db.execute(query, row).rowcount and not turn.is_removed:
            added[ids[voice]] += int(end - start)
    db.executemany(
        "UPDATE voices SET samples = samples + ? WHERE id = ?",
        [(samples, voice_id) for voice_id, samples in added.items()],
    )


def add_turn(
    db: sqlite3.Connection,
    recording_id: int,
    voice: int,
    start: int,
    end: int,
    membership: float,
    aired: float | None = None,
) -> None:
    """Adds a live turn, once, and lengthens its recording. `aired` is the turn's Unix time."""
    add_turns(db, recording_id, [StoredTurn(start, end, voice, membership, aired)])
    recordings.update_live(db, recording_id, end)
    voices.note_heard(db, recording_id, voice)


def stored(
    db: sqlite3.Connection,
    recording_id: int,
    span: tuple[int, int] = (0, 2**62),
    voice: int | None = None,
) -> list[StoredTurn]:
    """A recording's turns in order, removed ones too: all, those begun in a span, or a voice's."""
    columns = ", ".join(StoredTurn._fields[:-1]).replace("voice", "number")
    query = " UNION ALL ".join(
        f"SELECT {columns}, {is_removed} FROM voices v CROSS JOIN {table} ON voice_id = v.id"
        " WHERE recording_id = :id AND number = coalesce(:voice, number)"
        " AND start BETWEEN :first AND :last"
        for is_removed, table in enumerate(("turns", "removed_turns"))
    )
    values = {"id": recording_id, "voice": voice, "first": span[0], "last": span[1]}
    rows = db.execute(query, values)
    return sorted(map(StoredTurn._make, rows), key=lambda turn: turn[:3])


def exchange(
    db: sqlite3.Connection,
    recording_id: int,
    old: Collection[StoredTurn],
    new: Collection[StoredTurn],
) -> None:
    """Puts new turns in the place of stored ones. It writes only what differs."""
    for turn in set(old).difference(new):
        voice_id = voices.voice_id(db, recording_id, turn.voice)
        db.execute(
            f"DELETE FROM {_table(turn)} WHERE voice_id = ? AND start = ? AND end = ?"
            " AND (correction_id, whole_start, whole_end, is_added) IS (?, ?, ?, ?)",
            (voice_id, turn.start, turn.end, *turn[5:-1]),
        )
        if not turn.is_removed:
            query = "UPDATE voices SET samples = samples - ? WHERE id = ?"
            db.execute(query, (turn.end - turn.start, voice_id))
    add_turns(db, recording_id, set(new).difference(old))


def replace_turns(db: sqlite3.Connection, recording_id: int, turns: Iterable[StoredTurn]) -> None:
    """Replaces a recording's turns, and keeps its voices."""
    exchange(db, recording_id, stored(db, recording_id), list(turns))


def _select(
    db: sqlite3.Connection,
    query: str,
    recording: Recording,
    voice_ids: Iterable[int] | None,
    times: AirTimes,
) -> sqlite3.Cursor:
    """Runs a query whose `{where}` picks a recording's turns, by their voices and air times."""
    values: dict[str, object] = {"id": recording.id, "aired": recording.aired}
    values |= {"since": times.since, "until": times.until}
    where = "v.recording_id = :id"
    if voice_ids is not None:
        where = "v.id IN (SELECT value FROM json_each(:voices))"
        values["voices"] = json.dumps(list(voice_ids))
    if times.since is not None:
        where += f" AND {_ON_AIR} + (t.end - t.start) / {RATE}.0 > :since"
    if times.until is not None:
        where += f" AND {_ON_AIR} < :until"
    return db.execute(query.format(where=where), values)


def read(
    db: sqlite3.Connection, recording: Recording, voice_ids: Iterable[int] | None, times: AirTimes
) -> sqlite3.Cursor:
    """A recording's turns in order, or those of some of its voices.

    The rows are bare, since a search reads millions: start, end, voice, voice id, membership, air
    time, the corrected name or else the best candidate's, whether it is corrected, and the voice's
    posteriors of that candidate and of a stranger.
    """
    query = (
        f"SELECT t.start, t.end, v.number, v.id, t.membership, {_ON_AIR},"
        " iif(t.correction_id ISNULL, s.name, c.name), t.correction_id NOTNULL,"
        " v.posterior, v.stranger"
        f" FROM {_TURNS} {_CANDIDATE} LEFT JOIN corrections c ON c.id = t.correction_id"
        " WHERE {where} ORDER BY t.start"
    )
    return _select(db, query, recording, voice_ids, times)


def totals(
    db: sqlite3.Connection, recording: Recording, voice_ids: Iterable[int] | None
) -> list[VoiceTotals]:
    """The same turns at any air time, added up for each voice."""
    # Grouped by the key in whose order the voices are found, so that nothing is sorted.
    key = "v.number" if voice_ids is None else "v.id"
    query = (
        "SELECT v.id, (SELECT name FROM speakers WHERE id = v.speaker_id), v.posterior, v.stranger,"
        " count(*), sum(t.end - t.start), min(t.membership), max(t.membership),"
        f" count(t.correction_id) FROM {_TURNS} WHERE {{where}} GROUP BY {key}"
    )
    return list(map(VoiceTotals._make, _select(db, query, recording, voice_ids, ANY_TIME)))


def by_membership(db: sqlite3.Connection, voice_id: int) -> sqlite3.Cursor:
    """The membership and length of each of a voice's turns, the least certain first."""
    query = "SELECT membership, end - start FROM turns WHERE voice_id = ? ORDER BY 1"
    return db.execute(query, (voice_id,))
