"""Lays corrections over a recording's turns, oldest first. It needs no audio and no database.

The turns that the model found can always be had back from the result, so withdrawing a correction
is laying the others again.
"""

from bisect import bisect_left
from collections.abc import Iterable

from streamspk.intervals import Span, length, shared, without
from streamspk.store.index.corrections import Correction, Kind
from streamspk.store.index.rows import StoredTurn
from streamspk.units import RATE

ROUNDING = RATE // 100  # times are printed to a hundredth of a second
_SLIVER = RATE // 2  # two models' boundaries differ by about this much
CONTEXT_S = 15


def around(levels: bytes, start: int, end: int) -> bytes:
    """The part of an outline that covers a stretch and its context."""
    return levels[max(start // RATE - CONTEXT_S, 0) : end // RATE + CONTEXT_S]


def part(turn: StoredTurn, start: int, end: int) -> StoredTurn:
    """The turn between other times, with its air time moved along."""
    aired = None if turn.aired is None else turn.aired + (start - turn.start) / RATE
    whole = (None, None) if (start, end) == turn.whole else turn.whole
    return turn._replace(
        start=start, end=end, aired=aired, whole_start=whole[0], whole_end=whole[1]
    )


def uncorrected(turns: Iterable[StoredTurn]) -> list[StoredTurn]:
    """The turns as the model found them, in order of start."""
    found: dict[tuple[int, Span], StoredTurn] = {}
    for turn in turns:
        if not turn.is_added and (turn.voice, turn.whole) not in found:
            whole = part(turn, *turn.whole)._replace(correction_id=None, is_removed=False)
            found[turn.voice, turn.whole] = whole
    return sorted(found.values())


def overlay(turns: Iterable[StoredTurn], corrections: Iterable[Correction]) -> list[StoredTurn]:
    """The turns with these corrections laid over them, in place of any that they had."""
    pieces = uncorrected(turns)
    longest = max((turn.end - turn.start for turn in pieces), default=0)
    first_new_voice = max((turn.voice for turn in pieces), default=0) + 1
    new_voices: dict[str | None, int] = {}
    for correction in corrections:
        span = correction.start, correction.end
        first = bisect_left(pieces, correction.start - longest, key=lambda turn: turn.start)
        last = bisect_left(pieces, correction.end, key=lambda turn: turn.start)
        near, marked = _mark(pieces[first:last], correction)
        if correction.kind in (Kind.MISSED, Kind.OVERLAP):
            for start, end in without([span], marked, ROUNDING):
                voice = new_voices.setdefault(correction.name, first_new_voice + len(new_voices))
                near.append(StoredTurn(start, end, voice, 1.0, None, correction.id, is_added=True))
                longest = max(longest, end - start)
        pieces[first:last] = near
        pieces.sort(key=lambda turn: turn.start)  # a cut piece may begin after other turns
    return pieces


def _mark(turns: list[StoredTurn], correction: Correction) -> tuple[list[StoredTurn], list[Span]]:
    """The turns, cut where the correction begins and ends, and the spans that it has taken.

    Where two overlap, the correction is of the one that fits it better.
    """
    if correction.kind == Kind.OVERLAP:
        return turns, []
    start, end = span = correction.start, correction.end
    # An edge that a model has set goes to the turn's own. One that a person has set is exact.
    is_whole = correction.kind == Kind.TURN
    before = _SLIVER if is_whole or start == correction.turn_start else ROUNDING
    after = _SLIVER if is_whole or end == correction.turn_end else ROUNDING
    sliver = max(before, after)

    def fit(turn: StoredTurn) -> tuple[float, bool]:
        common = shared(turn.whole, correction.turn)
        union = length([turn.whole, correction.turn]) - common
        return common / union, turn.voice == correction.voice

    pieces = []
    marked: list[Span] = []
    for turn in sorted(turns, key=fit, reverse=True):
        inside = max(start, turn.start), min(end, turn.end)
        free = length(without([inside], marked)) if shared(span, turn[:2]) else 0
        is_out = turn.is_removed and correction.kind != Kind.MISSED
        if is_out or free < min(sliver, (turn.end - turn.start) / 2, (end - start) / 2):
            pieces.append(turn)
            continue
        left = start if start - turn.start > before else turn.start
        right = end if turn.end - end > after else turn.end
        marked.append((left, right))
        taken = part(turn, left, right)._replace(
            correction_id=correction.id, is_removed=correction.kind == Kind.REMOVED
        )
        pieces += [part(turn, turn.start, left), taken, part(turn, right, turn.end)]
    return [piece for piece in pieces if piece.end > piece.start], marked
