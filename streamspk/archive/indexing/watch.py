"""Watches drop folders for files that have been fully written."""

import fcntl
import signal
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from streamspk.archive.indexing.scan import Found, find_files
from streamspk.store.index.rows import File

_IDLE_PER_SCAN = 20  # a large tree is scanned less often


def arrivals(paths: Sequence[Path], settle_s: float, leave_out: Path) -> Iterator[Found]:
    """Forever gives the files that are new or changed, have stood still for `settle_s`, and have no writer.

    It polls: file system events do not cross the network mounts that drop folders are often on.
    """
    since: dict[File, float] = {}
    taken: set[File] = set()
    told: set[tuple[str, str]] = set()
    while True:
        began = time.monotonic()
        found = find_files(paths, leave_out)
        since = {file: since.get(file, began) for file in found.files}
        taken &= since.keys()
        still = [
            file for file, seen in since.items() if file not in taken and began - seen >= settle_s
        ]
        ready = [file for file in still if file.size and not _has_writer(file)]
        unreadable = [entry for entry in found.unreadable if entry not in told]
        told = set(found.unreadable)
        pause_s = max(min(settle_s / 2, 1), _IDLE_PER_SCAN * (time.monotonic() - began), 0.05)
        if ready or unreadable:
            taken.update(ready)
            yield replace(found, files=ready, passed_over=0, unreadable=unreadable)
        time.sleep(pause_s)


def _has_writer(file: File) -> bool:
    """Linux refuses a read lease on a file that is open for writing. It answers only the file's owner, or root."""
    try:
        with Path(file.path).open("rb") as opened:
            # A writer that comes while the lease is held raises this signal, which does nothing, and not SIGIO.
            fcntl.fcntl(opened, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(opened, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except BlockingIOError:
        return _is_local(file)
    except OSError:
        pass
    return False


def _is_local(file: File) -> bool:
    """NFS and SMB also refuse the lease whenever their server has not delegated the file."""
    mounts = [
        line.split()[1:3] for line in Path("/proc/mounts").read_text(errors="replace").splitlines()
    ]
    real = Path(file.path).resolve()
    holding = [
        (len(point), kind)
        for point, kind in mounts
        if real.is_relative_to(point.replace(r"\040", " "))
    ]
    return not max(holding, default=(0, ""))[1].startswith(("nfs", "cifs", "smb"))
