"""What the online engine decides. Times are samples from the stream's start, gaps included."""

from dataclasses import dataclass
from typing import TypeAlias

from streamspk.scoring.decision import Naming
from streamspk.scoring.voiceprint import Voiceprint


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
    """A turn has ended."""

    at: int
    turn: int
    start: int
    end: int
    voice: int
    membership: float  # the probability that it belongs to its voice
    naming: Naming
    voiceprint: Voiceprint | None = None  # its voice's so far; None if a crash has lost it


Decision: TypeAlias = TurnStart | OpenTurn | FinalTurn
