"""The state's one row of setup: what recognises voices, and the revision."""

import sqlite3
from collections.abc import Iterator
from dataclasses import astuple, dataclass


@dataclass(frozen=True)
class Setup:
    """What recognises voices. `model` and `verifier` name files in the state directory."""

    model: str | None = None
    verifier: str | None = None
    calibration: bytes | None = None


def read(db: sqlite3.Connection) -> Setup:
    return Setup(*db.execute("SELECT model, verifier, calibration FROM setup").fetchone())


def write(db: sqlite3.Connection, setup: Setup) -> None:
    """Replaces the setup. Every speaker counts as changed, so every voice is matched again."""
    db.execute("UPDATE setup SET model = ?, verifier = ?, calibration = ?", astuple(setup))
    _mark_speakers_changed(db)


def note_calibration(db: sqlite3.Connection, calibration_id: str) -> None:
    """If the index was matched under another calibration, has every voice matched again."""
    query = "UPDATE setup SET calibration_id = :id WHERE calibration_id IS NOT :id"
    is_new = db.execute(query, {"id": calibration_id}).rowcount
    if is_new and db.execute("SELECT 1 FROM voices").fetchone():
        _mark_speakers_changed(db)
        raise_revision(db)


def _mark_speakers_changed(db: sqlite3.Connection) -> None:
    db.execute(
        "INSERT OR REPLACE INTO profile_changes SELECT s.id, revision FROM speakers s, setup"
    )


def revision(db: sqlite3.Connection) -> int:
    return int(db.execute("SELECT revision FROM setup").fetchone()[0])


def raise_revision(db: sqlite3.Connection) -> None:
    db.execute("UPDATE setup SET revision = revision + 1")


def is_new(db: sqlite3.Connection) -> bool:
    """Whether it is still open which verifier the state has, if any."""
    return _why_no_verifier(db) == "new"


def lacks_verifier(db: sqlite3.Connection) -> bool:
    """Whether the state has settled without a verifier, and not at the user's wish."""
    return _why_no_verifier(db) == "settled"


def _why_no_verifier(db: sqlite3.Connection) -> str | None:
    row = db.execute("SELECT verifier_choice FROM setup WHERE verifier IS NULL").fetchone()
    return str(row[0]) if row else None


def settle(db: sqlite3.Connection) -> None:
    db.execute("UPDATE setup SET verifier_choice = 'settled' WHERE verifier_choice = 'new'")


def decline_verifier(db: sqlite3.Connection) -> None:
    db.execute("UPDATE setup SET verifier_choice = 'off'")


def has_format_1_ids(db: sqlite3.Connection) -> bool:
    return bool(db.execute("SELECT format_1_ids FROM setup").fetchone()[0])


def clear_format_1_ids(db: sqlite3.Connection) -> None:
    db.execute("UPDATE setup SET format_1_ids = 0")


def open_vectors(db: sqlite3.Connection, recogniser_id: str) -> Iterator[sqlite3.Blob]:
    """Each profile and voiceprint that a recogniser made, open to be rewritten in place."""
    for table, column in (("speakers", "profile"), ("voiceprints", "vector")):
        query = f"SELECT rowid FROM {table} WHERE recogniser = ?"
        for (row,) in db.execute(query, (recogniser_id,)).fetchall():
            with db.blobopen(table, column, row) as blob:
                yield blob


def rename_recogniser(db: sqlite3.Connection, old_id: str, new_id: str) -> None:
    """Gives all that one recogniser made another id."""
    for table in ("speakers", "recordings", "voiceprints"):
        db.execute(f"UPDATE {table} SET recogniser = ? WHERE recogniser = ?", (new_id, old_id))


def is_unerased(db: sqlite3.Connection) -> bool:
    """Whether a removed speaker's bytes may still lie in free pages or in the log."""
    return bool(db.execute("SELECT unerased FROM setup").fetchone()[0])


def set_unerased(db: sqlite3.Connection, unerased: bool) -> None:
    db.execute("UPDATE setup SET unerased = ?", (unerased,))
