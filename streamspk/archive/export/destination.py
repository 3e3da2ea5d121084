"""The folder that an export goes to, in which only our own files are replaced or deleted."""

from collections.abc import Callable
from pathlib import Path
from typing import Self, TypeAlias

from streamspk.atomic import remove_drafts, write_file
from streamspk.labels.formats import LABEL_FORMATS
from streamspk.state.directory import State
from streamspk.store import exports

# Says from its text whether a file is an export of 0.1.0, which kept no record of them.
ReleasedTest: TypeAlias = Callable[[str], bool]

_SUFFIXES = {".csv", ".jsonl", ".html", ".css", ".js", ".mp3", ".ogg"}
_SUFFIXES |= {format_.suffix for format_ in LABEL_FORMATS.values()}


class Destination:
    """Writes exports. `kept` lists the files that were in the way, and were left as they are.

    With `force`, they are replaced.
    """

    def __init__(self, state: State, folder: Path, force: bool = False) -> None:
        self.folder = folder
        self.kept: list[Path] = []
        self._force = force
        self._record = exports.connect(state.path)
        self._swept: set[Path] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._record.close()

    def is_recorded(self, path: Path, content: bytes) -> bool:
        """Whether this state wrote the content."""
        return exports.has_written(self._record, path, content)

    def may_replace(self, path: Path, is_released: ReleasedTest) -> bool:
        """Whether the path is free, or holds an export that nobody has edited. If not, notes it."""
        if self._force or not (path.is_symlink() or path.exists()):
            return True
        if (content := read_or_none(path)) is not None:
            if self.is_recorded(path, content):
                return True
            is_old = exports.predates_record(self._record, path, path.stat().st_mtime)
            if is_old and is_released(content.decode(errors="replace")):
                return True
        self.kept.append(path)
        return False

    def write(self, path: Path, text: str, is_released: ReleasedTest) -> bool:
        """Writes a file whole or not at all. False if another's file is in the way."""
        if path.parent not in self._swept:
            self._swept.add(path.parent)
            remove_drafts(path.parent, _SUFFIXES)
        content = text.encode()
        old = read_or_none(path)
        if old != content and not self.may_replace(path, is_released):
            return False
        exports.note(self._record, path, content, None if self._force else old)
        if old != content:
            write_file(path, content)
        return True

    def remove(self, path: Path, is_released: ReleasedTest) -> None:
        if self.may_replace(path, is_released):
            path.unlink(missing_ok=True)


def read_or_none(path: Path) -> bytes | None:
    """A regular file's content, if it can be read."""
    try:
        return path.read_bytes() if path.is_file() else None
    except OSError:
        return None
