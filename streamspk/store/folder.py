"""A state's directory: whether it holds a state, who may read it, and whether it can be written."""

import fcntl
import logging
import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from streamspk.errors import StreamspkError

log = logging.getLogger(__name__)

FILE = "streamspk.db"
MOUNTS = Path("/proc/self/mountinfo")
_SHARED = stat.S_ISGID | stat.S_IWGRP
_OUR_FILES = re.compile(
    r"(streamspk|exports)\.db(-wal|-shm|-journal)?|(model|verifier)-[0-9a-f]{16}\.(npz|onnx)"
    r"|daemon\.lock|web\.tokens|(requests|events)\.sock"
)
_NETWORK_FILE_SYSTEMS = re.compile(
    r"nfs4?|cifs|smb3|afs|ceph|lustre|gpfs|beegfs|fuse\.(sshfs|glusterfs|ceph-fuse|rclone|s3fs)"
)


class NoState(StreamspkError):
    """A directory that should hold a state does not."""


def holds_state(directory: Path) -> bool:
    return (directory / FILE).exists()


def require_state(directory: Path) -> None:
    if not holds_state(directory):
        raise NoState(f"there is no state in {directory}; `enroll`, `index` or `serve` makes one")


def file_mode(directory: Path) -> int:
    """The permissions of a state's files.

    Voiceprints are biometric data: only a setgid, group-writable state shares them, with its group.
    """
    return 0o660 if directory.stat().st_mode & _SHARED == _SHARED else 0o600


def prepare(directory: Path) -> None:
    """Makes the directory of a state that is about to be written, if there is none."""
    require_writable(directory)
    if not directory.exists():
        directory.mkdir(0o700, parents=True, exist_ok=True)


def create_file(path: Path) -> None:
    """Makes an empty file with the state's permissions, if there is none."""
    if not path.exists():
        mode = file_mode(path.parent)
        path.touch(mode)
        # Whatever the umask. SQLite gives its -wal and -shm files the same mode.
        path.chmod(mode)


def make_private(directory: Path) -> None:
    """Takes away the permissions that a state's files should not have, as after a plain `cp`.

    The directory is closed too, if it is ours and holds nothing else.
    """
    mode = file_mode(directory)
    paths = list(directory.iterdir())
    ours = [path for path in paths if _OUR_FILES.fullmatch(path.name)]
    is_closed = False
    if len(ours) == len(paths) and directory.stat().st_uid == os.geteuid():
        is_closed = _revoke(directory, 0o077 if mode == 0o600 else 0o007)
    is_closed = is_closed or not directory.stat().st_mode & stat.S_IXOTH
    for path in ours:
        with suppress(FileNotFoundError):  # SQLite's logs come and go
            is_private = _revoke(path, 0o077 & ~mode)
            if not (is_private or is_closed) and path.name == FILE:
                log.warning("warning: others can read %s, and its mode cannot be changed", path)


def _revoke(path: Path, bits: int) -> bool:
    """Clears some permissions. False if they are set, and stay so."""
    mode = stat.S_IMODE(path.stat().st_mode)
    if mode & bits:
        try:
            path.chmod(mode & ~bits)
        except OSError:
            return False
    return True


def why_read_only(directory: Path) -> str | None:
    """Why the state that is, or would be, in a directory cannot be written. None if it can."""
    if kind := _network_file_system(directory):
        return (
            f"{directory} is on a network file system ({kind}), where writing can damage a state:"
            " keep it on a local disk. `backup` and `restore` move one"
        )
    paths = (directory, directory / FILE)
    if holds_state(directory) and not all(os.access(path, os.W_OK) for path in paths):
        return f"the state {directory} is read-only"
    return None


def require_writable(directory: Path) -> None:
    if reason := why_read_only(directory):
        raise StreamspkError(reason)


def _network_file_system(directory: Path) -> str | None:
    """The type of the directory's file system, if Linux lists it and it is a network's."""
    with suppress(OSError):
        device = next(up for up in (directory, *directory.parents) if up.exists()).stat().st_dev
        for line in MOUNTS.read_text(errors="replace").splitlines():
            mount, _, source = line.partition(" - ")
            kind = source.partition(" ")[0]
            is_here = f" {os.major(device)}:{os.minor(device)} " in mount
            if is_here and _NETWORK_FILE_SYSTEMS.fullmatch(kind):
                return kind
    return None


@contextmanager
def locked(directory: Path) -> Iterator[None]:
    """Keeps other processes from opening the state meanwhile."""
    handle = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX)
        yield
    finally:
        os.close(handle)


@contextmanager
def daemon_lock(directory: Path) -> Iterator[None]:
    """Holds the place of the state's one daemon. Raises if it is taken."""
    create_file(directory / "daemon.lock")
    handle = os.open(directory / "daemon.lock", os.O_RDONLY)
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StreamspkError(f"a daemon is already running for the state {directory}") from None
        yield
    finally:
        os.close(handle)
