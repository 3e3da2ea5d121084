"""Reads the small tables that users write: trial lists and lists of labels."""

import csv
import os
import unicodedata
from pathlib import Path

from streamspk.errors import StreamspkError


def read_rows(path: Path) -> list[tuple[int, list[str]]]:
    """Each line's number and cells. Tabs, semicolons, commas or spaces part the cells; `#` begins a comment line."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise StreamspkError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    kept = [
        (number, line)
        for number, line in enumerate(lines, 1)
        if line.strip() and line.lstrip()[0] != "#"
    ]
    delimiter = next(
        (mark for mark in "\t;," if 2 * sum(mark in line for _, line in kept) > len(kept)), " "
    )
    try:
        rows = [
            (n, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)))
            for n, line in kept
        ]
    except csv.Error as error:
        raise StreamspkError(f"{path}: {error}") from None
    return [
        (number, [cell.strip() for cell in cells])
        for number, cells in rows
        if "".join(cells).strip()
    ]


def path_in(folder: Path, cell: str) -> Path:
    """A relative path starts from `folder`, and may be written as on Windows or with macOS's accents."""
    spellings = (
        cell,
        *(unicodedata.normalize(form, cell.replace("\\", "/")) for form in ("NFC", "NFD")),
    )
    return next(
        (folder / text for text in spellings if os.path.lexists(folder / text)), folder / cell
    )
