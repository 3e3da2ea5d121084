"""Lays a file's corrections over its new turns."""

from bisect import bisect_right
from collections.abc import Iterable

from streamspk.archive.indexing.outline import around, is_same_audio
from streamspk.store.index.corrections import Correction
from streamspk.store.index.rows import StoredTurn
from streamspk.units import RATE

_SLIVER = RATE // 2  # two models' boundaries differ by about this much


def carry_over(
    corrections: Iterable[Correction], turns: Iterable[StoredTurn], levels: bytes
) -> tuple[list[StoredTurn], int]:
    """The turns with the corrections laid over them, and the number of corrections left aside.

    One whose audio is no longer at its place stays stored, and applies again if that audio returns.
    """
    pieces = list(turns)
    aside = 0
    for correction in corrections:
        if is_same_audio(correction.levels, around(levels, correction.start, correction.end)):
            overlay(pieces, correction.id, correction.start, correction.end)
        else:
            aside += 1
    return pieces, aside


def overlay(turns: list[StoredTurn], correction_id: int, start: int, end: int) -> None:
    """Marks a stretch of ordered turns as corrected. It cuts turns, but leaves no slivers."""
    first = bisect_right(turns, start, key=lambda turn: turn.end)
    last = first
    pieces = []
    while last < len(turns) and turns[last].start < end:
        turn = turns[last]
        last += 1
        shared = min(end, turn.end) - max(start, turn.start)
        if shared < min(_SLIVER, (turn.end - turn.start) / 2, (end - start) / 2):
            pieces.append(turn)
            continue
        left = start if start - turn.start > _SLIVER else turn.start
        right = end if turn.end - end > _SLIVER else turn.end
        pieces += [
            turn._replace(end=left),
            turn._replace(start=left, end=right, correction_id=correction_id),
            turn._replace(start=right),
        ]
    turns[first:last] = [piece for piece in pieces if piece.end > piece.start]
