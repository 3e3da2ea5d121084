"""A client's connection to the daemon."""

import logging
import os
import threading
import time
from socket import AF_INET6, getaddrinfo
from typing import Self

import zmq
from zmq.utils.monitor import parse_monitor_message

from streamspk.errors import StreamspkError
from streamspk.service.protocol import wire
from streamspk.service.protocol.addresses import Address, host_and_port

log = logging.getLogger(__name__)

START_GRACE_S = 3.0  # a daemon started in the same breath has bound its sockets by then
POLL_S = 0.2
_FAILED = zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL


class LinkLost(StreamspkError):
    """The daemon has gone, or was never there."""


def _needs_ipv6(endpoint: str) -> bool:
    """Whether the host has IPv6 addresses alone. With IPv6 on, ZeroMQ would prefer those of any."""
    if not endpoint.startswith("tcp://"):
        return False
    try:
        found = getaddrinfo(*host_and_port(endpoint, "--connect"))
    except (OSError, UnicodeError):
        return "[" in endpoint
    return all(family == AF_INET6 for family, *_ in found)


class Link:
    """One connection. It does not outlive a disconnection, so nothing stale is sent or read."""

    def __init__(
        self, address: Address, wait_s: float | None = None, stop: threading.Event | None = None
    ) -> None:
        self._address = address
        self._socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.DEALER)
        self._monitor: zmq.Socket[bytes] = self._socket.get_monitor_socket(
            zmq.EVENT_HANDSHAKE_SUCCEEDED
            | zmq.EVENT_DISCONNECTED
            | zmq.EVENT_HANDSHAKE_FAILED_AUTH
            | _FAILED
        )
        self._poller = zmq.Poller()
        self._poller.register(self._socket, zmq.POLLIN)
        self._poller.register(self._monitor, zmq.POLLIN)
        try:
            self._connect(time.monotonic() + (wait_s or START_GRACE_S), stop or threading.Event())
        except BaseException:
            self.close()
            raise

    def _connect(self, deadline: float, stop: threading.Event) -> None:
        """Returns after the handshake, or raises with the likeliest cause."""
        address = self._address
        socket = self._socket
        socket.linger = 0
        socket.sndhwm = 0  # credit bounds what is queued, and sending must never block
        socket.reconnect_ivl = 50
        socket.reconnect_ivl_max = 400
        socket.ipv6 = _needs_ipv6(address.endpoint)
        # ZeroMQ's own thread answers these, so a daemon that is only busy stays connected.
        socket.heartbeat_ivl = 5_000
        socket.heartbeat_timeout = 20_000
        if address.daemon_key and address.own_keys:
            socket.curve_serverkey = address.daemon_key
            socket.curve_publickey = address.own_keys.public
            socket.curve_secretkey = address.own_keys.secret
        try:
            socket.connect(address.endpoint)
        except zmq.ZMQError as error:
            raise StreamspkError(
                f"cannot connect to {address.endpoint}: {zmq.strerror(error.errno or 0)}"
            ) from None
        answered = False
        while time.monotonic() < deadline and not stop.is_set():
            if not self._monitor.poll(round(POLL_S * 1000)):
                continue
            event = parse_monitor_message(self._monitor.recv_multipart())["event"]
            if event == zmq.EVENT_HANDSHAKE_SUCCEEDED:
                return
            if event == zmq.EVENT_HANDSHAKE_FAILED_AUTH:
                raise StreamspkError(
                    f"the daemon {address} refuses this key: add it to its tcp.allowed_keys"
                )
            answered = True
        raise LinkLost(self._why_absent(answered))

    def _why_absent(self, answered: bool) -> str:
        address = self._address
        if answered:
            return (
                f"no handshake with the daemon {address}:"
                " check the port, client.daemon_key and client.secret_key"
            )
        state = address.state
        if state and os.access(state, os.F_OK) and not os.access(state, os.R_OK | os.X_OK):
            return (
                f"no permission to reach the daemon {address}:"
                " join the group that owns that directory"
            )
        return f"no daemon is running {address}; start one with `streamspk serve`"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._socket.closed:
            return
        self._socket.disable_monitor()
        self._monitor.close(0)
        self._socket.close(0)

    def send(self, request: wire.Request, payload: bytes | None = None) -> None:
        """Never blocks. A socket whose key was refused on reconnecting would, for ever."""
        try:
            self._socket.send_multipart(wire.frames_of(request, payload), zmq.NOBLOCK)
        except zmq.Again:
            raise LinkLost(f"lost the daemon {self._address}") from None

    def receive(self, timeout_s: float) -> tuple[wire.Reply, bytes] | None:
        """The next reply and its payload, if one comes in time. An error reply is raised."""
        ready = dict(self._poller.poll(round(timeout_s * 1000)))
        if self._socket in ready:
            reply, payload = wire.parse_reply(self._socket.recv_multipart())
            if not isinstance(reply, wire.Error):
                return reply, payload
            # `not_open` comes from a new daemon, reached before we saw the old one go.
            if reply.code != "not_open":
                raise StreamspkError(reply.message)
        if ready:
            raise LinkLost(f"lost the daemon {self._address}")
        return None

    def ask(self, request: wire.Request) -> tuple[wire.Reply, bytes]:
        """Sends a request and waits for its reply, also while the daemon loads its model."""
        self.send(request)
        began = time.monotonic()
        told = False
        while (answer := self.receive(POLL_S)) is None:
            waited_s = time.monotonic() - began
            if waited_s > self._address.wait_s:
                raise LinkLost(
                    f"the daemon {self._address} has not answered for {waited_s:.0f} s; see its log"
                )
            if waited_s > 10 and not told:
                log.warning("waiting for the daemon %s to answer", self._address)
                told = True
        return answer
