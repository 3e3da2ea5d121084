"""What a correction is of: a time, a stretch or a voice of one recording. Times are samples."""

import re
from typing import NamedTuple, TypeAlias

from streamspk.archive.overlay import ROUNDING
from streamspk.errors import StreamspkError
from streamspk.state.directory import State
from streamspk.store.index import turns, voice_names
from streamspk.store.index.rows import Recording, StoredTurn
from streamspk.times import clock, parse_clock
from streamspk.units import RATE

_NEAR = RATE // 2
REACH = 600 * RATE  # no live turn is this long


class Moment(NamedTuple):
    """The turn that is heard at a time. Of two at once, the one that began last.

    With `decimals`, the time is as `clock` shows it, and a turn that is shown to begin then wins.
    With `voice`, only that voice's turns count.
    """

    at: int
    decimals: int | None = None
    voice: int | None = None


class Stretch(NamedTuple):
    """The speech between two times."""

    start: int
    end: int


class Voice(NamedTuple):
    """The voice whose label is, or would be, `unknown-N`."""

    number: int


Place: TypeAlias = Moment | Stretch | Voice


def parse_voice(text: str) -> Voice | None:
    match = re.fullmatch(r"unknown[-_ ](\d{1,9})", text.strip(), re.IGNORECASE)
    return Voice(int(match[1])) if match else None


def parse_place(text: str) -> Place:
    """A time, `START-END` or `unknown-N`."""
    if voice := parse_voice(text):
        return voice
    ends = re.split("[-\u2013]", text)
    if len(ends) == 2 and all(end.strip() for end in ends):
        return stretch(*map(parse_clock, ends))
    at = parse_clock(text)
    fraction = text.strip().removesuffix("s").partition(".")[2]
    return Moment(at, min(len(fraction), 3) if ":" in text else None)


def stretch(start: int, end: int) -> Stretch:
    if not 0 <= start < end - ROUNDING:
        raise StreamspkError("a stretch must end after it begins")
    return Stretch(start, end)


def span_text(start: int, end: int) -> str:
    """A stretch as it can be typed again."""
    return f"{clock(start, 2)}-{clock(end, 2)}"


def turns_near(state: State, recording: Recording, start: int, end: int) -> list[StoredTurn]:
    """All of a file's turns; of a live run, which may last for months, those around a span."""
    if recording.path is None:
        return turns.stored(state.db, recording.id, (start - REACH, end + REACH))
    return turns.stored(state.db, recording.id)


def open_turns(state: State, recording: Recording) -> dict[int, int]:
    """The voice of each turn that is on air now, by its start."""
    return (recording.run and voice_names.open_turns(state.db, recording.run)) or {}


def is_on_air(state: State, recording: Recording) -> bool:
    return bool(recording.run) and voice_names.open_turns(state.db, recording.run or "") is not None


def turn_at(state: State, recording: Recording, moment: Moment) -> StoredTurn:
    at, decimals, voice = moment
    near = turns_near(state, recording, at, at) or turns.stored(state.db, recording.id)
    heard = [turn for turn in near if not turn.is_removed and voice in (None, turn.voice)]
    if decimals is not None and (shown := _shown_at(heard, at, decimals)):
        if len(shown) > 1:
            spans = " or ".join(span_text(*turn[:2]) for turn in shown)
            raise StreamspkError(f"several turns begin at {clock(at, decimals)}: give {spans}")
        return shown[0]

    def distance(turn: StoredTurn) -> int:
        # A start, as it is printed, must find its own turn and not the one before.
        return max(turn.start - at - ROUNDING, at + ROUNDING + 1 - turn.end, 0)

    silence = f"nobody speaks at {clock(at, 2)} in {recording.title}"
    if not heard:
        raise StreamspkError(silence)
    nearest = min(heard, key=lambda turn: (distance(turn), -turn.start, turn.end))
    if distance(nearest) > _NEAR:
        if any(at >= start - ROUNDING for start in open_turns(state, recording)):
            raise StreamspkError(f"the turn at {clock(at, 2)} is not over: name it with --voice")
        span = f"{clock(nearest.start, 2)} to {clock(nearest.end, 2)}"
        raise StreamspkError(f"{silence}; the nearest turn is {span}")
    return nearest


def _is_shown_as(start: int, at: int, decimals: int) -> bool:
    return abs(start - at) <= RATE and clock(start, decimals) == clock(at, decimals)


def _shown_at(heard: list[StoredTurn], at: int, decimals: int) -> list[StoredTurn]:
    return [turn for turn in heard if _is_shown_as(turn.start, at, decimals)]


def voice_at(state: State, recording: Recording, place: Moment | Voice) -> int:
    """The number of the voice that is meant. On air, it may still be in its first turn."""
    if isinstance(place, Voice):
        return place.number
    at, decimals, _ = place
    for start, voice in sorted(open_turns(state, recording).items(), reverse=True):
        if at >= start - ROUNDING or (decimals is not None and _is_shown_as(start, at, decimals)):
            return voice
    return turn_at(state, recording, place).voice


def turns_of(state: State, recording: Recording, voice: int) -> list[StoredTurn]:
    """A voice's turns. It is an error if it has none, unless it is in its first."""
    found = turns.stored(state.db, recording.id, voice=voice)
    if not found and voice not in open_turns(state, recording).values():
        raise StreamspkError(f"{recording.title} has no voice unknown-{voice}")
    return found
