"""The producers' side of the daemon: who holds which stream name, and what each is told."""

import hashlib
import logging
import secrets
import time

from streamspk.diarization.pipeline import Pipeline
from streamspk.service.protocol import wire
from streamspk.service.protocol.wire import Refused
from streamspk.service.server.checkpoint import Checkpoint
from streamspk.service.server.commit_scheduler import CommitScheduler
from streamspk.service.server.event_writer import EventWriter
from streamspk.service.server.given_names import GivenNames
from streamspk.service.server.inbox import samples_of
from streamspk.service.server.metrics import Metrics
from streamspk.service.server.session import Acknowledged, Session, Started
from streamspk.service.server.sockets import Sockets
from streamspk.units import RATE

log = logging.getLogger(__name__)

_TIMELY_SAMPLES = 2 * RATE  # a stream with no more than this waiting is keeping to real time
_BULK_S = 0.03  # how long one round may spend on all the others
_CHECKPOINT_SAMPLES = 30 * RATE


class SessionManager:
    """All open sessions. It takes the producers' requests, runs the engines, and replies."""

    def __init__(
        self,
        sockets: Sockets,
        writer: EventWriter,
        scheduler: CommitScheduler,
        metrics: Metrics,
        pipeline: Pipeline,
        max_streams: int,
    ) -> None:
        self._sockets = sockets
        self._writer = writer
        self._scheduler = scheduler
        self._metrics = metrics
        self._pipeline = pipeline
        self.max_streams = max_streams
        # The clock of timeouts. It stands still while the daemon cannot take audio.
        self.awake_s = 0.0
        # The open sessions, by stream name.
        self.streams = {run.stream: Session(run, pipeline) for run in writer.unfinished_runs()}
        # Those with work for the engine, by run, in order of arrival.
        self.waiting: dict[str, Session] = {}
        # Those that have changed since the last commit, by run.
        self.unsaved = {stream.checkpoint.run: stream for stream in self.streams.values()}
        # Live feeds that ended unasked, and when their last audio came.
        self.departed: dict[str, float] = {}
        self.worst_lag_s = 0.0
        self.audio_samples = 0
        if self.unsaved:
            scheduler.request()
        for stream in self.streams.values():
            stream.last_audio = time.monotonic()

    def use(self, pipeline: Pipeline) -> None:
        """Gives every session a new pipeline."""
        self._pipeline = pipeline
        for stream in self.streams.values():
            stream.use(pipeline)
            self._changed(stream)

    def name_voices(self, given: GivenNames) -> None:
        """Gives every session the names that a person has given to its voices."""
        for stream in self.streams.values():
            if stream.name_voices(given.of_run(stream.checkpoint.run)):
                self._changed(stream)

    def open(self, peer: bytes, request: wire.Open, arrived: float) -> None:
        """Begins a run, or takes one up again. `opened` is sent after the next commit."""
        # Events show the run to everyone, so the secret that resumes it must not follow from it.
        secret = f"{request.stream}/{request.token or secrets.token_hex()}"
        run = hashlib.sha256(secret.encode()).hexdigest()[:16]
        holder = self.streams.get(request.stream)
        stream = holder if holder and holder.checkpoint.run == run else self.unsaved.get(run)
        if stream is None:
            if ended := self._writer.ended_run(run):
                self._sockets.reply(peer, _closed(ended))
                return
            stream = self._begin(request, run, holder)
            stream.last_audio = arrived
        stream.peer = peer
        stream.sample_format = request.format
        stream.last_message = self.awake_s
        stream.owes_opened = True
        self._scheduler.request_now()
        self._changed(stream)

    def _begin(self, request: wire.Open, run: str, holder: Session | None) -> Session:
        """A new session. It replaces the name's `holder` if that producer has gone."""
        if holder and holder.peer and self._acknowledge(holder):
            raise Refused("name_in_use", f"another producer is sending the stream {request.stream}")
        others = len(self.streams) - 1 if holder else len(self.streams)
        if others >= self.max_streams or len(self.unsaved) >= 2 * self.max_streams:
            raise Refused(
                "too_many",
                f"the daemon is at its limit of {self.max_streams} streams (max_streams)",
            )
        if holder:
            self._work(holder, "replaced")
        checkpoint = Checkpoint(
            request.stream, run, request.live, request.repeatable, self._pipeline.diarization_id
        )
        stream = self.streams[request.stream] = Session(checkpoint, self._pipeline)
        stream.notes.append(Started(request.source))
        self.departed.pop(request.stream, None)
        log.info("stream %s started, run %s", request.stream, run)
        return stream

    def take(
        self,
        peer: bytes,
        request: wire.Audio | wire.GapNotice | wire.Ping | wire.Close,
        payload: bytes,
        arrived: float,
    ) -> None:
        """Handles a request about an open stream."""
        stream = self.streams.get(request.stream)
        is_close = isinstance(request, wire.Close)
        if stream is None or stream.peer != peer or (stream.closing and not is_close):
            raise Refused("not_open", f"this connection has no open stream {request.stream}")
        stream.last_message = self.awake_s
        self.waiting[stream.checkpoint.run] = stream
        if isinstance(request, wire.Audio):
            samples = samples_of(payload, stream.sample_format)
            stream.inbox.add_audio(request.position, samples, arrived)
            stream.last_audio = arrived
            if request.captured is not None:
                stream.checkpoint.on_air = request.captured - request.position / RATE
        elif isinstance(request, wire.GapNotice):
            stream.inbox.add_gap(request.end, request.reason, arrived)
        elif isinstance(request, wire.Close):
            stream.closing = stream.closing or request.reason
        elif not stream.owes_opened:
            self._acknowledge(stream)

    def work(self) -> None:
        """One round: every stream that keeps to real time, then the others until time is up."""
        bulk = []
        for stream in list(self.waiting.values()):
            if stream.inbox.held_samples > _TIMELY_SAMPLES:
                bulk.append(stream)
            else:
                self._work(stream)
        self._scheduler.note_round(had_bulk_audio=bool(bulk))
        deadline = time.monotonic() + _BULK_S
        for stream in bulk:
            self._work(stream)
            if time.monotonic() > deadline:
                break

    def end_silent(self, timeout_s: float) -> None:
        """Ends the runs whose producers have sent nothing for that long."""
        for stream in list(self.streams.values()):
            is_silent = self.awake_s - stream.last_message > timeout_s
            if is_silent and stream.checkpoint.run not in self.waiting:
                self._work(stream, "timeout")

    def flush(self) -> None:
        """Closes every open turn before a stop. The runs stay open for their producers."""
        for stream in list(self.waiting.values()):
            self._work(stream)
        for stream in self.streams.values():
            stream.flush()
            self._changed(stream)

    def _work(self, stream: Session, ending: str | None = None) -> None:
        """Runs one session's engine, and ends the run if it is closing or `ending` says why."""
        checkpoint = stream.checkpoint
        self.waiting.pop(checkpoint.run, None)
        stream.lagging_since = stream.lagging_since or stream.inbox.waiting_since
        ending = stream.closing or ending
        try:
            audio, speech = stream.work()
            self.audio_samples += audio
            self._metrics.audio.inc(audio / RATE)
            self._metrics.speech.inc(speech / RATE)
            if ending:
                stream.end(ending)
        except Exception:
            log.exception("stream %s: the engine failed", checkpoint.stream)
            self._metrics.engine_failures.inc()
            ending = "error"
            stream.end(ending)
        self._changed(stream)
        if ending:
            self._forget(stream, ending)
        if not stream.notes:
            self._caught_up(stream, time.monotonic())
        has_new_credit = stream.credit - stream.told.credit >= wire.WINDOW_SAMPLES // 4
        if has_new_credit and not ending and not stream.owes_opened:
            self._acknowledge(stream)

    def _forget(self, stream: Session, reason: str) -> None:
        """Frees the name of a run that has ended."""
        checkpoint = stream.checkpoint
        del self.streams[checkpoint.stream]
        self._scheduler.request_now()
        planned = reason in ("finished", "stopped")
        level = logging.INFO if planned else logging.WARNING
        heard_s = checkpoint.heard / RATE
        log.log(level, "stream %s ended after %.1f s: %s", checkpoint.stream, heard_s, reason)
        if checkpoint.live and not checkpoint.repeatable and not planned:
            self.departed[checkpoint.stream] = stream.last_audio
            if len(self.departed) > self.max_streams:
                del self.departed[next(iter(self.departed))]

    def _changed(self, stream: Session) -> None:
        """Marks a session as unsaved. Asks for a commit if it has events or much progress."""
        self.unsaved[stream.checkpoint.run] = stream
        if stream.notes or stream.checkpoint.settled - stream.stored > _CHECKPOINT_SAMPLES:
            self._scheduler.request()

    def _caught_up(self, stream: Session, now: float) -> None:
        """Records the lag of audio that is now judged, with its events stored."""
        if stream.lagging_since is not None:
            stream.lag_s = now - stream.lagging_since
            stream.lagging_since = None
            self.worst_lag_s = max(self.worst_lag_s, stream.lag_s)
            self._metrics.lag.observe(stream.lag_s)

    def saved(self) -> None:
        """Tells the producers, now that everything is on disk."""
        now = time.monotonic()
        for stream in self.unsaved.values():
            checkpoint = stream.checkpoint
            stream.notes.clear()
            stream.stored = checkpoint.settled
            self._caught_up(stream, now)
            if stream.peer is None:
                continue
            if checkpoint.ended:
                self._sockets.reply(stream.peer, _closed(checkpoint))
            elif stream.owes_opened:
                stream.owes_opened = False
                stream.told = Acknowledged(stream.stored, stream.credit)
                opened = wire.Opened(
                    checkpoint.stream, checkpoint.run, stream.inbox.received, stream.credit
                )
                self._sockets.reply(stream.peer, opened)
            elif stream.told != Acknowledged(stream.stored, stream.credit):
                self._acknowledge(stream)
        self.unsaved = {}

    def _acknowledge(self, stream: Session) -> bool:
        """Sends an `ack`. False if the producer's connection is gone."""
        stream.told = Acknowledged(stream.stored, stream.credit)
        ack = wire.Ack(stream.checkpoint.stream, stream.stored, stream.credit)
        return stream.peer is not None and self._sockets.reply(stream.peer, ack)


def _closed(checkpoint: Checkpoint) -> wire.Closed:
    reason = checkpoint.ended or ""
    return wire.Closed(
        checkpoint.stream, checkpoint.run, checkpoint.heard, reason, checkpoint.last_seq
    )
