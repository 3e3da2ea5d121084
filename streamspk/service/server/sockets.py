"""The daemon's sockets: who may bind them, who may connect, and sending that never blocks."""

import errno
import fcntl
import logging
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import zmq
from zmq.utils import z85

from streamspk.config import Tcp
from streamspk.errors import StreamspkError
from streamspk.service.protocol import addresses, wire
from streamspk.service.protocol.keys import KeyPair, read_key_pair, read_public_key
from streamspk.store.database import file_mode

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Doors:
    """The TCP settings, checked, with their keys read."""

    requests: str | None = None
    events: str | None = None
    keys: KeyPair | None = None
    allowed: frozenset[bytes] = frozenset()


def doors_of(tcp: Tcp) -> Doors:
    if tcp.allowed_keys and not tcp.secret_key:
        raise StreamspkError("tcp.allowed_keys has no effect without tcp.secret_key")

    def endpoint(text: str | None, setting: str) -> str | None:
        if text is None:
            return None
        found, loopback = addresses.tcp_endpoint(text, setting)
        if not loopback and not tcp.secret_key:
            raise StreamspkError(
                f"{setting}: beyond loopback, set tcp.secret_key and tcp.allowed_keys (see `keys`)"
            )
        return found

    return Doors(
        endpoint(tcp.requests, "tcp.requests"),
        endpoint(tcp.events, "tcp.events"),
        read_key_pair(tcp.secret_key) if tcp.secret_key else None,
        frozenset(read_public_key(file) for file in tcp.allowed_keys),
    )


class Sockets:
    def __init__(self, context: zmq.Context[zmq.Socket[bytes]], folder: Path, mode: int) -> None:
        self.requests = context.socket(zmq.ROUTER)
        self.events = context.socket(zmq.PUB)
        self.gate = context.socket(zmq.REP)  # without this handler, CURVE would admit any key
        self.gate.bind("inproc://zeromq.zap.01")
        self.requests.router_mandatory = True
        self.requests.rcvhwm = 64  # past it a peer is slowed; nothing is dropped
        self.requests.tcp_maxrt = 30_000
        self.requests.maxmsgsize = wire.MAX_FRAME_BYTES
        self.events.sndhwm = 10_000
        self.events.maxmsgsize = wire.MAX_HEADER_BYTES
        self._doors = Doors()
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
            umask = os.umask(0o777 & ~mode)
            try:
                self.endpoints[socket] = [_bind(socket, f"ipc://{folder / name}")]
            finally:
                os.umask(umask)

    def open_doors(self, doors: Doors) -> None:
        """Listens on TCP as `doors` says, or else as before."""
        old = self._doors
        try:
            self._rebind(doors)
        except StreamspkError:
            self._rebind(old)
            raise

    def _rebind(self, doors: Doors) -> None:
        """Connections are dropped only if one of them may no longer be allowed."""
        old = self._doors
        self._doors = doors
        revoked = old.keys != doors.keys or not old.allowed <= doors.allowed
        for socket, was, now in (
            (self.requests, old.requests, doors.requests),
            (self.events, old.events, doors.events),
        ):
            bound = self.endpoints[socket]
            if len(bound) > 1 and (revoked or was != now):
                socket.unbind(bound.pop())
            if now and len(bound) == 1:
                # A listener copies the options that its socket has when it is bound, so ipc stays without CURVE.
                if doors.keys:
                    socket.curve_secretkey = doors.keys.secret
                socket.curve_server = doors.keys is not None
                socket.ipv6 = "[" in now
                bound.append(_bind(socket, now, patience_s=1 if was else 0))

    def answer_gate(self) -> None:
        """One ZAP request (ZeroMQ RFC 27)."""
        version, request_id, _, host, _, mechanism, *credentials = self.gate.recv_multipart()
        admitted = mechanism == b"CURVE" and z85.encode(credentials[0]) in self._doors.allowed
        if not admitted:
            log.warning(
                "refused a connection from %s: its key is not in tcp.allowed_keys", host.decode()
            )
        self.gate.send_multipart(
            [version, request_id, b"200" if admitted else b"400", b"", b"", b""]
        )

    def receive(self) -> list[bytes] | None:
        try:
            return self.requests.recv_multipart(zmq.NOBLOCK)
        except zmq.Again:
            return None

    def reply(self, peer: bytes, message: wire.Reply, payload: bytes | None = None) -> bool:
        """False if the peer has gone. A peer with a thousand unread replies loses this one."""
        try:
            self.requests.send_multipart([peer, *wire.frames_of(message, payload)], zmq.NOBLOCK)
        except zmq.ZMQError as error:
            if error.errno not in (errno.EAGAIN, errno.EHOSTUNREACH):
                raise
            return error.errno == errno.EAGAIN
        return True

    def publish(self, topic: str, body: bytes) -> None:
        self.events.send_multipart([topic.encode(), body])


def _bind(socket: zmq.Socket[bytes], endpoint: str, patience_s: float = 0) -> str:
    deadline = (
        time.monotonic() + patience_s
    )  # a port that we have just unbound is closed in the background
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
def listening(state: Path, doors: Doors) -> Iterator[Sockets]:
    """The sockets of the one daemon that a state may have."""
    mode = file_mode(state)
    folder = addresses.socket_directory(state)
    with ExitStack() as stack:
        # Binding unlinks whatever is at an ipc path, so the lock comes first.
        lock = os.open(state / "daemon.lock", os.O_RDONLY | os.O_CREAT, mode)
        stack.callback(os.close, lock)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StreamspkError(f"a daemon is already running for the state {state}") from None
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
        sockets.open_doors(doors)
        yield sockets


def _remove_quietly(path: Path) -> None:
    with suppress(OSError):
        path.rmdir() if path.is_dir() else path.unlink()
