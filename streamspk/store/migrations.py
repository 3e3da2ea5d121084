"""Schema versions. SQLite's `user_version` counts the migrations that a database has had."""

import sqlite3
from collections.abc import Iterator
from pathlib import Path

from streamspk.errors import StreamspkError
from streamspk.names import name_key

SCHEMA = Path(__file__).with_name("schema")
# Each entry is one version, as scripts in schema/. Append; never edit one that has been released.
MIGRATIONS = [
    ("speakers.sql", "index.sql", "journal.sql"),
    ("ids_and_default_verifier.sql",),
    ("channels.sql",),
    ("contents.sql", "one_spelling.sql", "erasure.sql"),
    ("catalogue.sql",),
    ("corrections.sql",),
    ("changes.sql",),
]


def pending(db: sqlite3.Connection) -> list[tuple[str, ...]]:
    """The migrations that the database lacks. Writes nothing."""
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if version > len(MIGRATIONS):
        raise StreamspkError(
            f"the state has schema version {version}, from a newer streamspk;"
            f" this one reads up to {len(MIGRATIONS)}"
        )
    return list(MIGRATIONS[version:])


def migrate(db: sqlite3.Connection) -> None:
    """Brings the schema up to date, inside the caller's transaction."""
    db.create_function("name_key", 1, name_key)
    for scripts in pending(db):
        for script in scripts:
            for statement in _statements(SCHEMA / script):
                db.execute(statement)
    db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")


def _statements(script: Path) -> Iterator[str]:
    # `executescript` would commit the open transaction.
    statement = ""
    for line in script.read_text(encoding="utf-8").splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""
