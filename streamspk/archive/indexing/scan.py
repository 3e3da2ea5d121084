"""Finds the files to index, and sorts out those that the index already has."""

import hashlib
import os
import sqlite3
import stat
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from streamspk.archive.copies import is_missing
from streamspk.audio.files import has_media_suffix, walk
from streamspk.store.index import recordings
from streamspk.store.index.rows import File, Recording
from streamspk.times import NamePattern

PREVIEW_SUFFIX = ".preview.mp3"  # the review site's copies, which may lie among the recordings
OLD_PREVIEW_SUFFIX = ".preview.ogg"  # those of 0.1.0
# What usually lies beside recordings. Any other file is opened, to see whether it holds audio.
_NOT_MEDIA = (
    ".txt .md .rttm .vtt .srt .eaf .textgrid .csv .tsv .json .jsonl .xml .html .css .js .pdf .doc"
    " .docx .xls .xlsx .jpg .jpeg .png .gif .tif .tiff .md5 .log .cue .m3u .m3u8 .pls .zip .part"
    " .partial .filepart .crdownload .tmp"
)
_SKIPPED_SUFFIXES = (*_NOT_MEDIA.split(), PREVIEW_SUFFIX, OLD_PREVIEW_SUFFIX)
_WHOLE_DIGEST_BYTES = 64 << 20
_DIGEST_PIECES = 128
_PIECE_BYTES = 1 << 16


@dataclass
class Found:
    """What a scan found. `named` files were given singly, and fail if they hold no audio."""

    files: list[File] = field(default_factory=list)
    named: set[str] = field(default_factory=set)
    passed_over: int = 0
    unreadable: list[tuple[str, str]] = field(default_factory=list)

    def note_unreadable(self, error: OSError) -> None:
        self.unreadable.append((error.filename, str(error.strerror)))


def resolved(path: Path) -> Path:
    """The spelling under which the index knows a path. A link to a file keeps its own name."""
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name


def find_files(paths: Iterable[Path], leave_out: Path) -> Found:
    """The files given and all below the folders given, each once, but none below `leave_out`."""
    found = Found()
    seen = set()
    left_out = f"{leave_out.resolve()}{os.sep}"
    for root in map(resolved, paths):
        is_folder = root.is_dir()
        if is_folder:
            names = list(walk(root, found.note_unreadable))
        else:
            names = [str(root)]
            found.named.add(str(root))
        prefix = len(str(root if is_folder else root.parent).rstrip(os.sep)) + 1
        for name in names:
            if name in seen or (is_folder and name.startswith(left_out)):
                continue
            seen.add(name)
            if is_folder and name.lower().endswith(_SKIPPED_SUFFIXES):
                found.passed_over += 1
            else:
                _add(found, name, name[prefix:])
    return found


def _add(found: Found, path: str, relative: str) -> None:
    try:
        status = os.stat(path)  # noqa: PTH116 (a Path costs more than the call)
    except OSError as error:
        cause = str(error.strerror)
    else:
        if stat.S_ISREG(status.st_mode):
            found.files.append(File(path, relative, status.st_size, status.st_mtime_ns))
            return
        cause = "not a regular file"
    if path in found.named or has_media_suffix(path):
        found.unreadable.append((path, cause))
    else:
        found.passed_over += 1


def digest_of(file: File) -> bytes:
    """A file's SHA-256. Of a large file only spread pieces count, so that it is not read twice."""
    with Path(file.path).open("rb") as source:
        if file.size <= _WHOLE_DIGEST_BYTES:
            return hashlib.file_digest(source, "sha256").digest()
        digest = hashlib.sha256()
        for piece in range(_DIGEST_PIECES + 1):
            offset = (file.size - _PIECE_BYTES) * piece // _DIGEST_PIECES
            digest.update(os.pread(source.fileno(), _PIECE_BYTES, offset))
        return digest.digest()


def is_unchanged(file: File, row: Recording) -> bool:
    """Whether a file is as it was indexed. A new date is no change, if the digest covers it all."""
    return file.is_as(row) or (
        row.size == file.size <= _WHOLE_DIGEST_BYTES and readable_digest(file) == row.digest
    )


class Moves:
    """Finds the rows of a file that has left the place where it was indexed.

    Two paths that give different air times are two broadcasts, so neither is the other moved.
    """

    def __init__(self, db: sqlite3.Connection, pattern: NamePattern | None) -> None:
        self._db = db
        self._air_time = pattern.aired if pattern else lambda _: None
        # A logger's files all have one size, so each size is looked up once.
        self._missing: dict[int, dict[bytes | None, list[bytes]]] = {}

    def earlier_rows(self, file: File) -> Sequence[Recording]:
        if file.size not in self._missing:
            by_digest = self._missing[file.size] = {}
            for row in recordings.by_size(self._db, file.size):
                if row.path and is_missing(row):
                    by_digest.setdefault(row.digest, []).append(row.path)
        missing = self._missing[file.size]
        paths = missing.get(readable_digest(file), []) if missing else []
        for path in paths:
            times = {self._air_time(file.path), self._air_time(os.fsdecode(path))}
            if len(times - {None}) < 2:
                paths.remove(path)
                return recordings.by_path(self._db, path)
        return []


def readable_digest(file: File) -> bytes:
    try:
        return digest_of(file)
    except OSError:
        return b""  # it matches nothing, so a worker will meet the error and report it
