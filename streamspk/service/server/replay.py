"""The daemon's side of lossless subscription: answers to `read`, at once or after a wait."""

import sqlite3
from collections.abc import Iterator
from typing import NamedTuple

from streamspk.service.protocol import wire
from streamspk.store import journal

BATCH_EVENTS = 256
HOLD_S = 2.0
MAX_WAITING = 1000


def read_batch(db: sqlite3.Connection, from_seq: int) -> tuple[wire.Events, bytes]:
    """The reply to a read from `from_seq`: its header, and the events as JSON lines."""
    latest = journal.latest_seq(db)
    rows = journal.read(db, from_seq, BATCH_EVENTS)
    first = min((seq for seq, _ in rows), default=max(from_seq, latest + 1))
    lines = b"".join(body + b"\n" for _, body in rows)
    return wire.Events(first, first + len(rows), latest), lines


class _HeldRead(NamedTuple):
    """A read, and the time at which it is answered even with no events."""

    from_seq: int
    due: float


class PendingReads:
    """The reads that have not been answered yet, one for each connection."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._waiting: dict[bytes, _HeldRead] = {}

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, peer: bytes, request: wire.Read, latest_seq: int, now: float) -> None:
        if peer not in self._waiting and len(self._waiting) >= MAX_WAITING:
            raise wire.Refused(
                "too_many", f"the daemon has {MAX_WAITING} subscribers, which is its limit"
            )
        from_seq = request.from_seq or latest_seq + 1
        is_held = request.wait and from_seq == latest_seq + 1
        self._waiting[peer] = _HeldRead(from_seq, now + HOLD_S if is_held else now)

    def answers(self, latest_seq: int, now: float) -> Iterator[tuple[bytes, wire.Events, bytes]]:
        """The peer, header and lines of each read that has events or is due. It is then dropped."""
        batches: dict[int, tuple[wire.Events, bytes]] = {}
        for peer, (from_seq, due) in list(self._waiting.items()):
            if from_seq <= latest_seq or due <= now:
                del self._waiting[peer]
                if from_seq not in batches:
                    batches[from_seq] = read_batch(self._db, from_seq)
                yield peer, *batches[from_seq]
