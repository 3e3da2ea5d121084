"""Arithmetic on spans of time: pairs of a start and an end."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias, TypeVar

Span: TypeAlias = tuple[int, int]
T = TypeVar("T", bound=tuple[Any, ...])


def length(spans: Iterable[Span]) -> int:
    return sum(end - start for start, end in spans)


def shared(a: Span, b: Span) -> int:
    """The length of the time that is in both."""
    return max(min(a[1], b[1]) - max(a[0], b[0]), 0)


def likeness(a: Span, b: Span) -> float:
    """The time in both over the time in either."""
    return shared(a, b) / (length([a, b]) - shared(a, b))


def overlapping(turns: Sequence[T]) -> Callable[[Span], list[T]]:
    """For tuples that begin with a span, in order of start: a search for those that meet a span."""
    longest = max((turn[1] - turn[0] for turn in turns), default=0)

    def find(span: Span) -> list[T]:
        first = bisect_left(turns, span[0] - longest, key=lambda turn: turn[0])
        last = bisect_left(turns, span[1], key=lambda turn: turn[0])
        return [turn for turn in turns[first:last] if turn[1] > span[0]]

    return find


def merged(spans: Iterable[Span]) -> list[Span]:
    """The same time as spans that are in order and do not touch."""
    found: list[Span] = []
    for start, end in sorted(spans):
        if found and start <= found[-1][1]:
            found[-1] = found[-1][0], max(found[-1][1], end)
        elif end > start:
            found.append((start, end))
    return found


def without(spans: Iterable[Span], holes: Iterable[Span], sliver: int = 0) -> list[Span]:
    """What the holes leave of each span, but for parts that are no longer than `sliver`."""
    cuts = merged(holes)
    left = []
    for start, end in spans:
        position = bisect_right(cuts, start, key=lambda cut: cut[1])
        while position < len(cuts) and cuts[position][0] < end:
            left.append((start, cuts[position][0]))
            start = cuts[position][1]
            position += 1
        left.append((start, end))
    return [(start, end) for start, end in left if end - start > sliver]
