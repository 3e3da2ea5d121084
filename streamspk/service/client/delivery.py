"""The producer's side of the protocol: sends a feed under credit, and takes it up again after a restart."""

import logging
import math
import secrets
import threading
import time

from streamspk.errors import StreamspkError
from streamspk.service.client.feeds import Exhausted, Feed, Hole, wait_for_audio
from streamspk.service.client.link import POLL_S, Link, LinkLost
from streamspk.service.protocol import wire
from streamspk.service.protocol.addresses import Address
from streamspk.units import RATE

log = logging.getLogger(__name__)

_PING_S = 0.4
_STOP_PATIENCE_S = 10.0


class Delivery:
    """One feed on its way. `stop` ends it early, with what has been read stored."""

    def __init__(
        self, address: Address, stream: str, source: str, feed: Feed, stop: threading.Event
    ) -> None:
        self._address = address
        self._stream = stream
        self._feed = feed
        self._stop = stop
        self._source = source.encode(errors="replace").decode()[-wire.MAX_SOURCE_CHARACTERS :]
        self._endless = feed.live and not feed.repeatable
        self._token = secrets.token_hex(16)
        self._origin = 0  # where in the feed the run begins
        self._failure: Exception | None = None

    def run(self, link: Link) -> wire.Closed:
        """Returns once the last event is stored."""
        while True:
            try:
                with link:
                    closed = self._send_run(link)
                if closed.reason not in ("timeout", "replaced"):
                    break
                self._begin_again(closed)
                link = Link(self._address)
            except LinkLost as lost:
                link = self._reconnect(lost)
        if self._failure:
            raise self._failure
        if closed.reason not in ("finished", "stopped"):
            raise StreamspkError(
                f"the daemon ended the stream {self._stream} ({closed.reason}); see its log"
            )
        return closed

    def _reconnect(self, lost: LinkLost) -> Link:
        if not self._stop.is_set():
            log.warning("%s; waiting for it to return", lost)
        try:
            return Link(
                self._address, math.inf if self._endless else self._address.wait_s, self._stop
            )
        except LinkLost:
            raise StreamspkError(
                f"{lost}, so the end of the stream {self._stream} is not stored"
            ) from None

    def _begin_again(self, closed: wire.Closed) -> None:
        ended = f"the daemon ended the stream {self._stream} at {closed.samples / RATE:.1f} s ({closed.reason})"
        if self._feed.repeatable:
            raise StreamspkError(f"{ended}; send it again")
        log.warning("%s; going on in a new run", ended)
        self._token = secrets.token_hex(16)
        self._origin = self._origin + closed.samples
        wait_for_audio(self._feed, self._origin, self._stop)

    def _send_run(self, link: Link) -> wire.Closed:
        feed = self._feed
        stream = self._stream
        link.send(wire.Open(stream, self._source, "f32le", self._token, feed.live, feed.repeatable))
        asked = time.monotonic()
        while (answer := link.receive(POLL_S)) is None:
            self._check_patience(time.monotonic() - asked)
        opened = answer[0]
        if isinstance(opened, wire.Closed):
            return opened
        assert isinstance(opened, wire.Opened)
        position = opened.position
        credit = opened.credit
        closing = blocked = False
        sent = answered = time.monotonic()
        while True:
            while answer := link.receive(POLL_S if blocked else 0):
                reply = answer[0]
                blocked = closing
                answered = time.monotonic()
                if isinstance(reply, wire.Closed):
                    return reply
                if isinstance(reply, wire.Ack):
                    credit = reply.credit
                    feed.release(self._origin + reply.stored)
            if blocked:
                self._check_patience(time.monotonic() - max(sent, answered))
            if closing:
                continue
            if self._stop.is_set():
                feed.stop()
            try:
                item = feed.take(self._origin + position, POLL_S)
            except Exception as end:
                link.send(wire.Close(stream, self._reason_of(end)))
                closing = blocked = True
                sent = time.monotonic()
                continue
            blocked = False
            if item is None:
                if not (feed.live or feed.repeatable) or time.monotonic() - sent < _PING_S:
                    continue
                link.send(wire.Ping(stream))
            # A gap waits for credit too, so that a long hold-up gives one and not thousands.
            elif (
                blocked := position
                + (wire.MAX_MESSAGE_SAMPLES if isinstance(item, Hole) else len(item))
                > credit
            ):
                continue
            elif isinstance(item, Hole):
                position = item.end - self._origin
                link.send(wire.GapNotice(stream, position, item.reason))
            else:
                captured = (
                    None if feed.on_air is None else feed.on_air + (self._origin + position) / RATE
                )
                link.send(
                    wire.Audio(stream, position, captured), item.astype("<f4", copy=False).tobytes()
                )
                position += len(item)
            sent = time.monotonic()

    def _reason_of(self, end: Exception) -> str:
        if not isinstance(end, Exhausted):
            self._failure = end
            return "failed"
        if not self._stop.is_set():
            return "finished"
        if self._feed.repeatable:
            self._failure = StreamspkError(
                f"stopped before the end of {self._source}; what was sent is stored"
            )
        return "stopped"

    def _check_patience(self, waited_s: float) -> None:
        """The daemon is there, and takes nothing: it is starting, or its disk is full."""
        limit_s = (
            _STOP_PATIENCE_S
            if self._stop.is_set()
            else math.inf
            if self._endless
            else self._address.wait_s
        )
        if waited_s > limit_s:
            raise StreamspkError(
                f"the daemon has stored nothing of {self._stream} for {waited_s:.0f} s; see `streamspk status`"
            )
