"""Labelled files for a classifier, from folders or from a table."""

from pathlib import Path
from typing import NamedTuple

from streamspk.audio.clips import speaker_folders
from streamspk.errors import StreamspkError
from streamspk.labels.tables import path_in, read_rows
from streamspk.names import name_key


class LabelledFile(NamedTuple):
    """An utterance's file, with its class."""

    path: Path
    label: str
    sex: str = ""


def _from_table(table: Path, columns: list[str]) -> list[LabelledFile]:
    """The rows after the first line that names all the columns."""
    rows = iter(read_rows(table))
    headings = (list(map(name_key, cells)) for _, cells in rows)
    header = next((keys for keys in headings if set(columns) <= set(keys)), None)
    if header is None:
        raise StreamspkError(f"{table} needs a header line with the columns {', '.join(columns)}")
    found = []
    for number, cells in rows:
        if any(cells[len(header) :]):
            raise StreamspkError(
                f"{table}, line {number}: more cells than the header has; quote a cell with spaces"
            )
        row = dict(zip(header, cells, strict=False))
        if missing := [column for column in columns if not row.get(column)]:
            raise StreamspkError(f"{table}, line {number}: no {missing[0]}")
        path = path_in(table.parent, row["file"])
        if not path.is_file():
            raise StreamspkError(f"{table}, line {number}: there is no file {path}")
        found.append(LabelledFile(path, *(row[column] for column in columns[1:])))
    return found


def read_labels(source: Path, with_sex: bool) -> list[LabelledFile]:
    """Reads a table of file, label and sex, or a folder of LABEL/FILE or SEX/LABEL/FILE.

    Labels that differ only in case or spacing are one, spelled as it first was.
    """
    if not source.is_dir():
        found = _from_table(source, ["file", "label", "sex"] if with_sex else ["file", "label"])
    else:
        parents = (
            {sex: source / sex for sex in speaker_folders(source)} if with_sex else {"": source}
        )
        found = [
            LabelledFile(file, label, sex)
            for sex, parent in parents.items()
            for label, files in speaker_folders(parent).items()
            for file in files
        ]
    labels = {name_key(row.label): row.label for row in reversed(found)}
    sexes = {name_key(row.sex): row.sex for row in reversed(found)}
    return [
        LabelledFile(row.path, labels[name_key(row.label)], sexes[name_key(row.sex)])
        for row in found
    ]
