"""The table `voice_names`: names that a person has given to whole voices of live runs."""

import json
import sqlite3
from enum import IntEnum
from typing import NamedTuple

from streamspk.store.database import insert


class Learns(IntEnum):
    """Whether the voice's voiceprint enrolls the name."""

    NO = 0
    YES = 1
    BY_FORCE = 2  # although it sounds like another speaker


class VoiceName(NamedTuple):
    """A name that is in force. None stands for "unknown"."""

    id: int
    run: str
    voice: int
    name: str | None
    made: float
    learns: int

    @property
    def mention(self) -> int:
        """What stands for it among the speakers' ids, in the daemon and in the journal."""
        return -self.id


def _select(db: sqlite3.Connection, where: str, *values: object) -> list[VoiceName]:
    columns = ", ".join(VoiceName._fields)
    query = f"SELECT {columns} FROM voice_names WHERE NOT is_withdrawn AND {where}"
    return list(map(VoiceName._make, db.execute(query, values)))


def of_run(db: sqlite3.Connection, run: str) -> dict[int, VoiceName]:
    """A run's names, by the number of the voice."""
    return {given.voice: given for given in _select(db, "run = ?", run)}


def of_open_runs(db: sqlite3.Connection) -> list[VoiceName]:
    return _select(db, "EXISTS (SELECT 1 FROM runs WHERE run = voice_names.run AND ended ISNULL)")


def add(db: sqlite3.Connection, run: str, voice: int, name: str | None, made: float) -> int:
    """Names a voice that has no name in force, and gives the id."""
    query = "INSERT INTO voice_names (run, voice, name, made) VALUES (?, ?, ?, ?)"
    return insert(db, query, (run, voice, name, made))


def set_made(db: sqlite3.Connection, voice_name_id: int, made: float) -> None:
    db.execute("UPDATE voice_names SET made = ? WHERE id = ?", (made, voice_name_id))


def set_learns(db: sqlite3.Connection, voice_name_id: int, learns: Learns) -> None:
    db.execute("UPDATE voice_names SET learns = ? WHERE id = ?", (int(learns), voice_name_id))


def withdraw(db: sqlite3.Connection, voice_name_id: int) -> None:
    db.execute("UPDATE voice_names SET is_withdrawn = 1 WHERE id = ?", (voice_name_id,))


def mentions_of(db: sqlite3.Connection, name: str) -> list[int]:
    """Each `mention` under which events may have carried a name, withdrawn ones included."""
    return [each for (each,) in db.execute("SELECT -id FROM voice_names WHERE name = ?", (name,))]


def open_turns(db: sqlite3.Connection, run: str) -> dict[int, int] | None:
    """The voice of each of a run's attributed open turns, by start. None once the run has ended."""
    query = "SELECT checkpoint FROM runs WHERE run = ? AND ended ISNULL"
    if (row := db.execute(query, (run,)).fetchone()) is None:
        return None
    turns = json.loads(row[0])["open_turns"].values()
    return {turn["start"]: turn["voice"] for turn in turns if turn["voice"] is not None}


def others_commits(db: sqlite3.Connection) -> int:
    """A number that changes whenever another connection has changed the database."""
    return int(db.execute("PRAGMA data_version").fetchone()[0])
