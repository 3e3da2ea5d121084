"""Lays a file's corrections over its new turns."""

from bisect import bisect_left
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
    longest = max((turn.end - turn.start for turn in pieces), default=0)
    aside = 0
    for correction in corrections:
        if is_same_audio(correction.levels, around(levels, correction.start, correction.end)):
            overlay(pieces, correction.id, correction.start, correction.end, longest)
        else:
            aside += 1
    return pieces, aside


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
