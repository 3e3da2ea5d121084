"""A recurring voice's best turns, and their audio: to listen to, and to enroll from."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from streamspk.archive.search.recurring import Recurring
from streamspk.arrays import Samples
from streamspk.audio.media import read_chunks
from streamspk.audio.spans import cut_spans
from streamspk.errors import StreamspkError
from streamspk.state.directory import State
from streamspk.store.index_reads import NamedTurn, Recording, named_turns, recordings
from streamspk.units import RATE

ENROLL_S = 90
_ENROLL_RECORDINGS = 6
_GOOD_TURN = 5 * RATE
_LONGEST_EXCERPT = 15 * RATE
_EDGE = RATE // 5  # a turn's edges are where another voice is most likely


class Excerpt(NamedTuple):
    recording: Recording
    start: int
    end: int


def source_of(recording: Recording) -> Path | None:
    """The recording's file, if it is still as it was indexed."""
    if recording.path is not None:
        path = Path(os.fsdecode(recording.path))
        with suppress(OSError):
            status = path.stat()
            return (
                path
                if (status.st_size, status.st_mtime_ns) == (recording.size, recording.mtime_ns)
                else None
            )
    return None


def _worth(turn: NamedTurn) -> tuple[float, int]:
    """Long enough and surely this voice's. Among equals the earliest, since files are decoded from their start."""
    return round(min((turn.end - turn.start) / _GOOD_TURN, 1) * turn.membership, 1), -turn.start


def best_excerpts(state: State, group: Recurring) -> Iterator[list[Excerpt]]:
    """For each recording whose audio is at hand, the most typical first: its excerpts, the best first."""
    seen = set()
    for member in sorted(group.members, key=lambda member: -member.fit):
        for recording in recordings(state.db, "id = ?", [member.recording_id]):
            if recording.content in seen or source_of(recording) is None:
                continue
            seen.add(recording.content)
            turns = [
                t
                for t in named_turns(state.db, recording, 1, [member.voice_id])
                if not t.corrected and t.end - t.start >= RATE
            ]
            if turns:
                turns.sort(key=_worth, reverse=True)
                yield [
                    Excerpt(
                        recording, t.start + _EDGE, min(t.end - _EDGE, t.start + _LONGEST_EXCERPT)
                    )
                    for t in turns
                ]


def cut(excerpts: Sequence[Excerpt]) -> list[Samples]:
    """The audio of excerpts from one recording, in order of time. It does not seek, which is inexact in MP3."""
    recording = excerpts[0].recording
    chunks = read_chunks(os.fsdecode(recording.path or b""), recording.channel or None)
    return cut_spans(chunks, sorted((start, end) for _, start, end in excerpts))[0]


def enrollment_clips(state: State, group: Recurring) -> list[Samples]:
    """About `ENROLL_S` of the voice, from several recordings, so that it covers more than one room."""
    sources = [
        excerpts
        for excerpts, _ in zip(best_excerpts(state, group), range(_ENROLL_RECORDINGS), strict=False)
    ]
    if not sources:
        raise StreamspkError(
            f"voice {group.id} has no audio at hand: its files have moved or changed, or it was only heard live"
        )
    chosen: dict[int, list[Excerpt]] = {}
    length = 0
    for _, source, excerpt in sorted(
        (rank, n, e) for n, excerpts in enumerate(sources) for rank, e in enumerate(excerpts)
    ):
        if length < ENROLL_S * RATE:
            chosen.setdefault(source, []).append(excerpt)
            length += excerpt.end - excerpt.start
    return [clip for excerpts in chosen.values() for clip in cut(excerpts)]
