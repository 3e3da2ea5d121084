"""The daemon's condition, once a second for Prometheus and on request for `status`."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from streamspk.service.protocol import wire
from streamspk.service.server.metrics import Metrics
from streamspk.service.server.session import Session
from streamspk.service.server.sessions import SessionManager
from streamspk.state.directory import State
from streamspk.store import database, journal
from streamspk.units import RATE, to_seconds

_REMEMBER_DEPARTED_S = 86_400.0


class Vitals:
    def __init__(self, state: State, desk: SessionManager, metrics: Metrics) -> None:
        self._db = state.db
        self._desk = desk
        self._metrics = metrics
        self.began = time.monotonic()
        self._expected: dict[str, float] = {}  # the settings' feeds, and when their last audio came
        self._busy_s = self._audio_s = 0.0

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        began = time.monotonic()
        try:
            yield
        finally:
            spent_s = time.monotonic() - began
            self._busy_s += spent_s
            self._metrics.stages[stage].inc(spent_s)

    def expect(self, feeds: tuple[str, ...]) -> None:
        self._expected = {name: self._expected.get(name, time.monotonic()) for name in feeds}

    def measure(self, now: float) -> None:
        desk = self._desk
        metrics = self._metrics
        desk.departed = {
            name: last for name, last in desk.departed.items() if now - last < _REMEMBER_DEPARTED_S
        }
        self._expected |= {
            name: desk.streams[name].last_audio for name in self._expected if name in desk.streams
        }
        live = {
            name: stream.last_audio
            for name, stream in desk.streams.items()
            if stream.checkpoint.live
        }
        metrics.feed_silence_s = {
            name: max(now - last, 0) for name, last in (self._absent() | live).items()
        }
        metrics.worst_lag.set(
            max([desk.worst_lag_s, *(_waited_s(stream, now) for stream in desk.streams.values())])
        )
        desk.worst_lag_s = 0.0
        audio_s = desk.audio_samples / RATE
        metrics.realtime_factor.set(
            self._busy_s / (audio_s - self._audio_s) if audio_s > self._audio_s else 0
        )
        self._busy_s = 0.0
        self._audio_s = audio_s
        self.measure_sizes()

    def measure_sizes(self) -> None:
        metrics = self._metrics
        latest = journal.latest_seq(self._db)
        metrics.streams.set(len(self._desk.streams))
        metrics.latest_seq.set(latest)
        metrics.journal_events.set(latest + 1 - journal.oldest_seq(self._db))
        metrics.database_bytes.set(database.size_bytes(self._db))

    def _absent(self) -> dict[str, float]:
        return self._desk.departed | self._expected

    def streams(self, now: float) -> tuple[wire.StreamReport, ...]:
        reports = {
            name: wire.StreamReport(name, "absent", 0, now - last, 0)
            for name, last in self._absent().items()
        }
        for name, stream in self._desk.streams.items():
            reports[name] = wire.StreamReport(
                name,
                "absent" if stream.peer is None else "live" if stream.checkpoint.live else "file",
                to_seconds(stream.checkpoint.heard),
                max(now - stream.last_audio, 0),
                max(stream.lag_s, _waited_s(stream, now)),
            )
        return tuple(report for _, report in sorted(reports.items()))


def _waited_s(stream: Session, now: float) -> float:
    return now - (stream.lagging_since or stream.inbox.waiting_since or now)
