"""Enrollment audio between samples and the FLAC that is stored."""

import io
import sqlite3

import numpy as np
import soundfile

from streamspk.arrays import Samples
from streamspk.store.clips import StoredClip, read_flacs
from streamspk.units import RATE

_FULL_SCALE = 32767


def as_stored(clip: Samples) -> Samples:
    """What `load_clips` will return: 16 bits at full scale, so that a quiet clip loses nothing."""
    peak = max(float(np.abs(clip).max(initial=0)), 1e-9)
    return np.asarray(np.rint(clip * (_FULL_SCALE / peak)) / 32768, np.float32)


def to_flac(stored: Samples) -> StoredClip:
    """Encodes a clip that `as_stored` gave, without loss."""
    out = io.BytesIO()
    pcm = (stored * 32768).astype(np.int16)
    soundfile.write(out, pcm, RATE, format="FLAC", compression_level=0.2)
    return StoredClip(len(stored), out.getvalue())


def load_clips(db: sqlite3.Connection, speaker_id: int) -> dict[int, Samples]:
    """A speaker's clips by id, oldest first."""
    return {
        clip_id: soundfile.read(io.BytesIO(flac), dtype="float32")[0]
        for clip_id, flac in read_flacs(db, speaker_id).items()
    }
