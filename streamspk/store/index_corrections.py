"""Names that a person has given to stretches of a recording, and how they carry over to new turns."""

import sqlite3
from bisect import bisect_right
from collections.abc import Iterable, Sequence

import numpy as np

from streamspk.arrays import Samples
from streamspk.store.index import StoredTurn
from streamspk.store.index_reads import NamedTurn
from streamspk.units import RATE

_SLIVER = RATE // 2  # two models' boundaries differ by about this much
_CONTEXT_S = 15
_SAME_AUDIO = 0.9  # correlation of two outlines
_OUTLINE_STEP = 8


class Outline:
    """The loudness of each second, which survives a change of tags, coding or gain."""

    def __init__(self) -> None:
        self._levels = bytearray()
        self._rest = np.zeros(0, np.float32)
        self._heard = 0

    def push(self, samples: Samples) -> None:
        sparse = np.concatenate(
            [self._rest, samples[-self._heard % _OUTLINE_STEP :: _OUTLINE_STEP]]
        )
        self._heard += len(samples)
        second = RATE // _OUTLINE_STEP
        whole = len(sparse) // second * second
        self._rest = sparse[whole:]
        decibels = 10 * np.log10(sparse[:whole].reshape(-1, second).var(axis=1) + 1e-10)
        self._levels += np.clip(2 * (decibels + 100), 0, 255).astype(np.uint8).tobytes()

    @property
    def levels(self) -> bytes:
        """Half decibels above -100 dB."""
        return bytes(self._levels)


def _around(levels: bytes, start: int, end: int) -> bytes:
    return levels[max(start // RATE - _CONTEXT_S, 0) : end // RATE + _CONTEXT_S]


def _same_audio(then: bytes, now: bytes) -> bool:
    if then == now:
        return True
    length = min(len(then), len(now))
    if length < _CONTEXT_S // 2:
        return False
    # As amplitudes, so that the noise of a lossy coding in the pauses does not count.
    a, b = (10 ** (np.frombuffer(levels[:length], np.uint8) / 40) for levels in (then, now))
    return bool(a.std() and b.std() and np.corrcoef(a, b)[0, 1] >= _SAME_AUDIO)


def withdraw(db: sqlite3.Connection, turns: Iterable[NamedTurn]) -> None:
    query = "DELETE FROM corrections WHERE id = (SELECT correction_id FROM turns WHERE voice_id = ? AND start = ?)"
    db.executemany(query, [(turn.voice_id, turn.start) for turn in turns])


def correct(
    db: sqlite3.Connection, recording_id: int, turns: Sequence[NamedTurn], name: str | None
) -> None:
    """Gives the turns a name, or none, whatever their voiceprints say now or later."""
    outline = db.execute(
        "SELECT levels FROM outlines WHERE recording_id = ?", (recording_id,)
    ).fetchone()
    for turn in turns:
        key = (turn.voice_id, turn.start)
        earlier = db.execute(
            "SELECT correction_id FROM turns WHERE voice_id = ? AND start = ?", key
        ).fetchone()
        row = (
            recording_id,
            turn.start,
            turn.end,
            name,
            outline and _around(outline[0], turn.start, turn.end),
        )
        added = db.execute("INSERT INTO corrections VALUES (NULL, ?, ?, ?, ?, ?)", row).lastrowid
        db.execute(
            "UPDATE turns SET correction_id = ? WHERE voice_id = ? AND start = ?", (added, *key)
        )
        # An earlier correction may still cover other turns, if a later model has cut its stretch in two.
        db.execute(
            "DELETE FROM corrections WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM turns WHERE correction_id = ?1)",
            earlier,
        )


def carry_over(
    db: sqlite3.Connection, recording_id: int, turns: Sequence[StoredTurn], levels: bytes
) -> tuple[list[StoredTurn], int]:
    """A file's new turns with its corrections laid over them, and the number of corrections left aside.

    A correction whose audio is no longer at its place stays stored, and applies again if that audio returns.
    """
    query = "SELECT id, start, end, levels FROM corrections WHERE recording_id = ? ORDER BY id"
    pieces = list(turns)
    aside = 0
    for correction_id, start, end, then in db.execute(query, (recording_id,)).fetchall():
        if _same_audio(then, _around(levels, start, end)):
            overlay(pieces, correction_id, start, end)
        else:
            aside += 1
    return pieces, aside


def overlay(turns: list[StoredTurn], correction_id: int, start: int, end: int) -> None:
    """Marks what the turns, which are in order, have between `start` and `end`. It cuts them, but leaves no slivers."""
    first = last = bisect_right(turns, start, key=lambda turn: turn.end)
    pieces = []
    while last < len(turns) and (turn := turns[last]).start < end:
        last += 1
        shared = min(end, turn.end) - max(start, turn.start)
        if shared < min(_SLIVER, (turn.end - turn.start) / 2, (end - start) / 2):
            pieces.append(turn)
            continue
        left = start if start - turn.start > _SLIVER else turn.start
        right = end if turn.end - end > _SLIVER else turn.end
        pieces += [
            turn._replace(end=left),
            turn._replace(start=left, end=right, correction_id=correction_id),
            turn._replace(start=right),
        ]
    turns[first:last] = [piece for piece in pieces if piece.end > piece.start]
