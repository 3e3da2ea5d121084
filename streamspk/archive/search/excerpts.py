"""A recurring voice's best turns, and their audio: to listen to, and to enroll from."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from streamspk.archive.search.recurring import Recurring
from streamspk.arrays import Samples
from streamspk.audio.media import read_chunks
from streamspk.audio.spans import cut_spans
from streamspk.errors import StreamspkError
from streamspk.state.directory import State
from streamspk.state.index import NamedTurn
from streamspk.store.index.rows import Recording
from streamspk.units import RATE

ENROLL_S = 90
ENROLL_RECORDINGS = 6
_GOOD_TURN = 5 * RATE
_LONGEST_EXCERPT = 15 * RATE
_EDGE = RATE // 5  # a turn's edges are where another voice is most likely


class Excerpt(NamedTuple):
    """A stretch of a recording, in samples."""

    recording: Recording
    start: int
    end: int


def source_of(recording: Recording) -> Path | None:
    """The recording's file, if it is still as it was indexed."""
    if recording.path is None:
        return None
    path = Path(os.fsdecode(recording.path))
    with suppress(OSError):
        status = path.stat()
        if (status.st_size, status.st_mtime_ns) == (recording.size, recording.mtime_ns):
            return path
    return None


def _worth(turn: NamedTurn) -> tuple[float, int]:
    """Ranks a turn as an excerpt: it should be long enough, and surely this voice's.

    Among equals the earliest wins, since files are decoded from their start.
    """
    return round(min((turn.end - turn.start) / _GOOD_TURN, 1) * turn.membership, 1), -turn.start


def _excerpt(recording: Recording, turn: NamedTurn) -> Excerpt:
    end = min(turn.end - _EDGE, turn.start + _LONGEST_EXCERPT)
    return Excerpt(recording, turn.start + _EDGE, end)


def best_excerpts(state: State, group: Recurring) -> Iterator[list[Excerpt]]:
    """The voice's excerpts in each recording whose audio is at hand. Both come best first."""
    index = state.index()
    seen = set()
    for member in sorted(group.members, key=lambda member: -member.fit):
        for recording, voice_ids in index.by_recording([member.voice_id]):
            if recording.content_id in seen or source_of(recording) is None:
                continue
            seen.add(recording.content_id)
            turns = [
                turn
                for turn in index.named_turns(recording, 1, voice_ids)
                if not turn.corrected and turn.end - turn.start >= RATE
            ]
            if turns:
                turns.sort(key=_worth, reverse=True)
                yield [_excerpt(recording, turn) for turn in turns]


def cut(excerpts: Sequence[Excerpt]) -> list[Samples]:
    """The audio of one recording's excerpts, in order. It does not seek: in MP3 that is inexact."""
    recording = excerpts[0].recording
    chunks = read_chunks(os.fsdecode(recording.path or b""), recording.selection)
    return cut_spans(chunks, sorted((start, end) for _, start, end in excerpts))[0]


def enrollment_clips(state: State, group: Recurring) -> list[Samples]:
    """About `ENROLL_S` of the voice, from several recordings so as to cover several rooms."""
    sources = list(islice(best_excerpts(state, group), ENROLL_RECORDINGS))
    if not sources:
        raise StreamspkError(
            f"voice {group.id} has no audio at hand: its files have moved or changed"
        )
    chosen: dict[int, list[Excerpt]] = {}
    length = 0
    ranked = sorted(
        (rank, source, excerpt)
        for source, excerpts in enumerate(sources)
        for rank, excerpt in enumerate(excerpts)
    )
    for _, source, excerpt in ranked:
        if length < ENROLL_S * RATE:
            chosen.setdefault(source, []).append(excerpt)
            length += excerpt.end - excerpt.start
    return [clip for excerpts in chosen.values() for clip in cut(excerpts)]
