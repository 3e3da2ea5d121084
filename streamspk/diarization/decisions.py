"""What the engine decides. Times are samples from the start of the stream, gaps included."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:  # commands that only read results start without NumPy
    from streamspk.arrays import Floats

LEAST_CONFIDENCE = 0.8


@dataclass(frozen=True, slots=True)
class Match:
    speaker_id: int
    speaker: str
    confidence: float


@dataclass(frozen=True, slots=True)
class Naming:
    """Who a turn is. `confidence` is the probability that `speaker` is right, None included."""

    speaker_id: int | None
    speaker: str | None
    confidence: float
    llr: float
    candidates: tuple[Match, ...]


@dataclass(frozen=True, slots=True)
class TurnStart:
    """A new turn has begun."""

    at: int
    turn: int
    start: int


@dataclass(frozen=True, slots=True)
class OpenTurn:
    """The open turn is attributed for the first time, or differently."""

    at: int
    turn: int
    start: int
    voice: int
    naming: Naming


@dataclass(frozen=True, slots=True)
class FinalTurn:
    """A final turn. `membership` is the probability that it belongs to its voice."""

    at: int
    turn: int
    start: int
    end: int
    voice: int
    membership: float
    naming: Naming


@dataclass(frozen=True, slots=True)
class VoiceHeard:
    """A voice's voiceprint so far. One comes before each `Turn` and replaces any earlier one of that voice."""

    voice: int
    voiceprint: Floats


Decision: TypeAlias = TurnStart | OpenTurn | FinalTurn | VoiceHeard


@dataclass(frozen=True, slots=True)
class Diarized:
    """A whole recording: its length in samples, its turns in order, and each voice's voiceprint."""

    samples: int
    turns: tuple[FinalTurn, ...]
    voiceprints: dict[int, Floats]
