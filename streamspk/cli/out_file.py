"""Where a command's one result goes: stdout, or a file that is ours to write."""

import hashlib
import os
import sys
from contextlib import suppress
from pathlib import Path

from streamspk.atomic import writing
from streamspk.errors import StreamspkError

# An extended attribute with the digest of what we wrote: there may be no state to remember it.
_MARK = "user.streamspk.sha256"


class OutFile:
    """Made before the work, so that a wrong place fails at once. `path` is None for stdout."""

    def __init__(self, path: Path | None, force: bool) -> None:
        self.path = None if path == Path("-") else path
        self._force = force
        self._check()

    def _check(self) -> None:
        path = self.path
        if path is None:
            return
        if path.is_dir():
            raise StreamspkError(f"{path} is a folder: give --out a file's name")
        if path.is_file() and not (self._force or _is_ours(path)):
            raise StreamspkError(
                f"kept {path}: streamspk did not write it, or it has been edited."
                " Choose another name, or let --force replace it"
            )
        nearest = next(up for up in (path, *path.absolute().parents) if up.exists())
        if not os.access(nearest, os.W_OK) or not (nearest == path or nearest.is_dir()):
            raise StreamspkError(f"cannot write to {path}")

    def write(self, text: str) -> None:
        content = text.encode(errors="surrogateescape")
        if self.path is None:
            sys.stdout.flush()
            sys.stdout.buffer.write(content)
            return
        self._check()
        if self.path.exists() and not self.path.is_file():  # a pipe or a device
            self.path.write_bytes(content)
            return
        with writing(self.path.resolve()) as file:
            file.write(content)
            with suppress(OSError, AttributeError):
                os.setxattr(file.fileno(), _MARK, hashlib.sha256(content).hexdigest().encode())


def _is_ours(path: Path) -> bool:
    """Whether the file is empty, or as we wrote it."""
    with suppress(OSError, AttributeError):
        if not path.stat().st_size:
            return True
        return os.getxattr(path, _MARK) == hashlib.sha256(path.read_bytes()).hexdigest().encode()
    return False
