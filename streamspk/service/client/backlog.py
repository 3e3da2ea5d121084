"""The feed of a source that cannot go back: a pipe, a broadcast or a sound card."""

import logging
import threading
import time
from collections import deque
from typing import NamedTuple

from streamspk.arrays import Samples
from streamspk.service.client.feeds import BULK_PIECE_SAMPLES, Exhausted
from streamspk.service.protocol.hole import Hole
from streamspk.units import RATE, to_samples

log = logging.getLogger(__name__)

_MIN_HOLE_SAMPLES = RATE // 100
_LATE_S = 2.0
_CATCH_UP_S = 30.0  # longer than any HLS segment takes to come
_CLOCK_DRIFT = 1e-3  # far more than any sound card's


class _HeldAudio(NamedTuple):
    """Samples or a hole, between two positions."""

    start: int
    end: int
    put_at: float  # monotonic time
    item: Samples | Hole


class _Lateness(NamedTuple):
    """The source has been at least `min_s` behind the clock, ever since the moment `since`."""

    since: float
    min_s: float


class Backlog:
    """A `Feed` that one thread fills, and that holds the audio until the daemon has stored it.

    A live source loses what has been held for `limit_s`. Any other is made to wait.
    """

    repeatable = False

    def __init__(self, limit_s: float, live: bool) -> None:
        self.live = live
        # The monotonic time of position 0. Lengths are measured on that clock, which never steps.
        self._began: float | None = None
        self._last_put: float | None = time.monotonic()  # None once the silence has been logged
        self.stopped = threading.Event()
        self._limit_s = limit_s
        # A source in real time loses audio before it can fill this. A faster one is slowed by it.
        self._capacity = to_samples(1.5 * limit_s + 30)
        self._held: deque[_HeldAudio] = deque()
        self._held_samples = 0
        self._end = 0
        self._broken_by: str | None = None
        self._late: _Lateness | None = None
        self._error: Exception | None = None
        self._changed = threading.Condition()

    @property
    def on_air(self) -> float | None:
        """The Unix time of position 0, by the system's clock as it now stands."""
        return None if self._began is None else self._began + time.time() - time.monotonic()

    def put(self, samples: Samples) -> None:
        """Adds audio, after a hole for whatever was lost since the last."""
        if self._broken_by and self._began is not None:
            # Only the clock can tell how much was lost.
            due = to_samples(time.monotonic() - self._began)
            self.lose(due - self._end - len(samples), self._broken_by)
        self._broken_by = None
        self._last_put = time.monotonic()
        self._notice_lateness(len(samples))
        for start in range(0, len(samples), BULK_PIECE_SAMPLES):
            piece = samples[start : start + BULK_PIECE_SAMPLES]
            self._append(len(piece), piece)

    def _notice_lateness(self, coming: int) -> None:
        """Adds a hole if a live source stays behind the clock: it has dropped audio unsaid."""
        now = time.monotonic()
        late_s = 0 if self._began is None else now - self._began - (self._end + coming) / RATE
        since, min_s = self._late or (now, late_s)
        self._late = _Lateness(since, min(min_s, late_s)) if late_s > _LATE_S else None
        if self._late and now - since > _CATCH_UP_S:
            self.lose(to_samples(self._late.min_s), "fell_behind")
            self._late = None

    def lose(self, samples: int, reason: str) -> None:
        """Adds a hole of known length."""
        samples = max(samples, _MIN_HOLE_SAMPLES)
        self._broken_by = None
        self._append(samples, Hole(self._end + samples, reason))

    def interrupt(self, reason: str) -> None:
        """Audio of unknown length is lost before the next that is put."""
        self._broken_by = self._broken_by or reason

    def stop(self, error: Exception | None = None) -> None:
        """Ends the feed. `take` raises the error once what is held has been taken."""
        with self._changed:
            if not self.stopped.is_set():
                self._error = error
            self.stopped.set()
            self._changed.notify_all()

    def _append(self, length: int, item: Samples | Hole) -> None:
        """Holds the item, as soon as there is room."""
        with self._changed:
            while not self.stopped.is_set():
                if self.live:
                    self._drop_older_than(time.monotonic() - self._limit_s)
                if self._held_samples < self._capacity:
                    break
                self._changed.wait(0.2)
            else:
                return
            start = self._end
            self._end += length
            self._held.append(_HeldAudio(start, self._end, time.monotonic(), item))
            if not isinstance(item, Hole):
                self._held_samples += length
                self._set_clock(length)
            self._changed.notify_all()

    def _set_clock(self, length: int) -> None:
        """Estimates when position 0 was on air.

        Audio was on air no later than it reached us. The earliest such bound has the least jitter.
        """
        if self.live:
            latest = time.monotonic() - self._end / RATE
            self._began = min(latest, (self._began or latest) + _CLOCK_DRIFT * length / RATE)

    def _drop_older_than(self, moment: float) -> None:
        while self._held and self._held[0].put_at < moment:
            self._drop_oldest()

    def _drop_oldest(self) -> None:
        oldest = self._held.popleft()
        if not isinstance(oldest.item, Hole):
            self._held_samples -= oldest.end - oldest.start

    def take(self, position: int, timeout_s: float) -> Samples | Hole | None:
        def has_answer() -> bool:
            return position < self._end or self.stopped.is_set()

        with self._changed:
            if not self._changed.wait_for(has_answer, timeout_s):
                self._notice_silence()
                return None
            if position >= self._end:
                raise self._error or Exhausted
            for start, end, _, item in self._held:
                if position < start:
                    return Hole(start, "buffer_full")
                if position < end:
                    return item if isinstance(item, Hole) else item[position - start :]
            return Hole(self._end, "buffer_full")

    def _notice_silence(self) -> None:
        """Says once that a live source gives nothing. A pipe cannot be opened again."""
        last_put = self._last_put
        if self.live and last_put is not None and time.monotonic() - last_put > _CATCH_UP_S:
            log.warning("the source has given no audio for %.0f s", _CATCH_UP_S)
            self._last_put = None

    def release(self, position: int) -> None:
        with self._changed:
            while self._held and self._held[0].end <= position:
                self._drop_oldest()
            self._changed.notify_all()
