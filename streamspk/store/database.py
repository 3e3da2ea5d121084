"""The state's SQLite connection: opening, transactions and erasure.

The store uses no SQL that is newer than SQLite 3.34, which is RHEL 9's.
"""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from streamspk.errors import StreamspkError
from streamspk.store import folder
from streamspk.store.folder import FILE
from streamspk.store.migrations import migrate, pending

BUSY_TIMEOUT_S = 60


def connect(directory: Path) -> sqlite3.Connection:
    """Opens the database of a state directory, creating and migrating as needed.

    A state that cannot be written is opened for reading, and migrated in a `scratch_copy`.
    """
    with _opening(directory):
        if folder.holds_state(directory) and folder.why_read_only(directory):
            folder.make_private(directory)
            return _open_for_reading(directory / FILE)
        folder.prepare(directory)
        # SQLite does not wait for a rival while it turns a new file to WAL.
        with folder.locked(directory):
            folder.create_file(directory / FILE)
            folder.make_private(directory)
            return _open(directory / FILE)


@contextmanager
def _opening(directory: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StreamspkError(f"cannot open the state {directory}: {error.strerror}") from error
    except sqlite3.DatabaseError as error:
        raise StreamspkError(f"cannot open the state {directory}: {error}") from error


def connect_read_only(path: Path) -> sqlite3.Connection:
    """Opens a database file as it is, and adds no file beside it."""
    # A reader of a WAL database wants to make the -wal and -shm files, unless told otherwise.
    has_log = Path(f"{path}-wal").exists()
    is_shared = has_log and Path(f"{path}-shm").exists()
    options = "" if is_shared else "&vfs=unix-none" if has_log else "&immutable=1"
    uri = f"{path.absolute().as_uri()}?mode=ro{options}"
    db = sqlite3.connect(uri, uri=True, timeout=BUSY_TIMEOUT_S, isolation_level=None)
    if not is_shared:
        db.execute("PRAGMA locking_mode = EXCLUSIVE")  # keeps the log's index in memory
    return db


def _open_for_reading(path: Path) -> sqlite3.Connection:
    with ExitStack() as stack:
        db = stack.enter_context(closing(connect_read_only(path)))
        if pending(db):
            return scratch_copy(db)
        stack.pop_all()
    return db


def scratch_copy(db: sqlite3.Connection) -> sqlite3.Connection:
    """A migrated copy to write to, in a temporary file that has no name and ends with it."""
    copy = sqlite3.connect("", isolation_level=None)
    db.backup(copy)
    return _set_up(copy)


def is_scratch_copy(db: sqlite3.Connection) -> bool:
    _, _, file = db.execute("PRAGMA database_list").fetchone()
    return not file


def _open(path: Path) -> sqlite3.Connection:
    return _set_up(sqlite3.connect(path, timeout=BUSY_TIMEOUT_S, isolation_level=None))


def _set_up(db: sqlite3.Connection) -> sqlite3.Connection:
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
