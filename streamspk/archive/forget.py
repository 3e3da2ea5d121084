"""Drops recordings from the index."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from streamspk.archive.copies import is_missing
from streamspk.archive.indexing.scan import resolved
from streamspk.archive.search.lookup import find_file
from streamspk.speakers.erase import finish_erasing
from streamspk.state.directory import State
from streamspk.store import setup
from streamspk.store.index import contents, corrections, recordings
from streamspk.store.index.rows import Recording, as_text


class Forgetting(NamedTuple):
    """What forgetting a file or a live run deletes, and the copies of its audio that stay."""

    name: str
    rows: list[Recording]
    content_ids: list[int]
    corrections: int
    copies: list[Recording]


def plan(state: State, given: str) -> Forgetting:
    """What `forget` would do. A file that is in the index no more may have left corrections."""
    db = state.db
    path = os.fsencode(resolved(Path(given)))
    is_only_remembered = contents.left_at(db, path) and not recordings.by_path(db, path)
    rows = [] if is_only_remembered else find_file(recordings.listed(db), given)
    path = (rows[0].path or b"") if rows else path
    held = {row.content_id for row in rows}
    copies = [row for row in recordings.holding(db, held) if row not in rows]
    lost = sorted(held - {row.content_id for row in copies}) + contents.left_at(db, path)
    count = sum(len(corrections.of_content(db, content)) for content in lost)
    return Forgetting(rows[0].name if rows else as_text(path), rows, lost, count, copies)


def forget(state: State, given: str, max_corrections: int) -> Forgetting | None:
    """Erases a file or a live run from the state's bytes, unless that costs more corrections."""
    with state.transaction() as db:
        doomed = plan(state, given)
        if doomed.corrections > max_corrections:
            return None
        recordings.forget(db, [row.id for row in doomed.rows])
        contents.delete(db, doomed.content_ids)
        setup.set_unerased(db, True)
    finish_erasing(state)
    return doomed


def missing_below(state: State, paths: Sequence[Path]) -> list[Recording]:
    """The recordings at or below these paths whose files are gone."""
    below = tuple(os.fsencode(resolved(path)).rstrip(b"/") + b"/" for path in paths)
    return [
        row
        for row in recordings.files(state.db)
        if row.path and (row.path + b"/").startswith(below) and is_missing(row)
    ]


def forget_missing(state: State, paths: Sequence[Path]) -> tuple[int, int]:
    """Drops the recordings that `missing_below` gives. Their corrections wait for their audio.

    Gives the number of recordings, and of the corrections that no other copy carries.
    """
    rows = missing_below(state, paths)
    for row in rows:
        with state.transaction() as db:
            recordings.forget(db, [row.id])
    aside = corrections.count_aside(state.db, {row.content_id for row in rows})
    return sum(row.status != "passed over" for row in rows), aside
