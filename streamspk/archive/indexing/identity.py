"""Finds which of the index's contents a recording holds, and so which corrections are its own."""

import logging
import sqlite3
from collections.abc import Sequence

from streamspk.archive.indexing.carry_over import fits, lay_over_stored
from streamspk.archive.indexing.sameness import SLACK, is_same_content, shape
from streamspk.archive.overlay import around
from streamspk.store.database import transaction
from streamspk.store.index import contents, corrections, recordings
from streamspk.store.index.contents import Content
from streamspk.store.index.corrections import Correction

log = logging.getLogger(__name__)

_BATCH = 20  # contents in one transaction: the daemon waits for the write lock meanwhile


def _find(db: sqlite3.Connection, content: Content, near: Sequence[int]) -> int | None:
    candidates = contents.candidates(db, content, near)
    return next((found for found, known in candidates if is_same_content(known, content)), None)


def content_id(db: sqlite3.Connection, content: Content) -> int:
    """The id of this audio, which is added if it is new."""
    own_shape = shape(content)
    found = _find(db, content, contents.nearest(db, content.samples, SLACK, own_shape))
    if found is None:
        found = contents.add(db, content)
        contents.set_shape(db, found, own_shape)
    return found


def earlier_corrections(
    db: sqlite3.Connection, path: bytes, held: Sequence[int]
) -> list[Correction]:
    """The corrections of contents that a file has held until now, and those that it left aside."""
    found = [each for content in held for each in corrections.of_content(db, content)]
    for content in contents.left_at(db, path):
        found += [each for each in corrections.of_content(db, content) if not each.handed_on]
    return sorted(found, reverse=True)  # of two for one stretch, the later is handed on


def inherit(db: sqlite3.Connection, content: int, earlier: Sequence[Correction]) -> None:
    """Gives an edited file's audio those earlier corrections whose stretches it still has."""
    levels = contents.levels(db, content) or b""
    own = {correction.id for correction in corrections.of_content(db, content)}
    fitting = [each for each in earlier if each.id not in own and fits(each, levels)]
    latest = {(each.start, each.end): each for each in reversed(fitting)}
    for each in [*sorted(latest.values()), *fitting]:
        corrections.hand_on(db, each.id, content, around(levels, each.start, each.end))
    if fitting:
        _lay_over_all(db, content)


def merge_migrated_copies(db: sqlite3.Connection) -> None:
    """Finds the recoded copies among what an earlier release indexed. It reads no audio."""
    if not (first := contents.uncompared(db, _BATCH + 1)):
        return
    if first[_BATCH:]:
        log.warning("Looking once for copies among the recordings of an earlier release.")
    from streamspk.archive.indexing.shapes import Shapes

    shapes = Shapes()
    shapes.add(contents.shapes(db, 0))
    last = 0
    while contents.uncompared(db, 1):
        with transaction(db):
            for own, content in contents.uncompared(db, _BATCH):
                shapes.add(contents.shapes(db, last, own))  # another command may be at it too
                last = own
                own_shape = shape(content)
                found = _find(db, content, shapes.nearest(content.samples, own_shape))
                if found is None:
                    contents.set_shape(db, own, own_shape)
                    shapes.add([(own, content.samples, *own_shape)])
                else:
                    contents.merge(db, own, found)
                _lay_over_all(db, found or own)


def _lay_over_all(db: sqlite3.Connection, content: int) -> None:
    if made := corrections.of_content(db, content):
        for recording in recordings.holding(db, [content]):
            lay_over_stored(db, recording, made)
