"""Where the daemon listens, and how its clients find it."""

import hashlib
import ipaddress
import os
import stat
from dataclasses import dataclass
from pathlib import Path

from streamspk.config import Client, Config, state_directory
from streamspk.errors import StreamspkError
from streamspk.service.protocol.keys import KeyPair, read_key_pair, read_public_key

REQUESTS_SOCKET = "requests.sock"
EVENTS_SOCKET = "events.sock"
_MAX_SOCKET_PATH_BYTES = 103  # the shorter of Linux's and the BSDs'


@dataclass(frozen=True, slots=True)
class Address:
    """A daemon as a client sees it. `state` is its directory, when it was found by that."""

    endpoint: str
    state: Path | None = None
    daemon_key: bytes | None = None
    own_keys: KeyPair | None = None
    buffer_s: float = Client().buffer_s
    wait_s: float = Client().wait_s

    def __str__(self) -> str:
        return f"for the state {self.state}" if self.state else f"at {self.endpoint}"


def socket_directory(state: Path) -> Path:
    """The state directory itself, unless a socket's path would be too long there."""
    state = state.resolve()
    if len(os.fsencode(state / REQUESTS_SOCKET)) <= _MAX_SOCKET_PATH_BYTES:
        return state
    # Not $TMPDIR: the daemon and its clients must agree, whatever their environments.
    return Path("/tmp") / f"streamspk-{hashlib.sha256(os.fsencode(state)).hexdigest()[:20]}"


def check_socket_directory(state: Path) -> None:
    """Anyone can make a folder in /tmp, and must not get our audio that way."""
    folder = socket_directory(state)
    if folder == state.resolve() or not os.path.lexists(folder):
        return
    found = folder.lstat()
    owners = {os.geteuid(), state.stat().st_uid} if state.exists() else {os.geteuid()}
    if (
        not stat.S_ISDIR(found.st_mode)
        or found.st_uid not in owners
        or found.st_mode & stat.S_IRWXO
    ):
        raise StreamspkError(
            f"{folder} should hold the sockets of {state}, but is not private to its owner"
        )


def host_and_port(text: str, setting: str) -> tuple[str, int]:
    host, colon, port = text.strip().removeprefix("tcp://").rpartition(":")
    if (
        not (host and colon and port.isascii() and port.isdigit() and int(port) < 2**16)
        or "/" in host
    ):
        raise StreamspkError(f"{setting}: expected HOST:PORT, such as 127.0.0.1:5570, not {text!r}")
    return host.strip("[]"), int(port)


def netloc(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def tcp_endpoint(text: str, setting: str) -> tuple[str, bool]:
    """The ZeroMQ endpoint of HOST:PORT, and whether it is on loopback."""
    host, port = host_and_port(text, setting)
    host = "127.0.0.1" if host == "localhost" else host
    try:
        loopback = ipaddress.ip_address(host).is_loopback
    except ValueError:
        loopback = False
    return f"tcp://{netloc(host, port)}", loopback


def find_daemon(state: Path | None, config: Config, connect: str | None = None) -> Address:
    """`connect`, else the socket of a `state` that is named, else `client.connect`, else the usual state's socket."""
    client = config.client
    limits = {"buffer_s": client.buffer_s, "wait_s": client.wait_s}
    chosen = connect or (None if state else client.connect)
    if chosen is None:
        state = state_directory(state, config)
        check_socket_directory(state)
        return Address(
            f"ipc://{socket_directory(state) / REQUESTS_SOCKET}", state, None, None, **limits
        )
    if chosen.startswith("ipc://"):
        return Address(chosen, None, None, None, **limits)
    endpoint, loopback = tcp_endpoint(chosen, "--connect" if connect else "client.connect")
    if client.daemon_key and client.secret_key:
        return Address(
            endpoint,
            None,
            read_public_key(client.daemon_key),
            read_key_pair(client.secret_key),
            **limits,
        )
    if not loopback or client.daemon_key or client.secret_key:
        raise StreamspkError(
            f"to reach {endpoint}, set both client.daemon_key and client.secret_key"
        )
    return Address(endpoint, None, None, None, **limits)
