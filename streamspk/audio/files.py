"""Finds files in folder trees, and tells which are named like recordings."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path

from streamspk.audio.input.raw import RAW_FORMATS
from streamspk.errors import StreamspkError

_SUFFIXES = (
    "wav wave bwf rf64 w64 aif aiff aifc au snd caf sph flac ape wv tta mp3 mp2 mpa aac ac3 eac3 "
    "dts m4a m4b ogg oga opus spx amr awb wma ra mka mp4 m4v mov 3gp mkv webm ogv wmv asf avi flv "
    "mxf dv mpg mpeg vob ts mts m2t m2ts rm"
)
MEDIA_SUFFIXES = frozenset(f".{suffix}" for suffix in (*_SUFFIXES.split(), *RAW_FORMATS))


def has_media_suffix(path: str | Path) -> bool:
    """Whether the path is named like audio or video. The file is not opened."""
    return os.path.splitext(path)[1].lower() in MEDIA_SUFFIXES  # noqa: PTH122


def _raise_error(error: OSError) -> None:
    raise StreamspkError(f"{error.filename}: {error.strerror}") from error


def walk(folder: Path, on_error: Callable[[OSError], None] = _raise_error) -> Iterator[str]:
    """Yields every file below a folder, in order of name, leaving out hidden ones.

    Each folder is entered once. Links to folders are followed last, so that a new link renames
    nothing. `on_error` is called for a folder that cannot be listed. Paths are strings, which cost
    less than `Path` objects in a large archive.
    """
    entered = set()
    waiting = [str(folder)]  # not `os.walk`, which recurses up to Python 3.11
    linked = deque[str]()
    while waiting or linked:
        parent = waiting.pop() if waiting else linked.popleft()
        try:
            status = os.stat(parent)  # noqa: PTH116
            # Some network file systems number no inodes.
            identity = (status.st_dev, status.st_ino or os.path.realpath(parent))
            if identity in entered:
                continue
            entered.add(identity)
            with os.scandir(parent) as listing:
                entries = [entry for entry in listing if not entry.name.startswith(".")]
        except OSError as error:
            on_error(error)
            continue
        folders = {entry.path for entry in entries if _is_folder(entry)}
        yield from sorted(entry.path for entry in entries if entry.path not in folders)
        links = {entry.path for entry in entries if entry.path in folders and entry.is_symlink()}
        waiting += sorted(folders - links, reverse=True)
        linked += sorted(links)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # such as a link to itself
        return False


def media_files(folder: Path) -> list[Path]:
    """The files below a folder that are named like audio or video."""
    return [Path(path) for path in walk(folder) if has_media_suffix(path)]
