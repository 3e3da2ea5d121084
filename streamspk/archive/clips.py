"""Writes the audio of turns as WAV files. It replaces only clips that it has written itself."""

import io
import os
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

import numpy as np
import soundfile

from streamspk.archive.export.destination import read_or_none
from streamspk.archive.export.files import stems
from streamspk.archive.hits import Hit
from streamspk.archive.search.excerpts import source_of
from streamspk.arrays import Samples
from streamspk.atomic import write_file
from streamspk.audio.media import read_chunks
from streamspk.errors import StreamspkError
from streamspk.intervals import Span
from streamspk.state.directory import State
from streamspk.store import exports
from streamspk.times import clock
from streamspk.units import RATE, to_samples


@dataclass
class Clips:
    """The files that were written, and why others were not. Live turns have no audio."""

    written: list[Path] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    live_turns: int = 0


def write_clip(state: State, path: Path, samples: Samples) -> None:
    """Writes 16-bit WAV, turned down if it would clip."""
    out = io.BytesIO()
    peak = max(float(np.abs(samples).max(initial=0)), 1)
    soundfile.write(out, samples / peak, RATE, format="WAV")
    content = out.getvalue()
    old = read_or_none(path)
    with closing(exports.connect(state.path)) as record:
        is_ours = old is not None and (old == content or exports.has_written(record, path, old))
        if os.path.lexists(path) and not is_ours:
            raise StreamspkError(f"{path} is in the way, and is not a clip that this state wrote")
        exports.note(record, path, content, old)
    if old != content:
        write_file(path, content)


def write_clips(state: State, hits: Iterable[Hit], folder: Path) -> Clips:
    """Writes each turn as `STEM_H-MM-SS.CC.wav`, where the stem is that of its exports."""
    rows = state.index().listed_recordings()
    names = stems(rows)
    by_name = {(row.name, row.channel or None): row for row in rows}
    clips = Clips()
    for place, own in groupby(hits, lambda hit: (hit.recording, hit.channel)):
        if (row := by_name.get(place)) is None:
            clips.problems.append(f"{place[0]} is not in the index")
            continue
        spans = sorted((to_samples(hit.start), to_samples(hit.end)) for hit in own)
        if row.run:
            clips.live_turns += len(spans)
            continue
        try:
            if (source := source_of(row)) is None:
                raise StreamspkError(f"{row.title} has moved or changed since it was indexed")
            for (start, _), samples in _cut(read_chunks(source, row.selection), spans):
                stem = Path(names[row.id])
                short = os.fsencode(stem.name)[:230].decode(errors="ignore")
                path = folder / stem.with_name(f"{short}_{clock(start, 2).replace(':', '-')}.wav")
                write_clip(state, path, samples)
                clips.written.append(path)
        except StreamspkError as error:
            clips.problems.append(str(error))
    return clips


def _cut(chunks: Iterable[Samples], spans: list[Span]) -> Iterator[tuple[Span, Samples]]:
    """Each span's audio as soon as it has been read. Spans are in order, and may overlap."""
    waiting = deque(spans)
    begun: dict[Span, list[Samples]] = {}
    position = 0
    for chunk in chunks:
        end = position + len(chunk)
        while waiting and waiting[0][0] < end:
            begun[waiting.popleft()] = []
        for span, parts in list(begun.items()):
            parts.append(chunk[max(span[0] - position, 0) : span[1] - position].copy())
            if span[1] <= end:
                yield span, np.concatenate(begun.pop(span))
        if not waiting and not begun:
            return
        position = end
    for span, parts in begun.items():
        yield span, np.concatenate(parts)
