"""The daemon's one loop: receive, judge, store, and only then publish and acknowledge."""

import logging
import math
import sqlite3
import time
from contextlib import suppress
from datetime import UTC, datetime

import zmq

from streamspk import events
from streamspk.config import Config
from streamspk.errors import StreamspkError
from streamspk.service.protocol import wire
from streamspk.service.protocol.counts import StatusCounts
from streamspk.service.server import systemd
from streamspk.service.server.commit_scheduler import LOCK_PATIENCE_S, CommitScheduler
from streamspk.service.server.event_writer import EventWriter
from streamspk.service.server.expiry import VoiceprintExpiry
from streamspk.service.server.health import HealthMonitor
from streamspk.service.server.metrics import Metrics
from streamspk.service.server.reloader import PipelineReloader
from streamspk.service.server.replay import PendingReads
from streamspk.service.server.retention import JournalPruner
from streamspk.service.server.sessions import SessionManager
from streamspk.service.server.sockets import Sockets
from streamspk.state.directory import State
from streamspk.store.database import is_busy, set_lock_wait

log = logging.getLogger(__name__)

_RECEIVE_S = 0.03  # the longest that one round reads messages
_MAX_WAIT_S = 0.25
_TICK_S = 1.0
_LOCK_WAIT_S = 0.2
_LOG_REFUSALS_S = 10.0


class Daemon:
    """The loop and its parts. The caller runs `step` over and over, and then `stop`."""

    def __init__(self, state: State, sockets: Sockets, metrics: Metrics, config: Config) -> None:
        self._state = state
        self._sockets = sockets
        self._metrics = metrics
        self._reloader = PipelineReloader(state, metrics, config)
        self._writer = EventWriter(state)
        self._given = self._writer.given
        self._given_version = 0
        self._pruner = JournalPruner(state.db)
        self._scheduler = CommitScheduler()
        self._expiry = VoiceprintExpiry(state)
        pipeline = self._reloader.pipeline
        self._sessions = SessionManager(
            sockets, self._writer, self._scheduler, metrics, pipeline, config.max_streams
        )
        self._reads = PendingReads(state.db)
        self._health = HealthMonitor(state, self._sessions, metrics)
        self._poller = zmq.Poller()
        self._poller.register(sockets.requests, zmq.POLLIN)
        self._poller.register(sockets.authenticator, zmq.POLLIN)
        self._ticked = time.monotonic()
        self._drained = self._ticked  # when the socket was last known to be empty
        self._logged_refusal = -math.inf
        self._problem: str | None = None
        set_lock_wait(state.db, _LOCK_WAIT_S)
        self.configure(config)
        self._health.measure(self._ticked)

    def configure(self, config: Config) -> None:
        """Takes new settings."""
        self._config = config
        self._sessions.max_streams = config.max_streams
        self._reloader.config = config
        self._health.expect(config.feeds)

    def step(self) -> None:
        """One round. It waits for a quarter of a second at most."""
        sessions = self._sessions
        health = self._health
        self._wait()
        with health.timing("receive"):
            self._receive()
        self._name_voices()
        if sessions.waiting and not self._scheduler.is_blocked:
            with health.timing("engine"):
                sessions.work()
        now = time.monotonic()
        ticking = now >= self._ticked + _TICK_S
        if ticking:
            self._tick(now)
        if sessions.unsaved and (ticking or self._scheduler.is_due(now)):
            self._commit()
        if len(self._reads):
            with health.timing("publish"):
                self._answer_reads(now)

    def stop(self) -> None:
        """Stores what has come, with every open turn closed."""
        set_lock_wait(self._state.db, LOCK_PATIENCE_S)
        self._receive()
        self._sessions.flush()
        if self._sessions.unsaved and not self._commit():
            raise StreamspkError(
                "stopped with events that could not be stored;"
                " producers will send their audio again"
            )
        self._answer_reads(math.inf)

    def _answer_reads(self, now: float) -> None:
        for peer, header, lines in self._reads.answers(self._writer.latest_seq, now):
            self._sockets.reply(peer, header, lines)

    def _wait(self) -> None:
        """Sleeps until a message comes, or a commit or a tick is due."""
        began = time.monotonic()
        scheduler = self._scheduler
        wake_at = min(self._ticked + _TICK_S, scheduler.due_at, began + _MAX_WAIT_S)
        if self._sessions.waiting and not scheduler.is_blocked:
            wake_at = began
        gather_s = min(scheduler.gather_s(len(self._sessions.streams)), wake_at - began)
        if gather_s > 0:
            time.sleep(gather_s)
            began = time.monotonic()
        wait_s = wake_at - began
        ready = dict(self._poller.poll(max(math.ceil(1000 * wait_s), 0)))
        # A message may have lain long in the socket. Unless it woke us, its lag assumes so.
        now = time.monotonic()
        if not ready or 1e-4 < now - began < wait_s + 0.1:
            self._drained = now
        while self._sockets.authenticator in ready and self._sockets.authenticator.poll(0):
            self._sockets.authenticate()

    def _receive(self) -> None:
        """Handles the messages that have come, for a bounded time."""
        deadline = time.monotonic() + _RECEIVE_S
        while frames := self._sockets.receive():
            peer, *message = frames
            request = None
            try:
                request, payload = wire.parse_request(message)
                self._handle(peer, request, payload)
            except wire.Refused as refusal:
                self._refuse(peer, refusal, getattr(request, "stream", None))
            if time.monotonic() > deadline:
                return
        self._drained = time.monotonic()

    def _handle(self, peer: bytes, request: wire.Request, payload: bytes) -> None:
        if isinstance(request, wire.Open):
            self._refresh(at_once=True)
            self._sessions.open(peer, request, self._drained)
        elif isinstance(request, wire.Read):
            self._reads.add(peer, request, self._writer.latest_seq, self._drained)
        elif isinstance(request, wire.Status):
            self._sockets.reply(peer, self._report())
        else:
            self._sessions.take(peer, request, payload, self._drained)

    def _refuse(self, peer: bytes, refusal: wire.Refused, stream: str | None) -> None:
        """Counts and answers a bad request. The log gets one line in ten seconds at most."""
        self._metrics.rejected[refusal.code].inc()
        self._sockets.reply(peer, wire.Error(refusal.code, str(refusal), stream))
        if time.monotonic() > self._logged_refusal + _LOG_REFUSALS_S:
            self._logged_refusal = time.monotonic()
            log.warning("refused a message (%s): %s", refusal.code, refusal)

    def _refresh(self, at_once: bool = False) -> None:
        """Takes up any change of the speakers, the model or the settings."""
        if self._reloader.refresh(at_once):
            self._sessions.use(self._reloader.pipeline)

    def _name_voices(self) -> None:
        """Takes up the names that a person has given to voices on air."""
        with suppress(sqlite3.Error):  # the next commit reports it
            self._given.refresh()
        if self._given.version != self._given_version:
            self._given_version = self._given.version
            self._sessions.name_voices(self._given)

    def _commit(self) -> bool:
        """Stores the sessions' notes, and then publishes and acknowledges. False if it failed."""
        sessions = self._sessions
        reloader = self._reloader
        began = time.monotonic()
        try:
            self._refresh()
            with self._health.timing("store"):
                stored = self._writer.commit(
                    sessions.unsaved.values(), reloader.pipeline, reloader.revision
                )
        except sqlite3.Error as error:
            self._store_failed(error)
            return False
        if self._problem:
            log.warning("events can be stored again")
            self._metrics.store_up.set(1)
        self._problem = None
        self._scheduler.succeeded(began, time.monotonic())
        with self._health.timing("publish"):
            for event, body in stored:
                self._sockets.publish(event.topic, body)
                self._metrics.count(event)
            sessions.saved()
        return True

    def _store_failed(self, error: sqlite3.Error) -> None:
        if not self._scheduler.failed(time.monotonic(), is_busy(error)):
            return
        self._metrics.store_failures.inc()
        self._metrics.store_up.set(0)
        if self._problem is None:
            self._problem = f"cannot store events in {self._state.path}: {error}"
            log.error("%s; audio waits with its producers until this is put right", self._problem)

    def _tick(self, now: float) -> None:
        """The work of each second: watchdog, heartbeat, metrics, timeouts and pruning."""
        sessions = self._sessions
        days = self._config.keep_events_days
        condition = self._problem or f"{len(sessions.streams)} streams"
        systemd.notify(f"WATCHDOG=1\nSTATUS={condition}")
        self._ticked = now
        heartbeat = events.Heartbeat(seq=self._writer.latest_seq, time=datetime.now(UTC))
        self._sockets.publish(events.HEARTBEAT_TOPIC, events.encode(heartbeat))
        self._refresh()
        self._health.measure(now)
        if not self._scheduler.is_blocked:
            sessions.awake_s += _TICK_S
            sessions.end_silent(self._config.idle_timeout_s)
            try:
                self._expiry.run(self._config)
                if days is not None:
                    self._pruner.prune(days)
            except sqlite3.Error as error:
                log.debug("cannot prune the journal: %s", error)  # the next commit reports it

    def _report(self) -> wire.StatusReport:
        now = time.monotonic()
        sockets = self._sockets
        self._refresh(at_once=True)
        self._health.measure_sizes()
        totals = self._metrics.totals()
        return wire.StatusReport(
            release=self._metrics.release,
            recogniser=self._reloader.pipeline.recogniser.id,
            requests=tuple(sockets.endpoints[sockets.requests]),
            events=tuple(sockets.endpoints[sockets.events]),
            metrics=self._metrics.url,
            problem=self._problem or self._reloader.problem,
            uptime_s=now - self._health.began,
            streams=self._health.streams(now),
            totals=totals,
            counts=StatusCounts.from_totals(totals, wire.CODES),
            lacks_verifier=self._state.lacks_verifier(),
        )
