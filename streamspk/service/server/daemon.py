"""The daemon's one loop: receive, judge, store, and only then publish and acknowledge."""

import logging
import math
import sqlite3
import time
from datetime import UTC, datetime

import zmq

from streamspk import events
from streamspk.config import Config
from streamspk.errors import StreamspkError
from streamspk.service.protocol import wire
from streamspk.service.server import systemd
from streamspk.service.server.event_writer import EventWriter
from streamspk.service.server.health import Vitals
from streamspk.service.server.metrics import Metrics
from streamspk.service.server.replay import Readers
from streamspk.service.server.sessions import SessionManager
from streamspk.service.server.sockets import Sockets
from streamspk.service.server.watcher import Watcher
from streamspk.state.directory import State
from streamspk.store.database import is_busy, set_lock_wait

log = logging.getLogger(__name__)

_RECEIVE_S = 0.03  # the longest that one round reads messages
_COMMIT_S = 0.05  # events wait this long for company: a commit costs a flush of the disk
_SLOW_DISK_COMMIT_S = 0.2
_GATHER_S_PER_STREAM = 1e-4
_TICK_S = 1.0
_LOCK_WAIT_S = 0.2
_LOCK_PATIENCE_S = 10.0
_LOG_REFUSALS_S = 10.0


class Daemon:
    def __init__(self, state: State, sockets: Sockets, metrics: Metrics, config: Config) -> None:
        self._state = state
        self._sockets = sockets
        self._metrics = metrics
        self._watcher = Watcher(state, metrics, config)
        self._ledger = EventWriter(state)
        self._desk = SessionManager(
            sockets, self._ledger, metrics, self._watcher.pipeline, config.max_streams
        )
        self._readers = Readers(state.db)
        self._vitals = Vitals(state, self._desk, metrics)
        self._poller = zmq.Poller()
        self._poller.register(sockets.requests, zmq.POLLIN)
        self._poller.register(sockets.gate, zmq.POLLIN)
        self._ticked = self._drained = time.monotonic()
        self._next_commit = 0.0
        self._logged_refusal = -math.inf
        self._blocked_since: float | None = None  # while commits fail, no audio is taken
        self._problem: str | None = None
        set_lock_wait(state.db, _LOCK_WAIT_S)
        self.configure(config)
        self._vitals.measure(self._ticked)

    def configure(self, config: Config) -> None:
        self._config = config
        self._desk.max_streams = config.max_streams
        self._watcher.config = config
        self._vitals.expect(config.feeds)

    def step(self) -> None:
        """One round. It waits for a quarter of a second at most."""
        desk = self._desk
        vitals = self._vitals
        self._wait()
        with vitals.timing("receive"):
            self._receive()
        if desk.waiting and self._blocked_since is None:
            with vitals.timing("engine"):
                desk.work()
        now = time.monotonic()
        ticking = now >= self._ticked + _TICK_S
        if ticking:
            self._tick(now)
        urgent = desk.awaited and self._blocked_since is None
        if desk.unsaved and (ticking or urgent or (desk.pressing and now >= self._next_commit)):
            self._commit()
        if len(self._readers):
            with vitals.timing("publish"):
                for peer, header, lines in self._readers.answers(self._ledger.latest_seq, now):
                    self._sockets.reply(peer, header, lines)

    def stop(self) -> None:
        """Stores what has come, with every open turn closed."""
        set_lock_wait(self._state.db, _LOCK_PATIENCE_S)
        self._receive()
        self._desk.flush()
        if self._desk.unsaved and not self._commit():
            raise StreamspkError(
                "stopped with events that could not be stored; producers will send their audio again"
            )
        for peer, header, lines in self._readers.answers(self._ledger.latest_seq, math.inf):
            self._sockets.reply(peer, header, lines)

    def _wait(self) -> None:
        began = time.monotonic()
        desk = self._desk
        wait_s = (
            min(
                self._ticked + _TICK_S,
                self._next_commit if desk.pressing else math.inf,
                began + 0.25,
            )
            - began
        )
        if desk.waiting and self._blocked_since is None:
            wait_s = 0
        elif not desk.hurried:
            # Waking for every message of hundreds of live streams would cost more than the messages do.
            time.sleep(max(min(_GATHER_S_PER_STREAM * len(desk.streams), _COMMIT_S / 2, wait_s), 0))
            slept_s = time.monotonic() - began
            began = began + slept_s
            wait_s = wait_s - slept_s
        ready = dict(self._poller.poll(max(math.ceil(1000 * wait_s), 0)))
        # A message cannot say how long it has lain in the socket. Unless it woke us, assume the worst.
        now = time.monotonic()
        if not ready or 1e-4 < now - began < wait_s + 0.1:
            self._drained = now
        while self._sockets.gate in ready and self._sockets.gate.poll(0):
            self._sockets.answer_gate()

    def _receive(self) -> None:
        deadline = time.monotonic() + _RECEIVE_S
        while frames := self._sockets.receive():
            request = None
            try:
                request, payload = wire.parse_request(frames[1:])
                self._handle(frames[0], request, payload)
            except wire.Refused as refusal:
                self._refuse(frames[0], refusal, getattr(request, "stream", None))
            if time.monotonic() > deadline:
                return
        self._drained = time.monotonic()

    def _handle(self, peer: bytes, request: wire.Request, payload: bytes) -> None:
        if isinstance(request, wire.Open):
            self._refresh(at_once=True)
            self._desk.open(peer, request, self._drained)
        elif isinstance(request, wire.Read):
            self._readers.add(peer, request, self._ledger.latest_seq, self._drained)
        elif isinstance(request, wire.Status):
            self._sockets.reply(peer, self._report())
        else:
            self._desk.take(peer, request, payload, self._drained)

    def _refuse(self, peer: bytes, refusal: wire.Refused, stream: str | None) -> None:
        self._metrics.rejected[refusal.code].inc()
        self._sockets.reply(peer, wire.Error(refusal.code, str(refusal), stream))
        if time.monotonic() > self._logged_refusal + _LOG_REFUSALS_S:
            self._logged_refusal = time.monotonic()
            log.warning("refused a message (%s): %s", refusal.code, refusal)

    def _refresh(self, at_once: bool = False) -> None:
        if self._watcher.refresh(at_once):
            self._desk.use(self._watcher.pipeline)

    def _commit(self) -> bool:
        desk = self._desk
        watcher = self._watcher
        began = time.monotonic()
        try:
            self._refresh()
            with self._vitals.timing("store"):
                stored = self._ledger.commit(
                    desk.unsaved.values(), watcher.pipeline, watcher.revision
                )
        except sqlite3.Error as error:
            self._store_failed(error)
            return False
        if self._problem:
            log.warning("events can be stored again")
            self._metrics.store_up.set(1)
        self._blocked_since = self._problem = None
        now = time.monotonic()
        self._next_commit = now + min(max(_COMMIT_S, 5 * (now - began)), _SLOW_DISK_COMMIT_S)
        with self._vitals.timing("publish"):
            for event, body in stored:
                self._sockets.publish(event.topic, body)
                self._metrics.count(event)
            desk.saved()
        return True

    def _store_failed(self, error: sqlite3.Error) -> None:
        now = time.monotonic()
        self._blocked_since = self._blocked_since or now
        self._desk.pressing = True
        self._next_commit = now + (0 if is_busy(error) else _TICK_S / 2)
        if is_busy(error) and now < self._blocked_since + _LOCK_PATIENCE_S:
            return
        self._metrics.store_failures.inc()
        self._metrics.store_up.set(0)
        if self._problem is None:
            self._problem = f"cannot store events in {self._state.path}: {error}"
            log.error("%s; audio waits with its producers until this is put right", self._problem)

    def _tick(self, now: float) -> None:
        desk = self._desk
        days = self._config.keep_events_days
        systemd.notify(f"WATCHDOG=1\nSTATUS={self._problem or f'{len(desk.streams)} streams'}")
        self._ticked = now
        heartbeat = events.Heartbeat(seq=self._ledger.latest_seq, time=datetime.now(UTC))
        self._sockets.publish(events.HEARTBEAT_TOPIC, events.encode(heartbeat))
        self._refresh()
        self._vitals.measure(now)
        if self._blocked_since is None:
            desk.awake_s += _TICK_S
            desk.end_silent(self._config.idle_timeout_s)
            try:
                if days is not None:
                    self._ledger.prune(time.time() - 86_400 * days)
            except sqlite3.Error as error:
                log.debug(
                    "cannot prune the journal: %s", error
                )  # the next commit reports the cause

    def _report(self) -> wire.StatusReport:
        now = time.monotonic()
        sockets = self._sockets
        self._refresh(at_once=True)
        self._vitals.measure_sizes()
        return wire.StatusReport(
            release=self._metrics.release,
            recogniser=self._watcher.pipeline.recogniser.id,
            requests=tuple(sockets.endpoints[sockets.requests]),
            events=tuple(sockets.endpoints[sockets.events]),
            metrics=self._metrics.url,
            problem=self._problem or self._watcher.problem,
            uptime_s=now - self._vitals.began,
            streams=self._vitals.streams(now),
            totals=self._metrics.totals(),
        )
