"""Cuts each person's enrollment audio out of a recording that has RTTM labels."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from streamspk.arrays import Samples
from streamspk.audio.clips import MAX_AUDIO_S
from streamspk.audio.media import read_chunks
from streamspk.audio.spans import cut_spans
from streamspk.errors import StreamspkError
from streamspk.labels.rttm import Segment, read_rttm, token
from streamspk.names import name_key
from streamspk.units import RATE, to_samples

BOUNDARY_S = 0.1  # left out around other people's labels
MIN_PIECE_S = 0.5
OVERRUN_S = 2.0


def labelled_clips(rttm: Path, audio: Path) -> dict[str, list[Samples]]:
    """Each label's longest stretches where nobody else speaks, up to `MAX_AUDIO_S`.

    The audio is never held whole.
    """
    segments = _of_recording(read_rttm(rttm), rttm, audio)
    spelled = {name_key(segment.speaker): segment.speaker for segment in reversed(segments)}
    clips: dict[str, list[Samples]] = {name: [] for name in sorted(spelled.values())}
    channels = sorted({segment.channel for segment in segments})
    for channel in channels:
        heard = [segment for segment in segments if segment.channel == channel]
        pieces = sorted(_solo_pieces(heard))
        from_one = channel + 1 if channels[0] == 0 else channel
        chunks = read_chunks(audio, from_one if channels[-1] > 1 or channels[1:] else None)
        cut, samples = cut_spans(chunks, [piece[:2] for piece in pieces], to_end=True)
        if (last := max(segment.end for segment in heard)) > samples + to_samples(OVERRUN_S):
            raise StreamspkError(
                f"{rttm} has labels up to {last / RATE:.0f} s,"
                f" but {audio} ends at {samples / RATE:.0f} s"
            )
        for (_, _, key), clip in zip(pieces, cut, strict=True):
            clips[spelled[key]].append(clip)
    return clips


def _of_recording(segments: list[Segment], rttm: Path, audio: Path) -> list[Segment]:
    """The labels that belong to this audio file."""
    recordings = sorted({segment.recording for segment in segments})
    if not recordings:
        raise StreamspkError(f"{rttm} has no SPEAKER lines")
    if len(recordings) == 1:
        return segments
    names = {name_key(token(audio.stem)), name_key(token(audio.name))}
    chosen = [segment for segment in segments if name_key(segment.recording) in names]
    if not chosen:
        raise StreamspkError(
            f"{rttm} labels {len(recordings)} recordings, such as '{recordings[0]}',"
            f" but not '{audio.stem}'"
        )
    return chosen


def _solo_pieces(segments: Sequence[Segment]) -> Iterable[tuple[int, int, str]]:
    """(start, end, name's key) of the longest stretches in which one person speaks alone."""
    edges = sorted(
        (at, step, name_key(s.speaker))
        for s in segments
        for at, step in ((s.start, 1), (s.end, -1))
    )
    active: dict[str, int] = defaultdict(int)
    solo: dict[str, list[list[int]]] = defaultdict(list)
    since = 0
    for at, step, key in edges:
        if len(active) == 1:
            spans = solo[next(iter(active))]
            if spans and spans[-1][1] == since:
                spans[-1][1] = at
            else:
                spans.append([since, at])
        active[key] += step
        if not active[key]:
            del active[key]
        since = at
    margin = to_samples(BOUNDARY_S)
    for key, spans in solo.items():
        left = MAX_AUDIO_S * RATE
        for start, end in sorted(spans, key=lambda span: span[0] - span[1]):
            if (length := min(end - start - 2 * margin, left)) >= MIN_PIECE_S * RATE:
                left -= length
                yield start + margin, start + margin + length, key
