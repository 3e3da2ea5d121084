"""The tables `voices` and `recurring`: each recording's voices, and the speakers they match."""

import json
import sqlite3
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from streamspk.store.database import insert
from streamspk.store.index.rows import Member

# The columns of a voice's three candidates, best first.
_CANDIDATES = (
    ("speaker_id", "posterior"),
    ("second_id", "second_posterior"),
    ("third_id", "third_posterior"),
)
_SET_POSTERIORS = (
    "posterior = ?, second_posterior = ?, third_posterior = ?, stranger = ?, odds = ?, revision = ?"
)
_AMONG = "id IN (SELECT value FROM json_each(?))"


class StoredVoice(NamedTuple):
    """A voice, with the probabilities that it is its best candidate and that it is a stranger."""

    id: int
    recording_id: int
    samples: int
    posterior: float
    stranger: float


class StaleVoice(NamedTuple):
    """A voice that was last matched at an earlier revision of the state."""

    id: int
    recording_id: int
    revision: int
    is_comparable: bool | None  # the given recogniser made its voiceprint; None if it has none
    has_changed_candidate: bool | None


def voice_id(db: sqlite3.Connection, recording_id: int, number: int) -> int:
    """The id of a recording's voice, which is added if it is new."""
    key = (recording_id, number)
    query = "SELECT id FROM voices WHERE recording_id = ? AND number = ?"
    if row := db.execute(query, key).fetchone():
        return int(row[0])
    return insert(db, "INSERT INTO voices (recording_id, number) VALUES (?, ?)", key)


def ids_by_number(db: sqlite3.Connection, recording_id: int) -> dict[int, int]:
    """The ids of a recording's voices."""
    return dict(db.execute("SELECT number, id FROM voices WHERE recording_id = ?", (recording_id,)))


def number_of(db: sqlite3.Connection, voice_id: int) -> int:
    return int(db.execute("SELECT number FROM voices WHERE id = ?", (voice_id,)).fetchone()[0])


def delete_of(db: sqlite3.Connection, recording_id: int) -> None:
    """Deletes a recording's voices, with their voiceprints and turns."""
    db.execute("DELETE FROM voices WHERE recording_id = ?", (recording_id,))


def _select(db: sqlite3.Connection, where: str, value: object) -> list[StoredVoice]:
    query = f"SELECT {', '.join(StoredVoice._fields)} FROM voices WHERE {where}"
    return list(map(StoredVoice._make, db.execute(query, (value,))))


def closest_to(db: sqlite3.Connection, speaker_id: int) -> list[StoredVoice]:
    """The voices whose best candidate is this speaker, however unlikely."""
    return _select(db, "speaker_id = ?", speaker_id)


def at_least(db: sqlite3.Connection, min_samples: int) -> list[StoredVoice]:
    """The voices with this much speech."""
    return _select(db, "samples >= ?", min_samples)


def by_recording(db: sqlite3.Connection, voice_ids: Iterable[int]) -> dict[int, list[int]]:
    """Voices' ids, under the ids of their recordings."""
    query = f"SELECT recording_id, id FROM voices WHERE {_AMONG}"
    found: dict[int, list[int]] = {}
    for recording_id, voice in db.execute(query, (json.dumps(list(voice_ids)),)):
        found.setdefault(recording_id, []).append(voice)
    return found


def around(db: sqlite3.Connection, voice_ids: Sequence[int], reach: int) -> list[int]:
    """These voices, and those of the same recordings whose numbers are within `reach` of theirs."""
    rows = db.execute(
        "SELECT DISTINCT near.id FROM json_each(:ids) given"
        " CROSS JOIN voices own ON own.id = given.value"
        " CROSS JOIN voices near ON near.recording_id = own.recording_id"
        " AND near.number BETWEEN own.number - :reach AND own.number + :reach ORDER BY near.id",
        {"ids": json.dumps(voice_ids), "reach": reach},
    )
    return [voice for (voice,) in rows]


def with_candidate(db: sqlite3.Connection, speaker_id: int, min_posterior: float) -> set[int]:
    """The voices that have this speaker among their candidates, at least so likely."""
    where = " OR ".join(f"{who} = :speaker AND {p} >= :min" for who, p in _CANDIDATES)
    values = {"speaker": speaker_id, "min": min_posterior}
    return {voice for (voice,) in db.execute(f"SELECT id FROM voices WHERE {where}", values)}


def has_stale(db: sqlite3.Connection, revision: int) -> bool:
    return bool(db.execute("SELECT 1 FROM voices WHERE revision < ?", (revision,)).fetchone())


def stale(
    db: sqlite3.Connection, revision: int, recogniser_id: str, min_posterior: float, limit: int
) -> list[StaleVoice]:
    """Voices matched before `revision`. Changed candidates count only above `min_posterior`."""
    has_changed = " OR ".join(
        f"{posterior} > :min"
        f" AND (SELECT revision FROM profile_changes WHERE speaker_id = v.{who}) >= v.revision"
        for who, posterior in _CANDIDATES
    )
    rows = db.execute(
        f"SELECT id, recording_id, revision, recogniser = :recogniser, {has_changed}"
        " FROM voices v LEFT JOIN voiceprints ON voice_id = id"
        " WHERE revision < :revision LIMIT :limit",
        {"revision": revision, "recogniser": recogniser_id, "min": min_posterior, "limit": limit},
    )
    return list(map(StaleVoice._make, rows))


def set_candidates(
    db: sqlite3.Connection, voice_ids: Sequence[int], speaker_ids: Iterable[Sequence[int]]
) -> None:
    """Stores each voice's three best speakers. -1 stands for nobody."""
    columns = ", ".join(f"{who} = nullif(?, -1)" for who, _ in _CANDIDATES)
    rows = ((*best, voice) for voice, best in zip(voice_ids, speaker_ids, strict=True))
    db.executemany(f"UPDATE voices SET {columns} WHERE id = ?", rows)


def posteriors(db: sqlite3.Connection, voice_ids: Sequence[int]) -> list[tuple[float, ...]]:
    """For each voice: its id, its three candidates' posteriors, a stranger's, and the odds."""
    columns = "id, posterior, second_posterior, third_posterior, stranger, odds"
    query = f"SELECT {columns} FROM voices WHERE {_AMONG}"
    return db.execute(query, (json.dumps(voice_ids),)).fetchall()


def set_posteriors(
    db: sqlite3.Connection,
    voice_ids: Sequence[int],
    candidates: Iterable[Sequence[float]],
    strangers: Iterable[float],
    odds: float,
    revision: int,
) -> None:
    """Stores each voice's three posteriors and a stranger's, as of these odds and revision."""
    rows = (
        (*best, stranger, odds, revision, voice)
        for voice, best, stranger in zip(voice_ids, candidates, strangers, strict=True)
    )
    db.executemany(f"UPDATE voices SET {_SET_POSTERIORS} WHERE id = ?", rows)


def set_revision(db: sqlite3.Connection, voice_ids: Sequence[int], revision: int) -> None:
    query = f"UPDATE voices SET revision = ? WHERE {_AMONG}"
    db.execute(query, (revision, json.dumps(voice_ids)))


def erase(db: sqlite3.Connection, voice_ids: Collection[int]) -> int:
    """Makes voices strangers without voiceprints. Gives the number of voiceprints deleted."""
    nobody = ", ".join(f"{who} = NULL, {posterior} = 0" for who, posterior in _CANDIDATES)
    rows = [(voice,) for voice in voice_ids]
    db.executemany(f"UPDATE voices SET {nobody}, stranger = 1 WHERE id = ?", rows)
    return drop_voiceprints(db, voice_ids)


def drop_voiceprints(db: sqlite3.Connection, voice_ids: Collection[int]) -> int:
    """Deletes voiceprints, and gives their number. The voices keep the names that they have."""
    rows = [(voice,) for voice in voice_ids]
    erased = db.executemany("DELETE FROM voiceprints WHERE voice_id = ?", rows).rowcount
    db.executemany("DELETE FROM recurring WHERE voice_id = ?", rows)
    db.executemany("UPDATE voices SET heard = NULL WHERE id = ?", rows)
    return max(erased, 0)


def note_heard(db: sqlite3.Connection, recording_id: int, number: int) -> None:
    """Notes that a live voice has just spoken."""
    query = "UPDATE voices SET heard = strftime('%s', 'now') WHERE recording_id = ? AND number = ?"
    db.execute(query, (recording_id, number))


def live_strangers(
    db: sqlite3.Connection, before: float, min_posterior: float, limit: int
) -> list[int]:
    """Live voices last heard before a Unix time, with no likely speaker and no corrected name."""
    rows = db.execute(
        "SELECT id FROM voices v WHERE heard < ? AND posterior < ? AND NOT EXISTS"
        " (SELECT 1 FROM turns JOIN corrections c ON c.id = correction_id"
        " WHERE voice_id = v.id AND name NOTNULL) LIMIT ?",
        (before, min_posterior, limit),
    )
    return [voice for (voice,) in rows]


def strangers(db: sqlite3.Connection, recording_id: int) -> dict[int, int]:
    """The ids, by number, of a recording's voices that are more likely strangers than not."""
    query = "SELECT number, id FROM voices WHERE recording_id = ? AND stranger > 0.5"
    return dict(db.execute(query, (recording_id,)))


def is_erased(db: sqlite3.Connection, recording_id: int, number: int) -> bool:
    """Whether a voice once had a voiceprint, and has none now."""
    query = (
        "SELECT 1 FROM voices LEFT JOIN voiceprints ON voice_id = id"
        " WHERE recording_id = ? AND number = ? AND revision NOTNULL AND voice_id ISNULL"
    )
    return db.execute(query, (recording_id, number)).fetchone() is not None


def group_members(db: sqlite3.Connection, group_id: int) -> list[Member]:
    """A recurring voice's members. An id from an earlier grouping finds that voice's group."""
    rows = db.execute(
        "SELECT id, recording_id, samples, fit FROM recurring JOIN voices ON id = voice_id"
        " WHERE group_id = coalesce((SELECT group_id FROM recurring WHERE voice_id = :id), :id)",
        {"id": group_id},
    )
    return list(map(Member._make, rows))


def replace_groups(db: sqlite3.Connection, groups: dict[int, list[Member]]) -> None:
    """Stores the recurring voices, by id. Members that have just been deleted are left out."""
    rows = sorted(
        (member.voice_id, group_id, member.fit)
        for group_id, members in groups.items()
        for member in members
    )
    db.execute("DELETE FROM recurring")
    db.executemany(
        "INSERT INTO recurring SELECT id, ?, ? FROM voices WHERE id = ?",
        [(group_id, fit, voice) for voice, group_id, fit in rows],
    )
