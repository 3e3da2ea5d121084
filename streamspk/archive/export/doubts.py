"""Turns as the review pages show them, and which of their names need an ear."""

import math
import sqlite3
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple, TypeAlias

from streamspk.names import label
from streamspk.scoring.decision import decide
from streamspk.store.index import review
from streamspk.store.index.review import ALL_OF_IT
from streamspk.units import RATE

SURE = 0.95  # a name below this confidence is doubtful
NEAR = 0.3  # a candidate that got no name is a near miss from this confidence
_MEMBER = 0.9  # from this membership, what is said of a voice holds for a turn
_SHORTEST = RATE  # of less, nobody can tell a voice
_GOOD_TURN = 6 * RATE
_WRONG_NAME_COST = 4  # against a missing one


class ShownTurn(NamedTuple):
    """A stored turn. `confidence` is that it is `candidate`'s, whether it got that name or not."""

    start: int
    end: int
    voice: int
    voice_id: int
    membership: float
    corrected: bool
    speaker: str | None
    candidate: str | None
    confidence: float

    @property
    def label(self) -> str:
        return label(self.speaker, self.voice)

    @property
    def is_doubtful(self) -> bool:
        """Whether it has a doubtful name, or is a near miss."""
        if self.corrected:
            return False
        return self.confidence < SURE if self.speaker else self.confidence >= NEAR


class Doubt(NamedTuple):
    """A question that one answer settles: are these turns of one voice their candidate's?"""

    priority: float
    turns: list[ShownTurn]

    @property
    def candidate(self) -> str:
        return self.turns[0].candidate or ""


class DoubtTotals(NamedTuple):
    """A number of doubts, and the highest priority among them."""

    doubts: int
    priority: float


Doubted: TypeAlias = dict[str, DoubtTotals]  # one recording's, by candidate


def _shown(rows: Iterable[Any], least_confidence: float) -> list[ShownTurn]:
    shown = []
    for start, end, voice, voice_id, membership, corrected, name, posterior in rows:
        is_named = corrected or decide(posterior, 0, membership, least_confidence)[0]
        confidence = 1.0 if corrected else membership * posterior
        naming = (bool(corrected), name if is_named else None, name, confidence)
        shown.append(ShownTurn(start, end, voice, voice_id, membership, *naming))
    return shown


def shown_turns(
    db: sqlite3.Connection,
    recording_id: int,
    least_confidence: float,
    span: tuple[int, int] = ALL_OF_IT,
    voice_ids: Collection[int] | None = None,
    candidate: str | None = None,
) -> list[ShownTurn]:
    """The turns that begin in a span, in order: all, some voices', or one candidate's."""
    rows = review.turns_begun(db, recording_id, span, voice_ids, candidate)
    return _shown(rows, least_confidence)


def worth_hearing(turn: ShownTurn) -> float:
    """Ranks a turn as a sample: it should be long enough, and surely its voice's."""
    return min(turn.end - turn.start, _GOOD_TURN) * turn.membership**4


def find_doubts(db: sqlite3.Connection, recording_id: int, least_confidence: float) -> list[Doubt]:
    """A recording's doubts. If a voice's name is one, the turns that are surely its go together."""
    sure = max(SURE, least_confidence)
    rows = review.turns_between(db, recording_id, min(NEAR, least_confidence), sure)
    together: dict[tuple[int, int | None], list[ShownTurn]] = {}
    for turn in _shown(rows, least_confidence):
        if turn.is_doubtful and turn.candidate:
            is_alone = turn.confidence >= sure * turn.membership or turn.membership < _MEMBER
            together.setdefault((turn.voice, turn.start if is_alone else None), []).append(turn)
    return [
        Doubt(_priority(turns), turns)
        for turns in together.values()
        if any(turn.end - turn.start >= _SHORTEST for turn in turns)
    ]


def _priority(turns: list[ShownTurn]) -> float:
    """The chance of an error times its cost, and times the logarithm of the length."""
    risk = max(
        _WRONG_NAME_COST * (1 - turn.confidence) if turn.speaker else turn.confidence
        for turn in turns
    )
    return risk * math.log1p(sum(turn.end - turn.start for turn in turns) / RATE)


def count_doubts(db: sqlite3.Connection, recording_id: int, least_confidence: float) -> Doubted:
    totals: Doubted = {}
    for doubt in find_doubts(db, recording_id, least_confidence):
        count, priority = totals.get(doubt.candidate, (0, 0))
        totals[doubt.candidate] = DoubtTotals(count + 1, max(priority, doubt.priority))
    return totals
