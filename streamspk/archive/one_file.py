"""One recording's named turns: from the index if it has them, or else from the audio.

It stores nothing. The engine is imported only when there is audio to hear.
"""

from __future__ import annotations

import logging
import os
from collections.abc import Iterable
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypedDict

from streamspk.archive.indexing.scan import is_unchanged, readable_digest, resolved
from streamspk.labels.document import LabelledTurn
from streamspk.names import label
from streamspk.spans import without_self_overlap
from streamspk.speaker_count import ANY_COUNT, SpeakerCount
from streamspk.store.index import catalogue, recordings
from streamspk.store.index.rows import File, Recording
from streamspk.units import RATE, to_seconds

if TYPE_CHECKING:
    from streamspk.arrays import Samples
    from streamspk.config import Config
    from streamspk.state.directory import State

log = logging.getLogger(__name__)

_MAX_PAUSE = round(1.6 * RATE)  # within one turn, as in the engine's own turns


class SpeakerTurn(TypedDict):
    """Someone's unbroken speech. Times are seconds."""

    start: float
    end: float
    speaker: str | None  # an enrolled or corrected name
    label: str  # that name, or `unknown-N`
    confidence: float  # that `speaker` is right, None included


class _Turn(NamedTuple):
    start: int
    end: int
    speaker: str | None
    label: str
    confidence: float


class Heard:
    """A recording's length in samples, and its turns, with each person's unbroken speech as one."""

    def __init__(self, samples: int, turns: Iterable[_Turn]) -> None:
        self.samples = samples
        self._turns = _joined(without_self_overlap(turns, lambda turn: turn.label))

    def labelled_turns(self) -> list[LabelledTurn]:
        return [LabelledTurn(turn.start, turn.end, turn.label) for turn in self._turns]

    def records(self) -> list[SpeakerTurn]:
        return [
            SpeakerTurn(
                start=to_seconds(turn.start),
                end=to_seconds(turn.end),
                speaker=turn.speaker,
                label=turn.label,
                confidence=round(turn.confidence, 4),
            )
            for turn in self._turns
        ]


def _joined(turns: Iterable[_Turn]) -> list[_Turn]:
    """A turn goes on with its speaker's last one, unless someone else has begun between the two."""
    joined: list[_Turn] = []
    last: dict[str, int] = {}
    for turn in turns:
        place = last.get(turn.label)
        if place is not None:
            before = joined[place]
            if turn.start - before.end <= _MAX_PAUSE and joined[-1].start < before.end:
                share = (turn.end - turn.start) / (turn.end - before.start)
                confidence = before.confidence + share * (turn.confidence - before.confidence)
                joined[place] = before._replace(end=turn.end, confidence=confidence)
                continue
        last[turn.label] = len(joined)
        joined.append(turn)
    return joined


def hear_file(
    state: State | None,
    settings: Config,
    source: str,
    count: SpeakerCount | None = None,
    channel: int | None = None,
) -> Heard:
    """A file, a URL or standard input ("-"). Without a state, nobody is named."""
    if state and source != "-" and (recording := _indexed_as(state, Path(source), channel)):
        if count in (None, catalogue.count_of(state.db, recording.id)):
            return _from_index(state, recording, settings)
        log.warning(
            "The index's turns, and their corrections, are left aside:"
            " they were found without this number of speakers."
        )
    from streamspk.audio.media import read_chunks

    chunks = read_chunks(source, channel)
    first = list(islice(chunks, 1))  # a wrong file fails before any model is fetched
    return hear_samples(state, settings, chain(first, chunks), count)


def hear_samples(
    state: State | None, settings: Config, chunks: Iterable[Samples], count: SpeakerCount | None
) -> Heard:
    from streamspk.diarization.offline import diarize

    if state:
        pipeline = state.pipeline(settings)
    else:
        from streamspk.state.stateless import default_pipeline

        pipeline = default_pipeline()
    found = diarize(pipeline, chunks, count or ANY_COUNT)
    matches = pipeline.roster.match_voices(found.voiceprints)
    turns = []
    for start, end, voice, membership in found.turns:
        naming = matches[voice].naming(pipeline.least_confidence, membership)
        name = naming.speaker
        turns.append(
            _Turn(int(start), int(end), name, label(name, voice), float(naming.confidence))
        )
    return Heard(found.samples, turns)


def _from_index(state: State, recording: Recording, settings: Config) -> Heard:
    named = state.index().named_turns(recording, settings.least_confidence)
    turns = (_Turn(t.start, t.end, t.speaker, t.label, t.confidence) for t in named)
    return Heard(recording.samples, turns)


def _indexed_as(state: State, path: Path, channel: int | None) -> Recording | None:
    """The index's recording of a file as it is now, or of a file with the same bytes."""
    if not os.path.isfile(path):  # noqa: PTH113 (it also takes a name that is too long)
        return None
    status = path.stat()
    file = File(str(resolved(path)), path.name, status.st_size, status.st_mtime_ns)
    rows = recordings.by_path(state.db, file.path)
    if not (rows and is_unchanged(file, rows[0])):
        alike = recordings.by_size(state.db, file.size)
        digest = readable_digest(file) if alike else None
        twin = next((row.path for row in alike if row.digest == digest), None)
        rows = recordings.by_path(state.db, twin) if twin else []
    return next((row for row in rows if row.has_turns and row.channel == (channel or 0)), None)
