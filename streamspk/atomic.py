"""Files that appear whole or not at all."""

import fcntl
import os
import re
import secrets
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO

from streamspk.errors import StreamspkError

_DRAFT_STEM = re.compile(r"\.[0-9a-f]{12}")
_OPEN_FILES = Path("/proc/self/fd")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a hidden name to write to, which becomes `path` if the block raises nothing.

    It is for writers that need a name. A killed process leaves the draft: prefer `writing`.
    """
    draft = path.with_name(f".{secrets.token_hex(6)}{path.suffix}")
    try:
        # One by one: `mkdir(parents=True)` recurses, and fails in a tree 1,000 folders deep.
        for folder in reversed(list(takewhile(lambda up: not up.is_dir(), path.parents))):
            folder.mkdir(exist_ok=True)
        yield draft
        draft.replace(path)
    except OSError as error:
        raise StreamspkError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        with suppress(OSError):
            draft.unlink()


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    """Gives an open file, which becomes `path` if the block raises nothing.

    Where the system allows, it has no name until it is whole, so a killed process leaves nothing.
    """
    with ExitStack() as stack, replacing(path) as draft:
        nameless = _nameless_file(path.parent)
        file = stack.enter_context(nameless or draft.open("xb"))
        with suppress(OSError):
            fcntl.flock(file, fcntl.LOCK_EX)  # tells `remove_drafts` that its writer lives
        yield file
        file.flush()
        if nameless:
            # Only with a `dir_fd`, which an absolute path ignores, does Python follow the link.
            os.link(_OPEN_FILES / str(file.fileno()), draft, src_dir_fd=file.fileno())


def _nameless_file(folder: Path) -> BinaryIO | None:
    if hasattr(os, "O_TMPFILE") and _OPEN_FILES.is_dir():
        with suppress(OSError):
            return os.fdopen(os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666), "wb")
    return None


def write_file(path: Path, content: str | bytes) -> None:
    with writing(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def remove_drafts(folder: Path, suffixes: Collection[str]) -> None:
    """Deletes the drafts with these suffixes that killed processes have left in a folder."""
    for path in folder.glob(".*"):
        if path.suffix in suffixes and _DRAFT_STEM.fullmatch(path.stem):
            with suppress(OSError), path.open("r+b") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                path.unlink()


def sync(path: Path) -> None:
    """Waits until a file, or a folder's list of names, is on the disk."""
    handle = os.open(path, os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)
