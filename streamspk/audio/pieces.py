"""Reads a file in pieces of one length."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from streamspk.arrays import Samples
from streamspk.audio.media import read_chunks


def pieces_of(path: Path, length: int) -> Iterator[Samples]:
    """A file in pieces of that many samples; the last is shorter."""
    rest = np.zeros(0, np.float32)
    for chunk in read_chunks(path):
        rest = np.concatenate((rest, chunk))
        while len(rest) >= length:
            yield rest[:length]
            rest = rest[length:]
    if len(rest):
        yield rest
