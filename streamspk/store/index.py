"""Writes voices and turns to the index, for files and live streams alike. Callers hold the transaction."""

from __future__ import annotations

import sqlite3
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from streamspk.scoring.voiceprint import Voiceprint

if TYPE_CHECKING:
    from streamspk.diarization.pipeline import Pipeline
    from streamspk.scoring.roster import Matches


class StoredTurn(NamedTuple):
    start: int
    end: int
    voice: int
    membership: float
    aired: float | None = None
    correction_id: int | None = None


def live_recording(db: sqlite3.Connection, stream: str, run: str) -> int:
    """The id of a live run's recording, which is added if it is new."""
    name = f"{stream}/{run}"
    row = db.execute("SELECT id FROM recordings WHERE name = ?", (name,)).fetchone()
    add = "INSERT INTO recordings (name, relative, status) VALUES (?1, ?1, 'live') RETURNING id"
    return int((row or db.execute(add, (name,)).fetchone())[0])


def update_live(
    db: sqlite3.Connection, recording_id: int, samples: int, aired: float | None = None
) -> None:
    """Sets a live recording's length so far and, if given, the Unix time of its first sample."""
    db.execute(
        "UPDATE recordings SET samples = max(samples, ?), aired = coalesce(?, aired) WHERE id = ?",
        (samples, aired, recording_id),
    )


def _voice_id(db: sqlite3.Connection, recording_id: int, number: int) -> int:
    key = (recording_id, number)
    row = db.execute("SELECT id FROM voices WHERE recording_id = ? AND number = ?", key).fetchone()
    add = "INSERT INTO voices (recording_id, number) VALUES (?, ?) RETURNING id"
    return int((row or db.execute(add, key).fetchone())[0])


def put_voices(
    db: sqlite3.Connection,
    recording_id: int,
    voiceprints: Mapping[int, Voiceprint],
    pipeline: Pipeline,
    revision: int,
) -> None:
    """Adds or replaces the voiceprints of a recording's voices, by number, and matches them.

    `revision` is the state's, read before `pipeline` was built. If it is behind, they are matched again later.
    """
    if not voiceprints:
        return
    ids = [_voice_id(db, recording_id, number) for number in voiceprints]
    vectors = Voiceprint.stack(pipeline.recogniser.layout, voiceprints.values())
    db.executemany(
        "INSERT OR REPLACE INTO voiceprints (voice_id, recogniser, vector) VALUES (?, ?, ?)",
        [
            (voice_id, pipeline.recogniser.id, vector.to_bytes())
            for voice_id, vector in zip(ids, vectors, strict=True)
        ],
    )
    store_matches(db, ids, pipeline.roster.match(vectors), prior_odds(pipeline), revision)


def prior_odds(pipeline: Pipeline) -> float:
    from streamspk.scoring import roster as naming

    return naming.prior_odds(len(pipeline.roster.speakers))


def store_matches(
    db: sqlite3.Connection, ids: Sequence[int], found: Matches, odds: float, revision: int
) -> None:
    columns = [*found.speaker_ids.T.tolist(), *found.posteriors.T.tolist(), found.stranger.tolist()]
    db.executemany(
        "UPDATE voices SET speaker_id = nullif(?, -1), second_id = nullif(?, -1), third_id = nullif(?, -1),"
        " posterior = ?, second_posterior = ?, third_posterior = ?, stranger = ?, odds = ?, revision = ? WHERE id = ?",
        zip(*columns, [odds] * len(ids), [revision] * len(ids), ids, strict=True),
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
    """Adds a live turn, once. A voice that has no voiceprint yet is unknown. `aired` is the turn's own Unix time."""
    add_turns(db, recording_id, [StoredTurn(start, end, voice, membership, aired)])
    update_live(db, recording_id, end)


def add_turns(db: sqlite3.Connection, recording_id: int, turns: Iterable[StoredTurn]) -> None:
    ids: dict[int, int] = {}
    added = Counter[int]()
    for start, end, voice, membership, aired, correction_id in turns:
        if voice not in ids:
            ids[voice] = _voice_id(db, recording_id, voice)
        row = (ids[voice], int(start), int(end), float(membership), aired, correction_id)
        if (
            end > start
            and db.execute("INSERT OR IGNORE INTO turns VALUES (?, ?, ?, ?, ?, ?)", row).rowcount
        ):
            added[ids[voice]] += int(end - start)
    db.executemany("UPDATE voices SET samples = samples + ?2 WHERE id = ?1", added.items())
