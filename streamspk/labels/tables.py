"""Reads the small tables that users write: trial lists and lists of labels."""

import csv
import os
import unicodedata
from pathlib import Path

from streamspk.errors import StreamspkError


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise StreamspkError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError:
        raise StreamspkError(f"{path}: not UTF-8 text; save it as UTF-8") from None


def read_rows(path: Path) -> list[tuple[int, list[str]]]:
    """Each line's number and cells.

    Tabs, semicolons, commas or spaces part the cells. `#` begins a comment line.
    """
    lines = {
        number: line
        for number, line in enumerate(read_text(path).splitlines(), 1)
        if line.strip() and not line.lstrip().startswith("#")
    }
    delimiter = _delimiter(list(lines.values()))
    rows = []
    for number, line in lines.items():
        try:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        except csv.Error as error:
            raise StreamspkError(f"{path}: {error}") from None
        if "".join(cells).strip():
            rows.append((number, [cell.strip() for cell in cells]))
    return rows


def _delimiter(lines: list[str]) -> str:
    """The first of the usual delimiters that most lines have, or else a space."""
    for mark in "\t;,":
        if 2 * sum(mark in line for line in lines) > len(lines):
            return mark
    return " "


def path_in(folder: Path, cell: str) -> Path:
    """The path that a cell names, from `folder`. It may have backslashes or macOS's accents."""
    slashed = cell.replace("\\", "/")
    for text in (cell, *(unicodedata.normalize(form, slashed) for form in ("NFC", "NFD"))):
        if os.path.lexists(folder / text):
            return folder / text
    return folder / cell
