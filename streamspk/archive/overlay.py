"""Lays corrections over a recording's turns, oldest first. It needs no audio and no database.

The turns that the model found can always be had back from the result, so withdrawing a correction
is laying the others again.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable
from itertools import chain, count

from streamspk.intervals import Span, length, likeness, shared, without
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
        first = bisect_left(pieces, correction.start - longest, key=lambda turn: turn.start)
        last = bisect_left(pieces, correction.end, key=lambda turn: turn.start)
        near = pieces[first:last]
        if correction.kind in (Kind.LABEL, Kind.OVERLAP):
            own = new_voices.setdefault(correction.name, first_new_voice + len(new_voices))
            near = _add(near, correction, own)
            longest = max(longest, correction.end - correction.start)
        else:
            near = _mark(near, correction)
        # No new piece begins after the correction's end, so the later turns stay in order.
        pieces[first:last] = sorted(near, key=lambda turn: turn.start)
    return pieces


def _cut(turn: StoredTurn, left: int, right: int, correction: Correction) -> list[StoredTurn]:
    """A turn's pieces, of which the one between these times has the correction."""
    is_removed = correction.kind in (Kind.REMOVED, Kind.LABEL)
    taken = part(turn, left, right)._replace(correction_id=correction.id, is_removed=is_removed)
    pieces = part(turn, turn.start, left), taken, part(turn, right, turn.end)
    return [piece for piece in pieces if piece.end > piece.start]


def _mark(turns: list[StoredTurn], correction: Correction) -> list[StoredTurn]:
    """The turns, cut where the correction begins and ends.

    Where two overlap, the correction is of the one that fits it better.
    """
    start, end = correction.start, correction.end
    # An edge that a model has set goes to the turn's own. One that a person has set is exact.
    is_whole = correction.kind == Kind.TURN
    before = _SLIVER if is_whole or start == correction.turn_start else ROUNDING
    after = _SLIVER if is_whole or end == correction.turn_end else ROUNDING

    def fit(turn: StoredTurn) -> tuple[float, bool]:
        return likeness(turn.whole, correction.turn), turn.voice == correction.voice

    pieces = []
    marked: list[Span] = []
    for turn in sorted(turns, key=fit, reverse=True):
        free = length(without([(max(start, turn.start), min(end, turn.end))], marked))
        least = min(max(before, after), (turn.end - turn.start) / 2, (end - start) / 2)
        if turn.is_removed or free < least:
            pieces.append(turn)
            continue
        left = start if start - turn.start > before else turn.start
        right = end if turn.end - end > after else turn.end
        marked.append((left, right))
        pieces += _cut(turn, left, right, correction)
    return pieces


def _add(turns: list[StoredTurn], correction: Correction, new_voice: int) -> list[StoredTurn]:
    """The turns and a label's own. That has the voice of the speech which it replaces, if any."""
    start, end = span = correction.start, correction.end
    pieces = []
    for turn in turns:
        if correction.kind == Kind.LABEL and not turn.is_removed and shared(span, turn[:2]):
            left = start if start - turn.start > ROUNDING else turn.start
            right = end if turn.end - end > ROUNDING else turn.end
            pieces += _cut(turn, left, right, correction)
        else:
            pieces.append(turn)
    busy = {turn.voice for turn in pieces if not turn.is_removed and shared(span, turn[:2])}
    replaced = Counter[int]()
    for turn in pieces:
        if turn.is_removed and not turn.is_added:
            replaced[turn.voice] += shared(span, turn[:2])
    own = [voice for voice, samples in replaced.items() if samples and voice == correction.voice]
    main = [voice for voice, samples in replaced.most_common() if 2 * samples > end - start]
    voice = next(voice for voice in chain(own, main, count(new_voice)) if voice not in busy)
    return [*pieces, StoredTurn(start, end, voice, 1.0, None, correction.id, is_added=True)]
