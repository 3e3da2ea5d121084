"""Lost audio, as both a producer's feed and the daemon's inbox hold it."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Hole:
    """The audio up to `end` is lost."""

    end: int
    reason: str
