"""A turn as searches and exports show it."""

import msgspec

from streamspk.state.index import NamedTurn
from streamspk.store.index.rows import Recording
from streamspk.times import rfc3339
from streamspk.units import to_seconds


class Hit(msgspec.Struct, frozen=True):
    """A turn that was found. Times are seconds.

    `recording` is a file's path, or `stream/run`. `start_time` is when the turn was on air, if that
    is known.
    """

    recording: str
    channel: int | None
    start: float
    end: float
    speaker: str | None
    label: str
    confidence: float
    start_time: str | None
    corrected: bool
    out_of_date: bool


def hit(recording: Recording, turn: NamedTurn) -> Hit:
    return Hit(
        recording.name,
        recording.channel or None,
        to_seconds(turn.start),
        to_seconds(turn.end),
        turn.speaker,
        turn.label,
        round(turn.confidence, 4),
        None if turn.aired is None else rfc3339(turn.aired),
        bool(turn.corrected),
        bool(recording.outdated),
    )
