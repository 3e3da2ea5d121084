"""The record of which files a state has exported. It holds digests alone, and so no name."""

import hashlib
import os
import sqlite3
import time
from contextlib import closing
from pathlib import Path

from streamspk.store import folder
from streamspk.store.database import BUSY_TIMEOUT_S, connect_read_only

FILE = "exports.db"
_SCHEMA = """
CREATE TABLE IF NOT EXISTS exports (
    path BLOB PRIMARY KEY,
    name BLOB NOT NULL,     -- the path's last part
    since REAL NOT NULL,    -- Unix time of the first export to this path
    content BLOB NOT NULL,
    replaced BLOB           -- what lay there before, and still does if the writer was killed
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS by_name ON exports (name, since);
CREATE INDEX IF NOT EXISTS by_content ON exports (content);
"""


def connect(directory: Path) -> sqlite3.Connection:
    """Opens the record. That of a read-only state is a copy in memory."""
    path = directory / FILE
    if folder.why_read_only(directory):
        db = sqlite3.connect(":memory:", isolation_level=None)
        if path.exists():
            with closing(connect_read_only(path)) as stored:
                stored.backup(db)
    else:
        with folder.locked(directory):
            folder.create_file(path)
            db = sqlite3.connect(path, timeout=BUSY_TIMEOUT_S, isolation_level=None)
            db.execute("PRAGMA journal_mode = WAL")
        db.execute("PRAGMA synchronous = NORMAL")
    db.executescript(_SCHEMA)
    return db


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()[:16]


def _key(path: Path) -> bytes:
    return _digest(bytes(path.absolute()))


def _name_key(path: Path) -> bytes:
    return _digest(os.fsencode(path.name))


def note(db: sqlite3.Connection, path: Path, content: bytes, replaced: bytes | None) -> None:
    """Records a file that is about to be written. `replaced` is our own content that lies there."""
    before = None if replaced is None else _digest(replaced)
    db.execute(
        "INSERT INTO exports VALUES (?, ?, ?, ?, ?) ON CONFLICT (path)"
        " DO UPDATE SET content = excluded.content, replaced = excluded.replaced",
        (_key(path), _name_key(path), time.time(), _digest(content), before),
    )


def has_written(db: sqlite3.Connection, path: Path, content: bytes) -> bool:
    """Whether a file is as it was exported, even if it has been moved since."""
    query = "SELECT 1 FROM exports WHERE content = :it OR (path = :path AND replaced = :it)"
    return db.execute(query, {"it": _digest(content), "path": _key(path)}).fetchone() is not None


def predates_record(db: sqlite3.Connection, path: Path, modified: float) -> bool:
    """Whether no export went to this path, nor to any of its name before a Unix time."""
    query = "SELECT 1 FROM exports WHERE name = ? AND (path = ? OR since <= ?)"
    return db.execute(query, (_name_key(path), _key(path), modified)).fetchone() is None
