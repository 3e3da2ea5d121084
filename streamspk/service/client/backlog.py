"""The feed of a source that cannot go back: a pipe, a broadcast or a sound card."""

import threading
import time
from collections import deque

from streamspk.arrays import Samples
from streamspk.service.client.feeds import BULK_PIECE_SAMPLES, Exhausted, Hole
from streamspk.units import RATE, to_samples

_MIN_HOLE_SAMPLES = RATE // 100
# longer than any HLS segment takes to come
_LATE_S = 2.0
_CATCH_UP_S = 30.0
_CLOCK_DRIFT = 1e-3  # far more than any sound card's


class Backlog:
    """Audio that cannot be read again, put here by another thread and held until the daemon has stored it.

    A live source loses what has been held for `limit_s`. Any other is made to wait.
    """

    repeatable = False

    def __init__(self, limit_s: float, live: bool) -> None:
        self.live = live
        self.on_air: float | None = None
        self.stopped = threading.Event()
        self._limit_s = limit_s
        # A source in real time is dropped from before it can fill this; one that runs faster is slowed by it.
        self._capacity = to_samples(1.5 * limit_s + 30)
        self._held: deque[tuple[int, int, float, Samples | Hole]] = (
            deque()
        )  # start, end, when put, what
        self._held_samples = self._end = 0
        self._broken_by: str | None = None
        self._late: tuple[float, float] | None = None  # since when, and by how much at least
        self._error: Exception | None = None
        self._changed = threading.Condition()

    def put(self, samples: Samples) -> None:
        if self._broken_by and self.on_air is not None:
            # Only the clock can tell how much was lost.
            self.lose(
                to_samples(time.time() - self.on_air) - self._end - len(samples), self._broken_by
            )
        self._broken_by = None
        self._notice_lateness(len(samples))
        for start in range(0, len(samples), BULK_PIECE_SAMPLES):
            piece = samples[start : start + BULK_PIECE_SAMPLES]
            self._append(len(piece), piece)

    def _notice_lateness(self, coming: int) -> None:
        """A live source that has dropped audio without saying so never catches up with the clock."""
        now = time.time()
        late_s = 0 if self.on_air is None else now - self.on_air - (self._end + coming) / RATE
        since, min_s = self._late or (now, late_s)
        self._late = (since, min(min_s, late_s)) if late_s > _LATE_S else None
        if self._late and now - since > _CATCH_UP_S:
            self.lose(to_samples(self._late[1]), "fell_behind")
            self._late = None

    def lose(self, samples: int, reason: str) -> None:
        samples = max(samples, _MIN_HOLE_SAMPLES)
        self._broken_by = None
        self._append(samples, Hole(self._end + samples, reason))

    def interrupt(self, reason: str) -> None:
        """Audio of unknown length is lost before the next that is put."""
        self._broken_by = self._broken_by or reason

    def stop(self, error: Exception | None = None) -> None:
        with self._changed:
            if not self.stopped.is_set():
                self._error = error
            self.stopped.set()
            self._changed.notify_all()

    def _append(self, length: int, item: Samples | Hole) -> None:
        with self._changed:
            while not self.stopped.is_set():
                while (
                    self.live and self._held and self._held[0][2] < time.monotonic() - self._limit_s
                ):
                    self._drop_oldest()
                if self._held_samples < self._capacity:
                    break
                self._changed.wait(0.2)
            else:
                return
            start = self._end
            self._end = self._end + length
            self._held.append((start, self._end, time.monotonic(), item))
            if not isinstance(item, Hole):
                self._held_samples += length
                self._set_clock(length)
            self._changed.notify_all()

    def _set_clock(self, length: int) -> None:
        """Audio was on air no later than it reached us. The earliest such bound has the least jitter."""
        if self.live:
            latest = time.time() - self._end / RATE
            self.on_air = min(latest, (self.on_air or latest) + _CLOCK_DRIFT * length / RATE)

    def _drop_oldest(self) -> None:
        start, end, _, item = self._held.popleft()
        self._held_samples -= 0 if isinstance(item, Hole) else end - start

    def take(self, position: int, timeout_s: float) -> Samples | Hole | None:
        with self._changed:
            if not self._changed.wait_for(
                lambda: position < self._end or self.stopped.is_set(), timeout_s
            ):
                return None
            if position >= self._end:
                raise self._error or Exhausted
            for start, end, _, item in self._held:
                if position < start:
                    return Hole(start, "buffer_full")
                if position < end:
                    return item if isinstance(item, Hole) else item[position - start :]
            return Hole(self._end, "buffer_full")

    def release(self, position: int) -> None:
        with self._changed:
            while self._held and self._held[0][1] <= position:
                self._drop_oldest()
            self._changed.notify_all()
