"""The state's directory and SQLite connection: permissions, transactions and erasure.

The store uses no SQL that is newer than SQLite 3.34, which is RHEL 9's.
"""

import fcntl
import os
import sqlite3
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from streamspk.errors import StreamspkError
from streamspk.store.migrations import migrate, pending

FILE = "streamspk.db"
BUSY_TIMEOUT_S = 60
_SHARED = stat.S_ISGID | stat.S_IWGRP


def file_mode(directory: Path) -> int:
    """The permissions of a state's files.

    Voiceprints are biometric data: only a setgid, group-writable state shares them, with its group.
    """
    return 0o660 if directory.stat().st_mode & _SHARED == _SHARED else 0o600


def connect(directory: Path) -> sqlite3.Connection:
    """Opens the database of a state directory, creating and migrating as needed."""
    try:
        if not directory.exists():
            directory.mkdir(0o700, parents=True, exist_ok=True)
        # SQLite does not wait for a rival while it turns a new file to WAL.
        with _locked(directory):
            _create(directory)
            return _open(directory / FILE)
    except OSError as error:
        raise StreamspkError(f"cannot open the state {directory}: {error.strerror}") from error
    except sqlite3.DatabaseError as error:
        raise StreamspkError(f"cannot open the state {directory}: {error}") from error


@contextmanager
def _locked(directory: Path) -> Iterator[None]:
    handle = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX)
        yield
    finally:
        os.close(handle)


def _create(directory: Path) -> None:
    """Makes an empty, private database file, if there is none."""
    if (directory / FILE).exists():
        return
    mode = file_mode(directory)
    if mode == 0o600 and directory.stat().st_uid == os.geteuid() and not any(directory.iterdir()):
        directory.chmod(0o700)
    (directory / FILE).touch(mode)
    # Whatever the umask. SQLite gives its -wal and -shm files the same mode.
    (directory / FILE).chmod(mode)


def _open(path: Path) -> sqlite3.Connection:
    db = sqlite3.connect(path, timeout=BUSY_TIMEOUT_S, isolation_level=None)
    try:
        behind = pending(db)
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("PRAGMA synchronous = FULL")
        db.execute("PRAGMA foreign_keys = ON")
        db.execute("PRAGMA journal_size_limit = 67108864")
        if behind:
            with transaction(db):
                migrate(db)
    except BaseException:
        db.close()
        raise
    return db


@contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[sqlite3.Connection]:
    """Takes the write lock at once, and commits or rolls back. Inside another, it joins that."""
    if db.in_transaction:
        yield db
        return
    db.execute("BEGIN IMMEDIATE")
    try:
        yield db
        db.commit()
    except BaseException:
        db.rollback()
        raise


def erase_deleted(db: sqlite3.Connection) -> None:
    """Leaves no byte of any deleted row in the database file or its log."""
    # `secure_delete` misses the copies that rebalancing a B-tree leaves in a page's free space.
    db.execute("VACUUM")
    busy, *_ = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    if busy:
        raise sqlite3.OperationalError("another process keeps reading it")


@contextmanager
def snapshot(db: sqlite3.Connection) -> Iterator[None]:
    """Lets all reads in the block see the same database, under one read lock."""
    db.execute("SAVEPOINT reading")
    try:
        yield
    finally:
        db.execute("RELEASE reading")


@contextmanager
def without_flushing(db: sqlite3.Connection) -> Iterator[None]:
    """Commits do not wait for the disk. A power cut may lose the last ones, but damages nothing."""
    db.execute("PRAGMA synchronous = NORMAL")
    try:
        yield
    finally:
        db.execute("PRAGMA synchronous = FULL")


def insert(db: sqlite3.Connection, query: str, values: Sequence[object]) -> int:
    """Inserts one row, and gives its id."""
    row_id = db.execute(query, values).lastrowid
    assert row_id is not None
    return row_id


def set_lock_wait(db: sqlite3.Connection, seconds: float) -> None:
    """Sets how long this connection waits for another's write lock."""
    db.execute(f"PRAGMA busy_timeout = {round(1000 * seconds)}")


def is_busy(error: sqlite3.Error) -> bool:
    """Whether the error only means that another process has the write lock."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY


def size_bytes(db: sqlite3.Connection) -> int:
    """The database's size, without its log."""
    (pages,) = db.execute("PRAGMA page_count").fetchone()
    (page_bytes,) = db.execute("PRAGMA page_size").fetchone()
    return int(pages * page_bytes)
