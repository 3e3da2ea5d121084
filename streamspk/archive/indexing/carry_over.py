"""Lays a content's corrections over the turns of a recording that holds it."""

import sqlite3
from bisect import bisect_left
from collections.abc import Iterable

from streamspk.archive.indexing.outline import around, is_same_audio
from streamspk.store.index import contents
from streamspk.store.index.corrections import Correction
from streamspk.store.index.rows import Recording, StoredTurn
from streamspk.store.index.turns import replace_turns, stored
from streamspk.units import RATE

_SLIVER = RATE // 2  # two models' boundaries differ by about this much


def fits(correction: Correction, levels: bytes) -> bool:
    """Whether the audio that a correction was made on is at the same place in this outline."""
    return is_same_audio(correction.levels, around(levels, correction.start, correction.end))


def carry_over(
    corrections: Iterable[Correction], turns: Iterable[StoredTurn], levels: bytes
) -> list[StoredTurn]:
    """The turns, with the corrections that fit the outline laid over them."""
    pieces = list(turns)
    longest = max((turn.end - turn.start for turn in pieces), default=0)
    for correction in corrections:
        if fits(correction, levels):
            overlay(pieces, correction.id, correction.start, correction.end, longest)
    return pieces


def lay_over_stored(
    db: sqlite3.Connection, recording: Recording, corrections: Iterable[Correction]
) -> None:
    """The same for a file that is in the index, in the caller's transaction."""
    levels = contents.levels(db, recording.content_id) or b""
    replace_turns(db, recording.id, carry_over(corrections, stored(db, recording.id), levels))


def overlay(
    turns: list[StoredTurn], correction_id: int, start: int, end: int, longest: int
) -> None:
    """Marks a stretch as corrected. It cuts turns, but leaves no slivers.

    The turns are in order of start, and none is longer than `longest`. Where two overlap, the
    correction is of the one that fits the stretch better.
    """
    first = bisect_left(turns, start - longest, key=lambda turn: turn.start)
    last = bisect_left(turns, end, key=lambda turn: turn.start)

    def fit(turn: StoredTurn) -> float:
        return _shared(turn, start, end) / (max(end, turn.end) - min(start, turn.start))

    pieces = []
    marked: list[StoredTurn] = []
    for turn in sorted(turns[first:last], key=fit, reverse=True):
        inside = max(start, turn.start), min(end, turn.end)
        free = _shared(turn, start, end) - sum(_shared(other, *inside) for other in marked)
        if free < min(_SLIVER, (turn.end - turn.start) / 2, (end - start) / 2):
            pieces.append(turn)
            continue
        left = start if start - turn.start > _SLIVER else turn.start
        right = end if turn.end - end > _SLIVER else turn.end
        marked.append(turn._replace(start=left, end=right, correction_id=correction_id))
        pieces += [turn._replace(end=left), marked[-1], turn._replace(start=right)]
    turns[first:last] = sorted((p for p in pieces if p.end > p.start), key=lambda p: p.start)


def _shared(turn: StoredTurn, start: int, end: int) -> int:
    return max(min(end, turn.end) - max(start, turn.start), 0)
