"""Lays a content's corrections over the turns of a recording that holds it."""

import sqlite3
from collections.abc import Iterable

from streamspk.archive.indexing.outline import is_same_audio
from streamspk.archive.overlay import around, overlay
from streamspk.store.index import contents
from streamspk.store.index.corrections import Correction
from streamspk.store.index.rows import Recording, StoredTurn
from streamspk.store.index.turns import replace_turns, stored


def fits(correction: Correction, levels: bytes) -> bool:
    """Whether the audio that a correction was made on is at the same place in this outline."""
    return is_same_audio(correction.levels, around(levels, correction.start, correction.end))


def carry_over(
    corrections: Iterable[Correction], turns: Iterable[StoredTurn], levels: bytes
) -> list[StoredTurn]:
    """The turns, with the corrections that fit the outline laid over them."""
    return overlay(turns, (each for each in corrections if fits(each, levels)))


def lay_over_stored(
    db: sqlite3.Connection, recording: Recording, corrections: Iterable[Correction]
) -> None:
    """The same for a file that is in the index, in the caller's transaction."""
    levels = contents.levels(db, recording.content_id) or b""
    if recording.has_turns:
        replace_turns(db, recording.id, carry_over(corrections, stored(db, recording.id), levels))
