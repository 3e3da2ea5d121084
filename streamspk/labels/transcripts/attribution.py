"""Decides who says each word of a transcript, from the speakers' turns. Times are samples.

A recogniser's word times are often off by a word. So a Viterbi pass picks the speakers: a word
gains the time that it shares with a speaker's turns, and a change within a sentence has a cost.
"""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, islice
from typing import NamedTuple

from streamspk.labels.document import LabelledTurn
from streamspk.units import RATE

_REACH = RATE  # text that is further from any turn has no speaker
_PAUSE = RATE
_MIN_WORD = RATE // 20
_CHANGE_COST = 0.15 * RATE
_PER_DISTANCE = 0.1
_PER_FIT = 0.1  # of two turns at once, the one that the text fills gains this much more
_SENTENCE_END = re.compile(
    r"[.?!\u2026\u3002\uff01\uff1f\u061f\u0964][\"'\u201d\u2019\u00bb)\]]*\s*$"
)


class Word(NamedTuple):
    """The least that can have a speaker of its own: a word or, without word times, a whole cue."""

    start: int
    end: int
    text: str


class _Timeline:
    def __init__(self, turns: Sequence[LabelledTurn]) -> None:
        self._turns = sorted(turns)
        self._starts = [turn.start for turn in self._turns]
        self._latest_ends = list(accumulate((turn.end for turn in self._turns), max))

    def gains(self, word: Word) -> dict[str, float]:
        """What speaks for each label that is heard within reach. The others gain nothing."""
        end = max(word.end, word.start + _MIN_WORD)
        first = bisect_left(self._latest_ends, word.start - _REACH)
        shared = defaultdict[str, float](float)
        nearness = defaultdict[str, float](float)
        for turn in self._turns[first : bisect_left(self._starts, end + _REACH)]:
            common = min(turn.end, end) - max(turn.start, word.start)
            if common > 0:
                shared[turn.label] += common * (1 + _PER_FIT * common / (turn.end - turn.start))
            if common > -_REACH:
                nearness[turn.label] = max(nearness[turn.label], _REACH + min(common, 0))
        return {label: shared[label] + _PER_DISTANCE * near for label, near in nearness.items()}


def _sentences(segments: Sequence[Sequence[Word]]) -> Iterator[list[Word]]:
    """Runs of words, between which the speaker may change at no cost."""
    run: list[Word] = []
    was_phrase = False
    for words in segments:
        # Some transcripts have a segment for each word, whose ends tell nothing.
        is_phrase = len(words) > 1 or any(len(word.text.split()) > 1 for word in words)
        for place, word in enumerate(words):
            if run and (
                (place == 0 and (is_phrase or was_phrase))
                or abs(word.start - run[-1].end) > _PAUSE
                or _SENTENCE_END.search(run[-1].text.rstrip()[-8:])
            ):
                yield run
                run = []
            run.append(word)
        was_phrase = is_phrase
    yield run


def _best_labels(gains: Sequence[dict[str, float]]) -> list[str | None]:
    totals = {label: 0.0 for own in gains for label in own}
    if not totals:
        return [None] * len(gains)
    steps = []  # for each word: the leader before it, and the labels that take over from that
    for own in gains:
        leader = max(totals, key=totals.__getitem__)
        entry = totals[leader] - _CHANGE_COST
        steps.append((leader, {label for label, total in totals.items() if total < entry}))
        totals = {label: max(total, entry) + own.get(label, 0) for label, total in totals.items()}
    label = max(totals, key=totals.__getitem__)
    path: list[str | None] = []
    for leader, changed in reversed(steps):
        path.append(label)
        label = leader if label in changed else label
    return path[::-1]


def attribute(
    segments: Sequence[Sequence[Word]], turns: Sequence[LabelledTurn]
) -> list[list[str | None]]:
    """The label of each word of each segment, or None where nobody is heard."""
    timeline = _Timeline(turns)
    labels = (
        label
        for sentence in _sentences(segments)
        for label in _best_labels(list(map(timeline.gains, sentence)))
    )
    return [list(islice(labels, len(words))) for words in segments]
