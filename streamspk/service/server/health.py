"""The daemon's condition, once a second for Prometheus and on request for `status`."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from streamspk.service.protocol import wire
from streamspk.service.server.metrics import Metrics
from streamspk.service.server.session import Session
from streamspk.service.server.sessions import SessionManager
from streamspk.state.directory import State
from streamspk.store import database, journal
from streamspk.units import RATE, to_seconds

_REMEMBER_DEPARTED_S = 86_400.0


class HealthMonitor:
    """Measures load, lag, sizes and silent feeds, and sets the metrics from them."""

    def __init__(self, state: State, sessions: SessionManager, metrics: Metrics) -> None:
        self._db = state.db
        self._sessions = sessions
        self._metrics = metrics
        self.began = time.monotonic()
        self._expected: dict[str, float] = {}  # the settings' feeds, and when their last audio came
        self._busy_s = 0.0  # since the last measurement
        self._audio_s = 0.0  # at the last measurement

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        """Adds the block's time to that stage of the loop."""
        began = time.monotonic()
        try:
            yield
        finally:
            spent_s = time.monotonic() - began
            self._busy_s += spent_s
            self._metrics.stages[stage].inc(spent_s)

    def expect(self, feeds: tuple[str, ...]) -> None:
        """Names the feeds whose absence is reported."""
        self._expected = {name: self._expected.get(name, time.monotonic()) for name in feeds}

    def measure(self, now: float) -> None:
        """Sets all the gauges. Called once a second."""
        sessions = self._sessions
        metrics = self._metrics
        sessions.departed = {
            name: last
            for name, last in sessions.departed.items()
            if now - last < _REMEMBER_DEPARTED_S
        }
        self._expected |= {
            name: sessions.streams[name].last_audio
            for name in self._expected
            if name in sessions.streams
        }
        live = {
            name: stream.last_audio
            for name, stream in sessions.streams.items()
            if stream.checkpoint.live
        }
        metrics.feed_silence_s = {
            name: max(now - last, 0) for name, last in (self._absent() | live).items()
        }
        metrics.feed_dead_air_s = {
            name: sessions.streams[name].dead_air.seconds if name in live else 0
            for name in metrics.feed_silence_s
        }
        waits_s = [_waited_s(stream, now) for stream in sessions.streams.values()]
        metrics.worst_lag.set(max([sessions.worst_lag_s, *waits_s]))
        sessions.worst_lag_s = 0.0
        audio_s = sessions.audio_samples / RATE
        new_audio_s = audio_s - self._audio_s
        metrics.realtime_factor.set(self._busy_s / new_audio_s if new_audio_s > 0 else 0)
        self._busy_s = 0.0
        self._audio_s = audio_s
        self.measure_sizes()

    def measure_sizes(self) -> None:
        metrics = self._metrics
        latest = journal.latest_seq(self._db)
        metrics.streams.set(len(self._sessions.streams))
        metrics.latest_seq.set(latest)
        metrics.journal_events.set(latest + 1 - journal.oldest_seq(self._db))
        metrics.database_bytes.set(database.size_bytes(self._db))

    def _absent(self) -> dict[str, float]:
        """The feeds that may be missing, and when their last audio came."""
        return self._sessions.departed | self._expected

    def streams(self, now: float) -> tuple[wire.StreamReport, ...]:
        """A report on each open stream and missing feed, by name."""
        reports = {
            name: wire.StreamReport(name, "absent", 0, now - last, 0)
            for name, last in self._absent().items()
        }
        for name, stream in self._sessions.streams.items():
            reports[name] = wire.StreamReport(
                name,
                _state_of(stream),
                to_seconds(stream.checkpoint.heard),
                max(now - stream.last_audio, 0),
                max(stream.lag_s, _waited_s(stream, now)),
                stream.dead_air.seconds,
            )
        return tuple(report for _, report in sorted(reports.items()))


def _state_of(stream: Session) -> Literal["live", "file", "absent"]:
    if stream.peer is None:
        return "absent"
    return "live" if stream.checkpoint.live else "file"


def _waited_s(stream: Session, now: float) -> float:
    """How long the stream's oldest unfinished audio has been in the daemon."""
    return now - (stream.lagging_since or stream.inbox.waiting_since or now)
