"""Feeds: what a producer draws its audio from."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Protocol

import numpy as np

from streamspk.arrays import Samples
from streamspk.service.protocol.hole import Hole
from streamspk.units import RATE, to_samples

LIVE_PIECE_S = 0.16  # half a block of the engine
BULK_PIECE_SAMPLES = 4 * RATE


class Exhausted(Exception):
    """There is no more audio."""


class Feed(Protocol):
    """Audio by position, so that after a restart the daemon can name where to go on."""

    live: bool
    repeatable: bool

    @property
    def on_air(self) -> float | None:
        """The Unix time of position 0."""

    def take(self, position: int, timeout_s: float) -> Samples | Hole | None:
        """What begins at `position`, or None if it has not come yet.

        At the end it raises `Exhausted`, or the source's error.
        """

    def release(self, position: int) -> None:
        """The daemon has stored all that is before `position`."""

    def stop(self) -> None:
        """Ends the feed early."""


class Rereadable:
    """The feed of a file. Nothing is held: to go back, it is read again from its start."""

    repeatable = True

    def __init__(
        self, read: Callable[[], Iterator[Samples]], realtime: bool, on_air: float | None = None
    ) -> None:
        self.live = realtime
        self.on_air = on_air
        self._read = read
        self._piece_samples = to_samples(LIVE_PIECE_S) if realtime else BULK_PIECE_SAMPLES
        self._began: float | None = None
        self._stopped = False
        self._rewind()

    def _rewind(self) -> None:
        self._chunks = self._read()
        self._start = 0
        self._chunk = next(self._chunks, np.zeros(0, np.float32))

    def take(self, position: int, timeout_s: float) -> Samples | None:
        if self._stopped:
            raise Exhausted
        if position < self._start:
            self._rewind()
        deadline = time.monotonic() + timeout_s
        while position >= self._start + len(self._chunk):
            if (chunk := next(self._chunks, None)) is None:
                raise Exhausted
            self._start += len(self._chunk)
            self._chunk = chunk
            if time.monotonic() > deadline:
                return None
        piece = self._chunk[position - self._start :][: self._piece_samples]
        if self.live:
            self._began = self._began or time.monotonic()
            early_s = self._began + (position + len(piece)) / RATE - time.monotonic()
            time.sleep(min(max(early_s, 0), timeout_s))
            if early_s > timeout_s:
                return None
        return piece

    def release(self, position: int) -> None:
        pass

    def stop(self) -> None:
        self._stopped = True


def wait_for_audio(feed: Feed, position: int, stop: threading.Event) -> None:
    """Returns when there is something to send from `position`, be it only the end."""
    with suppress(Exhausted):
        while not stop.is_set() and feed.take(position, 0.2) is None:
            pass


def paced(chunks: Iterator[Samples]) -> Iterator[Samples]:
    """The same audio in small pieces, each when it would have been played."""
    due = time.monotonic()
    step = to_samples(LIVE_PIECE_S)
    for chunk in chunks:
        for start in range(0, len(chunk), step):
            piece = chunk[start : start + step]
            due += len(piece) / RATE
            time.sleep(max(due - time.monotonic(), 0))
            yield piece
