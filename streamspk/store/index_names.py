"""Keeps the index's names in step with the enrolled speakers, from the stored voiceprints alone."""

import sqlite3

from streamspk.names import name_key
from streamspk.state.directory import State

# Far below what earns a name: to erase too much costs an `index --again`, to erase too little breaks a promise.
_ERASE_FROM_POSTERIOR = 0.2


def refresh_names(state: State) -> None:
    """Matches again each voice that was last matched before a change of speakers, model or verifier.

    It works in short transactions, and whatever an interruption leaves is done by the next call. With nothing
    to do, it is one look-up and loads no model.
    """
    behind = "SELECT 1 FROM voices WHERE revision < ?"
    while state.db.execute(behind, (revision := state.revision(),)).fetchone():
        from streamspk.state.matching import match_batch

        pipeline = state.pipeline()
        mark_outdated(state)
        while match_batch(state, pipeline, revision):
            pass


def mark_outdated(state: State) -> None:
    """Flags the files that another recogniser made. A release with a new built-in model raises no revision."""
    query = "UPDATE recordings SET outdated = NOT outdated WHERE path NOTNULL AND outdated = (recogniser = ?)"
    current = state.recogniser().id
    with state.transaction() as db:
        db.execute(query, (current,))


def spellings(db: sqlite3.Connection, name: str) -> list[str]:
    """The ways in which corrections spell a name. One may have been made before its speaker was enrolled."""
    names = db.execute("SELECT DISTINCT name FROM corrections WHERE name NOTNULL")
    return [spelled for (spelled,) in names if name_key(spelled) == name_key(name)]


def erase_speaker(db: sqlite3.Connection, speaker_id: int, name: str) -> int:
    """Erases the voiceprints that are or may be a speaker's, and the name in corrections. Gives their number.

    The turns stay, as an unknown voice's. The caller holds the transaction, and has called `refresh_names`.
    """
    query = "SELECT id FROM voices WHERE speaker_id = ?1 AND posterior >= ?2"
    query += (
        " OR second_id = ?1 AND second_posterior >= ?2 OR third_id = ?1 AND third_posterior >= ?2"
    )
    voices = set(db.execute(query, (speaker_id, _ERASE_FROM_POSTERIOR)))
    for spelled in spellings(db, name):
        query = (
            "SELECT voice_id FROM turns JOIN corrections c ON c.id = correction_id WHERE name = ?"
        )
        voices.update(db.execute(query, (spelled,)))
        # Without the correction, the name that it overruled would come back.
        db.execute("UPDATE corrections SET name = NULL WHERE name = ?", (spelled,))
    erased = db.executemany("DELETE FROM voiceprints WHERE voice_id = ?", voices).rowcount
    db.executemany("DELETE FROM recurring WHERE voice_id = ?", voices)
    # The voices that keep their voiceprints are matched again by the next `refresh_names`.
    db.executemany(
        "UPDATE voices SET speaker_id = NULL, second_id = NULL, third_id = NULL,"
        " posterior = 0, second_posterior = 0, third_posterior = 0, stranger = 1 WHERE id = ?",
        voices,
    )
    return max(erased, 0)
