"""Cuts stretches out of a recording as it is read, without holding all of it in memory."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from streamspk.arrays import Samples


class CutSpans(NamedTuple):
    """The result of `cut_spans`."""

    clips: list[Samples]  # one for each span
    samples_read: int


def cut_spans(
    chunks: Iterable[Samples], spans: Sequence[tuple[int, int]], to_end: bool = False
) -> CutSpans:
    """Copies each span's audio out of the chunks.

    A span is (start, end) in samples. The spans must be in order and must not overlap. Any part
    that lies beyond the audio is silence. Reading stops after the last span, unless `to_end`.
    """
    clips = [np.zeros(end - start, np.float32) for start, end in spans]
    position = 0  # of the chunk's first sample in the recording
    finished = 0  # how many spans are complete
    for chunk in chunks:
        for index in range(finished, len(spans)):
            start, end = spans[index]
            overlap_start = max(start, position)
            overlap_end = min(end, position + len(chunk))
            if overlap_start >= overlap_end:
                break
            overlap = chunk[overlap_start - position : overlap_end - position]
            clips[index][overlap_start - start : overlap_end - start] = overlap
            if overlap_end == end:
                finished = index + 1
        position += len(chunk)
        if finished == len(spans) and not to_end:
            break
    return CutSpans(clips=clips, samples_read=position)
