"""Reads a catalogue: a spreadsheet that says who may be in each recording, and how many speak."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from enum import Enum
from pathlib import Path
from typing import NamedTuple

from streamspk.errors import StreamspkError
from streamspk.labels.tables import read_text
from streamspk.names import is_reserved, name_key
from streamspk.speaker_count import ANY_COUNT, SpeakerCount, parse_count


class _Column(Enum):
    """The kinds of column, each with the pattern of its headings."""

    FILE = r"(audio ?)?(file ?(name|path)?|path)s?"
    RECORDING = r"recordings?"  # it may be a title, so it counts only where there is no FILE
    PEOPLE = (
        r"(possible )?(people|persons?|who|speaker names?|participants?|presenters?|(co ?)?hosts?"
        r"|guests?|interviewers?|interviewees?|names)( ?\d+)?|speaker ?\d+"
    )
    COUNT = r"(speakers? |people )?count|(number|num|no|n)( of)? (speakers|people)"
    SPEAKERS = r"speakers?"  # a count or names


_DELIMITERS = ",;\t"
_MAX_HEADER_LINE = 30
_END = "\x04"  # put after the last line, where a quote that is left open takes it in
_BETWEEN_NAMES = re.compile(r"[;|\r\n]")
_MAYBE_BETWEEN_NAMES = re.compile(r",| (?:and|&|/|\+) ")
_NOT_KNOWN = {"", "?", "-", "\u2013", "n/a", "#n/a", "unknown"}
_DATE_HINT = "a spreadsheet takes 2-4 for a date, so type it as '2 to 4'"


class Row(NamedTuple):
    """A catalogue's row. None stands for a column that the catalogue does not have."""

    line: int
    file: str
    people: tuple[str, ...] | None  # empty: anybody
    speakers: SpeakerCount | None


def read_catalogue(path: Path, enrolled: Collection[str] = ()) -> list[Row]:
    """The rows below the header. `enrolled` tells which commas are part of a name."""
    text = read_text(path)
    keys = set(map(name_key, enrolled))
    try:
        columns, lines = _find_header(text)
        lines = [(number, cells) for number, cells in lines if _columns(cells) != columns]
        for place, kind in enumerate(columns):
            if kind is _Column.SPEAKERS:
                cells = [own[place] for _, own in lines if place < len(own)]
                is_count = _Column.COUNT not in columns and not _holds_names(cells, keys)
                columns[place] = _Column.COUNT if is_count else _Column.PEOPLE
        return [_row(number, cells, columns, keys) for number, cells in lines]
    except (StreamspkError, csv.Error) as error:
        raise StreamspkError(f"{path}: {error}") from None


def _lines(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not empty, with the number of its first line."""
    source = io.StringIO(f"{text}\n{_END}")
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True)
    number = 1
    for cells in reader:
        if cells == [_END]:
            return
        if cells and cells[-1].endswith(_END):
            raise StreamspkError(f"line {number} opens a quote that never closes")
        if "".join(cells).strip():
            yield number, [cell.strip() for cell in cells]
        number = reader.line_num + 1


def _columns(headings: list[str]) -> list[_Column | None]:
    words = (re.sub(r"[\W_]+", " ", name_key(text).replace("(s)", "s")) for text in headings)
    return [
        next((kind for kind in _Column if re.fullmatch(kind.value, text.strip())), None)
        for text in words
    ]


def _find_header(text: str) -> tuple[list[_Column | None], list[tuple[int, list[str]]]]:
    """The columns, and the rows below their headings. A title may stand above those."""
    for delimiter in _DELIMITERS:
        lines = _lines(text, delimiter)
        for number, cells in lines:
            columns = _columns(cells)
            naming = {_Column.FILE, _Column.RECORDING}
            if naming.intersection(columns) and set(columns) - naming - {None}:
                return columns, list(lines)
            if number >= _MAX_HEADER_LINE:
                break
    raise StreamspkError("no header: name one column 'file', and another 'people' or 'count'")


def _holds_names(cells: list[str], enrolled: Collection[str]) -> bool:
    """Whether any cell is an enrolled name or has no digit, which a count or a date would have."""
    keys = set(map(name_key, cells)) - _NOT_KNOWN - {"any"}
    return any(key in enrolled or not re.search(r"\d", key) for key in keys)


def _row(
    number: int, cells: list[str], columns: list[_Column | None], enrolled: Collection[str]
) -> Row:
    if any(cells[len(columns) :]):
        raise StreamspkError(
            f"line {number} has more cells than the header: put several names in one quoted cell"
        )
    cells = cells + [""] * len(columns)

    def under(kind: _Column) -> list[str]:
        return [cell for cell, own in zip(cells, columns, strict=False) if own is kind]

    people = count = None
    if listed := under(_Column.PEOPLE):
        people = tuple(name for cell in listed for name in _names(cell, enrolled))
    if counts := under(_Column.COUNT):
        try:
            count = ANY_COUNT if name_key(counts[0]) in _NOT_KNOWN else parse_count(counts[0])
        except StreamspkError as error:
            hint = f"; {_DATE_HINT}" if re.search(r"\d[-/. ]|[-/. ]\d", counts[0]) else ""
            raise StreamspkError(f"line {number}: {error}{hint}") from None
    return Row(number, (under(_Column.FILE) or under(_Column.RECORDING))[0], people, count)


def _names(cell: str, enrolled: Collection[str]) -> list[str]:
    """Commas part names too, unless the cell has semicolons or is one enrolled name."""
    names = _BETWEEN_NAMES.split(cell)
    if len(names) == 1 and name_key(cell) not in enrolled:
        names = _MAYBE_BETWEEN_NAMES.split(cell)
    return [n.strip() for n in names if name_key(n) not in _NOT_KNOWN and not is_reserved(n)]
