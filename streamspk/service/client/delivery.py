"""The producer's side of the protocol: sends a feed under credit, also across restarts."""

import logging
import math
import secrets
import threading
import time

from streamspk.arrays import Samples
from streamspk.errors import StreamspkError
from streamspk.service.client.feeds import Exhausted, Feed, wait_for_audio
from streamspk.service.client.link import POLL_S, Link, LinkLost
from streamspk.service.protocol import wire
from streamspk.service.protocol.addresses import Address
from streamspk.service.protocol.hole import Hole
from streamspk.units import RATE

log = logging.getLogger(__name__)

_PING_S = 0.4
_STOP_PATIENCE_S = 10.0


class Delivery:
    """Sends one feed to the daemon. `stop` ends it early, with what has been read stored."""

    def __init__(
        self, address: Address, stream: str, source: str, feed: Feed, stop: threading.Event
    ) -> None:
        self._address = address
        self._stream = stream
        self._feed = feed
        self._stop = stop
        self._source = source.encode(errors="replace").decode()[-wire.MAX_SOURCE_CHARACTERS :]
        is_endless = feed.live and not feed.repeatable
        self._patience_s = math.inf if is_endless else address.wait_s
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
            return Link(self._address, self._patience_s, self._stop)
        except LinkLost:
            raise StreamspkError(
                f"{lost}, so the end of the stream {self._stream} is not stored"
            ) from None

    def _begin_again(self, closed: wire.Closed) -> None:
        """Goes on in a new run, after the daemon has ended the old one unasked."""
        at_s = closed.samples / RATE
        ended = f"the daemon ended the stream {self._stream} at {at_s:.1f} s ({closed.reason})"
        if self._feed.repeatable:
            raise StreamspkError(f"{ended}; send it again")
        log.warning("%s; going on in a new run", ended)
        self._token = secrets.token_hex(16)
        self._origin += closed.samples
        wait_for_audio(self._feed, self._origin, self._stop)

    def _open(self, link: Link) -> wire.Opened | wire.Closed:
        """Opens the run or takes it up again. `Closed` if it has ended meanwhile."""
        feed = self._feed
        link.send(
            wire.Open(self._stream, self._source, "f32le", self._token, feed.live, feed.repeatable)
        )
        asked = time.monotonic()
        while (answer := link.receive(POLL_S)) is None:
            self._check_patience(time.monotonic() - asked)
        reply, _ = answer
        assert isinstance(reply, wire.Opened | wire.Closed)
        return reply

    def _send_run(self, link: Link) -> wire.Closed:
        """Sends over one connection, until the daemon says that the run has ended."""
        feed = self._feed
        stream = self._stream
        opened = self._open(link)
        if isinstance(opened, wire.Closed):
            return opened
        position = opened.position
        credit = opened.credit
        closing = False
        blocked = False  # nothing can be sent until the daemon replies
        sent = answered = time.monotonic()
        while True:
            while answer := link.receive(POLL_S if blocked else 0):
                reply, _ = answer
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
            elif position + _credit_needed(item) > credit:
                blocked = True
                continue
            else:
                position = self._send_item(link, position, item)
            sent = time.monotonic()

    def _send_item(self, link: Link, position: int, item: Samples | Hole) -> int:
        """Sends audio or a gap, and returns the next position."""
        if isinstance(item, Hole):
            end = item.end - self._origin
            link.send(wire.GapNotice(self._stream, end, item.reason))
            return end
        on_air = self._feed.on_air
        captured = None if on_air is None else on_air + (self._origin + position) / RATE
        payload = item.astype("<f4", copy=False).tobytes()
        link.send(wire.Audio(self._stream, position, captured), payload)
        return position + len(item)

    def _reason_of(self, end: Exception) -> str:
        """The `reason` to close with. Keeps the failure, if any, for `run` to raise."""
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
        """Raises if the daemon has taken nothing for too long, as when its disk is full."""
        limit_s = _STOP_PATIENCE_S if self._stop.is_set() else self._patience_s
        if waited_s > limit_s:
            raise StreamspkError(
                f"the daemon has stored nothing of {self._stream} for {waited_s:.0f} s;"
                " see `streamspk status`"
            )


def _credit_needed(item: Samples | Hole) -> int:
    """In samples. A gap waits for credit too, so that a long hold-up gives one, not thousands."""
    return wire.MAX_MESSAGE_SAMPLES if isinstance(item, Hole) else len(item)
