"""The daemon's sockets: who may bind them, who may connect, and sending that never blocks."""

import errno
import logging
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import zmq
from zmq.utils import z85

from streamspk.errors import StreamspkError
from streamspk.service.protocol import addresses, wire
from streamspk.service.server.tcp import TcpListeners
from streamspk.store.folder import daemon_lock, file_mode

log = logging.getLogger(__name__)


class Sockets:
    """The ROUTER for requests and the PUB for events: always on ipc, and on TCP if asked."""

    def __init__(self, context: zmq.Context[zmq.Socket[bytes]], folder: Path, mode: int) -> None:
        self.requests = context.socket(zmq.ROUTER)
        self.events = context.socket(zmq.PUB)
        # Without this handler, CURVE would admit any key.
        self.authenticator = context.socket(zmq.REP)
        self.authenticator.bind("inproc://zeromq.zap.01")
        self.requests.router_mandatory = True
        self.requests.rcvhwm = 64  # past it a peer is slowed; nothing is dropped
        self.requests.tcp_maxrt = 30_000
        self.requests.maxmsgsize = wire.MAX_FRAME_BYTES
        self.events.sndhwm = 10_000
        self.events.maxmsgsize = wire.MAX_HEADER_BYTES
        self._listeners = TcpListeners()
        self.endpoints: dict[zmq.Socket[bytes], list[str]] = {}
        for socket, name in (
            (self.requests, addresses.REQUESTS_SOCKET),
            (self.events, addresses.EVENTS_SOCKET),
        ):
            socket.backlog = 1024
            # Not ZeroMQ's heartbeats, which some languages' libraries do not answer.
            socket.tcp_keepalive = 1
            socket.tcp_keepalive_idle = 10
            socket.tcp_keepalive_intvl = 5
            socket.tcp_keepalive_cnt = 3
            self.endpoints[socket] = [_bind_ipc(socket, folder / name, mode)]

    def listen_on_tcp(self, listeners: TcpListeners) -> None:
        """Listens as `listeners` says. If that fails, goes on as before and raises."""
        old = self._listeners
        try:
            self._rebind(listeners)
        except StreamspkError:
            self._rebind(old)
            raise

    def _rebind(self, listeners: TcpListeners) -> None:
        """Binds anew. Connections are dropped only if one of them may no longer be allowed."""
        old = self._listeners
        self._listeners = listeners
        revoked = old.keys != listeners.keys or not old.allowed <= listeners.allowed
        for socket, was, now in (
            (self.requests, old.requests, listeners.requests),
            (self.events, old.events, listeners.events),
        ):
            bound = self.endpoints[socket]
            if len(bound) > 1 and (revoked or was != now):
                socket.unbind(bound.pop())
            if now and len(bound) == 1:
                # A listener copies its socket's options when bound, so ipc stays without CURVE.
                if listeners.keys:
                    socket.curve_secretkey = listeners.keys.secret
                socket.curve_server = listeners.keys is not None
                socket.ipv6 = "[" in now
                bound.append(_bind(socket, now, patience_s=1 if was else 0))

    def authenticate(self) -> None:
        """Answers one ZAP request (ZeroMQ RFC 27): may this key connect?"""
        version, request_id, _, host, _, mechanism, *credentials = (
            self.authenticator.recv_multipart()
        )
        admitted = mechanism == b"CURVE" and z85.encode(credentials[0]) in self._listeners.allowed
        if not admitted:
            log.warning(
                "refused a connection from %s: its key is not in tcp.allowed_keys", host.decode()
            )
        status = b"200" if admitted else b"400"
        self.authenticator.send_multipart([version, request_id, status, b"", b"", b""])

    def receive(self) -> list[bytes] | None:
        """The next message, led by its sender's id, or None if there is none now."""
        try:
            return self.requests.recv_multipart(zmq.NOBLOCK)
        except zmq.Again:
            return None

    def reply(self, peer: bytes, message: wire.Reply, payload: bytes | None = None) -> bool:
        """Sends a reply. False if the peer has gone; one with 1,000 unread replies loses it."""
        try:
            self.requests.send_multipart([peer, *wire.frames_of(message, payload)], zmq.NOBLOCK)
        except zmq.ZMQError as error:
            if error.errno not in (errno.EAGAIN, errno.EHOSTUNREACH):
                raise
            return error.errno == errno.EAGAIN
        return True

    def publish(self, topic: str, body: bytes) -> None:
        self.events.send_multipart([topic.encode(), body])


def _bind_ipc(socket: zmq.Socket[bytes], path: Path, mode: int) -> str:
    umask = os.umask(0o777 & ~mode)
    try:
        return _bind(socket, f"ipc://{path}")
    finally:
        os.umask(umask)


def _bind(socket: zmq.Socket[bytes], endpoint: str, patience_s: float = 0) -> str:
    """Binds, and returns the endpoint with its real port."""
    # A port that we have just unbound is closed in the background.
    deadline = time.monotonic() + patience_s
    while True:
        try:
            socket.bind(endpoint)
            return os.fsdecode(socket.getsockopt(zmq.LAST_ENDPOINT))  # type: ignore[arg-type]
        except zmq.ZMQError as error:
            if error.errno != errno.EADDRINUSE or time.monotonic() >= deadline:
                raise StreamspkError(
                    f"cannot listen on {endpoint}: {zmq.strerror(error.errno or 0)}"
                ) from None
            time.sleep(0.02)


@contextmanager
def listening(
    state: Path, listeners: TcpListeners, feed_folder: Path | None = None
) -> Iterator[Sockets]:
    """The sockets of the one daemon that a state may have.

    `feed_folder` gets a second address of the requests socket, shared with the folder's group.
    """
    mode = file_mode(state)
    folder = addresses.socket_directory(state)
    with ExitStack() as stack:
        # Binding unlinks whatever is at an ipc path, so the lock comes first.
        stack.enter_context(daemon_lock(state))
        if folder != state.resolve():
            folder.mkdir(0o700, exist_ok=True)
            addresses.check_socket_directory(state)
            stack.callback(_remove_quietly, folder)
            if mode & 0o060:
                os.chown(folder, -1, state.stat().st_gid)
                folder.chmod(0o2770)
        for name in (addresses.REQUESTS_SOCKET, addresses.EVENTS_SOCKET):
            stack.callback(_remove_quietly, folder / name)
        context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
        stack.callback(context.destroy, linger=500)
        sockets = Sockets(context, folder, mode)
        if feed_folder:
            feed_socket = feed_folder.absolute() / addresses.REQUESTS_SOCKET
            _bind_ipc(sockets.requests, feed_socket, 0o660)
            stack.callback(_remove_quietly, feed_socket)
        sockets.listen_on_tcp(listeners)
        yield sockets


def _remove_quietly(path: Path) -> None:
    with suppress(OSError):
        if path.is_dir():
            path.rmdir()
        else:
            path.unlink()
