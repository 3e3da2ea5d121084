"""Enrollment audio in the database."""

import io
import sqlite3
from collections.abc import Iterable

import numpy as np
import soundfile

from streamspk.arrays import Samples
from streamspk.units import RATE

_FULL_SCALE = 32767


def as_stored(clip: Samples) -> Samples:
    """What `load_clips` will return: 16 bits at full scale, so that a quiet clip loses nothing."""
    peak = max(float(np.abs(clip).max(initial=0)), 1e-9)
    return np.asarray(np.rint(clip * (_FULL_SCALE / peak)) / 32768, np.float32)


def to_flac(stored: Samples) -> tuple[int, bytes]:
    """The length in samples, and the file."""
    out = io.BytesIO()
    soundfile.write(
        out, (stored * 32768).astype(np.int16), RATE, format="FLAC", compression_level=0.2
    )
    return len(stored), out.getvalue()


def clip_ids(db: sqlite3.Connection, speaker_id: int) -> list[int]:
    """Ids are never used again, so equal lists mean the same audio."""
    return sorted(
        number
        for (number,) in db.execute("SELECT id FROM clips WHERE speaker_id = ?", (speaker_id,))
    )


def load_clips(db: sqlite3.Connection, speaker_id: int) -> dict[int, Samples]:
    """By id, oldest first."""
    rows = sorted(db.execute("SELECT id, flac FROM clips WHERE speaker_id = ?", (speaker_id,)))
    return {number: soundfile.read(io.BytesIO(flac), dtype="float32")[0] for number, flac in rows}


def add_clips(db: sqlite3.Connection, speaker_id: int, flacs: Iterable[tuple[int, bytes]]) -> None:
    db.executemany(
        "INSERT INTO clips (speaker_id, samples, flac) VALUES (?, ?, ?)",
        [(speaker_id, *f) for f in flacs],
    )
