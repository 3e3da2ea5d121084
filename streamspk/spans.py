"""Turns of any kind: named tuples with a `start` and an `end`."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar

T = TypeVar("T", bound=Any)


def without_self_overlap(turns: Iterable[T], owner: Callable[[T], Hashable]) -> list[T]:
    """Starts each turn no earlier than its owner's last one ends, or drops it. None owns nothing.

    The turns come and go in order of start.
    """
    kept = []
    ends: dict[Hashable, int] = {}
    is_trimmed = False
    for turn in turns:
        who = owner(turn)
        free_at = 0 if who is None else ends.get(who, 0)
        if turn.end > free_at:
            is_trimmed |= turn.start < free_at
            kept.append(turn._replace(start=free_at) if turn.start < free_at else turn)
            ends[who] = turn.end
    return sorted(kept, key=lambda turn: turn.start) if is_trimmed else kept
