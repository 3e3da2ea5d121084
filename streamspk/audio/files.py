"""Finds files in folder trees, and tells which are named like recordings."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from streamspk.errors import StreamspkError

_SUFFIXES = (
    "wav wave bwf rf64 w64 aif aiff aifc au snd caf sph flac ape wv tta mp3 mp2 mpa aac ac3 eac3 "
    "dts m4a m4b ogg oga opus spx amr wma ra mka mp4 m4v mov 3gp mkv webm ogv wmv asf avi flv mxf "
    "dv mpg mpeg vob ts mts m2ts rm"
)
MEDIA_SUFFIXES = frozenset(f".{suffix}" for suffix in _SUFFIXES.split())


def has_media_suffix(path: str | Path) -> bool:
    """Whether the path is named like audio or video. The file is not opened."""
    return os.path.splitext(path)[1].lower() in MEDIA_SUFFIXES  # noqa: PTH122


def _raise_error(error: OSError) -> None:
    raise StreamspkError(f"{error.filename}: {error.strerror}") from error


def walk(folder: Path, on_error: Callable[[OSError], None] = _raise_error) -> Iterator[str]:
    """Yields every file below a folder, in order of name, leaving out hidden ones.

    Links are followed, and each folder is entered once. `on_error` is called for a folder that
    cannot be listed. Paths are strings, which cost less than `Path` objects in a large archive.
    """
    entered = set()
    for parent, folders, files in os.walk(folder, onerror=on_error, followlinks=True):
        real_path = os.path.realpath(parent)
        if real_path in entered:
            folders.clear()
            continue
        entered.add(real_path)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (f"{parent}{os.sep}{name}" for name in sorted(files) if not name.startswith("."))


def media_files(folder: Path) -> list[Path]:
    """The files below a folder that are named like audio or video."""
    return [Path(path) for path in walk(folder) if has_media_suffix(path)]
