"""Cuts stretches out of audio that is never held whole."""

from collections.abc import Iterable, Sequence

import numpy as np

from streamspk.arrays import Samples


def cut_spans(
    chunks: Iterable[Samples], spans: Sequence[tuple[int, int]], to_end: bool = False
) -> tuple[list[Samples], int]:
    """The audio of each (start, end), which are in order and apart, and the number of samples read.

    Reading stops after the last span, unless `to_end`. What lies beyond the audio is silence.
    """
    clips = [np.zeros(end - start, np.float32) for start, end in spans]
    at = first = 0
    for chunk in chunks:
        for number in range(first, len(spans)):
            start, end = spans[number]
            low = max(start, at)
            high = min(end, at + len(chunk))
            if low >= high:
                break
            clips[number][low - start : high - start] = chunk[low - at : high - at]
            first = number + (high == end)
        at += len(chunk)
        if first == len(spans) and not to_end:
            break
    return clips, at
