"""Watches drop folders for files that have been fully written."""

import fcntl
import signal
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from streamspk.archive.indexing.scan import Found, find_files
from streamspk.store.index.rows import File

_MOUNTS = Path("/proc/mounts")
_IDLE_PER_SCAN = 20  # a large tree is scanned less often


def arrivals(paths: Sequence[Path], settle_s: float, leave_out: Path) -> Iterator[Found]:
    """Forever gives the new and changed files that have stood still and have no writer.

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
    """Whether some process is known to have the file open for writing.

    Linux refuses a read lease on such a file, but answers only its owner or root. Other systems
    have no leases. There, a file only has to stand still.
    """
    if not hasattr(fcntl, "F_SETLEASE") or not hasattr(fcntl, "F_SETSIG"):
        return False
    try:
        with Path(file.path).open("rb") as opened:
            # A writer that comes during the lease then raises SIGURG, which is harmless, not SIGIO.
            fcntl.fcntl(opened, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(opened, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except BlockingIOError:
        return _is_local(file)
    except OSError:
        pass
    return False


def _is_local(file: File) -> bool:
    """Whether the file is known to be on neither NFS nor SMB, which refuse leases anyway."""
    try:
        mounts = _MOUNTS.read_text(errors="replace").splitlines()
    except OSError:
        return False
    real = Path(file.path).resolve()
    holding = [(0, "")]
    for line in mounts:
        _, point, kind, *_ = line.split()
        if real.is_relative_to(point.replace(r"\040", " ")):
            holding.append((len(point), kind))
    _, kind = max(holding)
    return not kind.startswith(("nfs", "cifs", "smb"))
