"""Backs a state up into a folder, and restores one from there."""

import logging
import sqlite3
from collections.abc import Collection
from contextlib import closing
from pathlib import Path

from streamspk.atomic import replacing, sync
from streamspk.errors import StreamspkError
from streamspk.state import files
from streamspk.store import copies, exports, folder
from streamspk.store.database import connect_read_only
from streamspk.store.folder import FILE

log = logging.getLogger(__name__)


def back_up(db: sqlite3.Connection, directory: Path, backup: Path) -> None:
    """Copies an open state to a new or empty folder. The database appears last."""
    backup.mkdir(0o700, parents=True, exist_ok=True)
    if any(backup.iterdir()):
        raise StreamspkError(f"{backup} is not empty: give each backup a new folder")
    folder.make_private(backup)
    if (directory / exports.FILE).exists():
        with closing(exports.connect(directory)) as record:
            _copy_out(record, backup / exports.FILE)
    with replacing(backup / FILE) as draft:
        _copy_out(db, draft)
        with closing(connect_read_only(draft)) as copy:
            _copy_files(copies.used_files(copy), directory, backup)
    sync(backup)


def _copy_out(db: sqlite3.Connection, path: Path) -> None:
    folder.create_file(path)
    copies.copy_out(db, path)
    sync(path)


def restore(backup: Path, directory: Path, force: bool = False) -> None:
    """Makes a state what a backup holds. `force` lets it replace a state that is there."""
    if not folder.holds_state(backup):
        raise StreamspkError(f"{backup} is no backup: it has no {FILE}")
    if folder.holds_state(directory) and backup.samefile(directory):
        raise StreamspkError(f"{backup} is the state itself")
    with closing(connect_read_only(backup / FILE)) as source:
        try:
            copies.check(source)
            names = copies.used_files(source)
        except (sqlite3.DatabaseError, StreamspkError) as error:
            raise StreamspkError(f"cannot restore {backup}: {error}") from error
        folder.prepare(directory)
        with folder.daemon_lock(directory), folder.locked(directory):
            if folder.holds_state(directory) and not force:
                raise StreamspkError(
                    f"{directory} already holds a state: --force replaces it, and all that is in it"
                )
            folder.make_private(directory)
            _copy_files(names, backup, directory)
            copies.copy_in(source, directory / FILE)
            # The state's own record of exports, if it has one, is the newer.
            if (backup / exports.FILE).exists() and not (directory / exports.FILE).exists():
                with closing(connect_read_only(backup / exports.FILE)) as record:
                    copies.copy_in(record, directory / exports.FILE)
            for path in files.held_in(directory):
                if path.name not in names:
                    path.unlink()


def _copy_files(names: Collection[str], source: Path, target: Path) -> None:
    """A model or verifier can be had again, so a damaged one does not hold up the database."""
    for name in names:
        try:
            content = files.read(source / name)
        except StreamspkError as error:
            log.warning("warning: not copied: %s", error)
        else:
            files.mend(target / name, content)
