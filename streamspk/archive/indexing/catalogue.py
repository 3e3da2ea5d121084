"""Finds the files that a catalogue's rows are about, and says which rows and names fit nothing."""

import difflib
import logging
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

from streamspk.errors import StreamspkError
from streamspk.labels.catalogue import Row, read_catalogue
from streamspk.names import folded, name_key
from streamspk.speaker_count import ANY_COUNT, SpeakerCount
from streamspk.store.index.rows import File

log = logging.getLogger(__name__)

_Parts: TypeAlias = tuple[str, ...]
_MAX_NOTES = 10  # of each kind


class Entry(NamedTuple):
    """What the user says of a file. None leaves that as it was."""

    people: tuple[str, ...] | None = None  # empty: anybody
    speakers: SpeakerCount | None = None


def _parts(path: str) -> _Parts:
    """A path's parts, however a system or a typist spells it."""
    parts = folded(path).replace("\\", "/").split("/")
    return tuple(part for part in parts if part not in ("", "."))


class _Files:
    """Looks files up by their paths, or by any end of those, with or without the suffix."""

    def __init__(self, files: Iterable[File]) -> None:
        self._paths = set[str]()
        self._by_end = defaultdict[_Parts, list[File]](list)
        self._by_stem = defaultdict[_Parts, list[File]](list)
        for file in files:
            self._paths.add(file.path)
            stem = os.path.splitext(file.path)[0]  # noqa: PTH122
            for table, parts in ((self._by_end, _parts(file.path)), (self._by_stem, _parts(stem))):
                for first in range(len(parts)):
                    table[parts[first:]].append(file)

    def find(self, cell: str, folder: Path) -> list[str]:
        """The paths that a cell may mean. `folder` is the catalogue's."""
        exact = os.path.normpath(folder / cell.replace("\\", "/"))
        if exact in self._paths:
            return [exact]
        parts = _parts(cell)
        found = self._by_end.get(parts) or self._by_stem.get(parts) or []
        as_typed = [file for file in found if file.path.endswith(f"/{cell}")]
        if not found and (cell.startswith(("/", "\\", "~", "..")) or cell[1:2] == ":"):
            found = self._on_another_machine(parts)
        return [file.path for file in as_typed or found]

    def _on_another_machine(self, parts: _Parts) -> list[File]:
        """The files that agree with a whole path at least from the indexed folder on."""
        for first in range(1, len(parts)):
            ending = self._by_end.get(parts[first:], [])
            if found := [file for file in ending if file.relative.count("/") < len(parts) - first]:
                return found
        return []


class Catalogue:
    """A catalogue that has been read. `enrolled` are the speakers' names."""

    def __init__(
        self, path: Path, enrolled: Sequence[str], warn: Callable[[str], object] = log.warning
    ) -> None:
        self._warn = warn
        self._path = path
        self._enrolled = {name_key(name): name for name in enrolled}
        self._rows = read_catalogue(path, enrolled)
        if not self._rows:
            warn(f"{path}: there are no rows below its header")

    def entries(self, files: Iterable[File], expect_all: bool = True) -> dict[str, Entry]:
        """Each file's entry, by its path. Several rows for one file add up.

        It warns of names that are not enrolled, of rows that could be several files and, with
        `expect_all`, of rows that are none.
        """
        lookup = _Files(files)
        folder = self._path.parent.resolve()
        entries: dict[str, Entry] = {}
        unused = []
        for row in self._rows:
            paths = lookup.find(row.file, folder) if row.file else []
            # One name in one folder is one recording, such as a master beside its MP3.
            if len({path.rpartition("/")[0] for path in paths}) > 1:
                others = f"{paths[0]} or {paths[-1]}"
                unused.append(f"line {row.line}: '{row.file}' could be {others}: give its folder")
                continue
            if not paths and expect_all:
                unused.append(f"line {row.line}: '{row.file}' matches none of the files")
            for path in paths:
                entries[path] = self._joined(entries.get(path), row)
        for note in (*_capped(unused, "rows left out"), *self._unknown_names(entries.values())):
            self._warn(f"{self._path}: {note}")
        return entries

    def _joined(self, earlier: Entry | None, row: Row) -> Entry:
        if earlier is None:
            return Entry(row.people, row.speakers)
        counts = {earlier.speakers, row.speakers} - {ANY_COUNT}
        if len(counts) > 1:
            raise StreamspkError(
                f"{self._path}: line {row.line} gives '{row.file}' another count than a line above"
            )
        people = None if row.people is None else (*(earlier.people or ()), *row.people)
        return Entry(people, counts.pop() if counts else ANY_COUNT)

    def _unknown_names(self, entries: Iterable[Entry]) -> Iterator[str]:
        """Guests are often not enrolled, so those that look like slips of the pen come first."""
        names = {name_key(name): name for entry in entries for name in entry.people or ()}
        slips = []
        others = []
        for key, name in names.items():
            if key in self._enrolled:
                continue
            if near := difflib.get_close_matches(key, self._enrolled, 1, 0.75):
                meant = self._enrolled[near[0]]
                slips.append(f"nobody is enrolled as '{name}'; did you mean '{meant}'?")
            else:
                others.append(f"nobody is enrolled as '{name}' yet")
        yield from _capped(slips + others, "names that are not enrolled")


def _capped(notes: list[str], what: str) -> list[str]:
    more = len(notes) - _MAX_NOTES
    return [*notes[:_MAX_NOTES], f"and {more:,} more {what}"] if more > 1 else notes
