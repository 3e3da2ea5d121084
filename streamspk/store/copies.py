"""Copies a whole database: out of a state that is in use, and back into one."""

import sqlite3
from contextlib import closing
from pathlib import Path

from streamspk.errors import StreamspkError
from streamspk.store.database import BUSY_TIMEOUT_S, erase_deleted
from streamspk.store.folder import create_file
from streamspk.store.migrations import pending


def copy_out(db: sqlite3.Connection, path: Path) -> None:
    """Writes the database as it is at one moment to an empty file, without any deleted row."""
    db.execute("VACUUM INTO CAST(? AS TEXT)", (bytes(path.absolute()),))


def check(db: sqlite3.Connection) -> None:
    """Raises unless it is a whole database that this release can open."""
    pending(db)
    (verdict,) = db.execute("PRAGMA quick_check(1)").fetchone()
    if verdict != "ok":
        raise StreamspkError(f"its database is damaged: {verdict}")


def used_files(db: sqlite3.Connection) -> list[str]:
    """The names of the model's and the verifier's files, in any version of the schema."""
    return list(filter(None, db.execute("SELECT model, verifier FROM setup").fetchone()))


def copy_in(source: sqlite3.Connection, path: Path) -> None:
    """Replaces a database in one transaction, or its files if they are too damaged for that."""
    try:
        _overwrite(source, path)
    except sqlite3.OperationalError:
        raise
    except sqlite3.DatabaseError:
        for suffix in ("-wal", "-shm", ""):
            Path(f"{path}{suffix}").unlink(missing_ok=True)
        _overwrite(source, path)


def _overwrite(source: sqlite3.Connection, path: Path) -> None:
    create_file(path)
    with closing(sqlite3.connect(path, timeout=BUSY_TIMEOUT_S, isolation_level=None)) as db:
        source.backup(db)
        erase_deleted(db)
