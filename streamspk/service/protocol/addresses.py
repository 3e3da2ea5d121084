"""Where the daemon listens, and how its clients find it."""

import hashlib
import ipaddress
import os
import stat
from dataclasses import dataclass
from functools import partial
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
    """Where the ipc sockets lie: in the state, unless their paths would be too long there."""
    state = state.resolve()
    if len(os.fsencode(state / REQUESTS_SOCKET)) <= _MAX_SOCKET_PATH_BYTES:
        return state
    # Not $TMPDIR: the daemon and its clients must agree, whatever their environments.
    return Path("/tmp") / f"streamspk-{hashlib.sha256(os.fsencode(state)).hexdigest()[:20]}"


def check_socket_directory(state: Path) -> None:
    """Raises if the sockets' folder in /tmp is not private: anyone could have made it."""
    folder = socket_directory(state)
    if folder == state.resolve() or not os.path.lexists(folder):
        return
    found = folder.lstat()
    owners = {os.geteuid(), state.stat().st_uid} if state.exists() else {os.geteuid()}
    is_private = found.st_uid in owners and not found.st_mode & stat.S_IRWXO
    if not (stat.S_ISDIR(found.st_mode) and is_private):
        raise StreamspkError(
            f"{folder} should hold the sockets of {state}, but is not private to its owner"
        )


def host_and_port(text: str, setting: str) -> tuple[str, int]:
    """Splits HOST:PORT. An error names the `setting`."""
    host, colon, port = text.strip().removeprefix("tcp://").rpartition(":")
    is_port = port.isascii() and port.isdigit() and int(port) < 2**16
    if not (host and colon and is_port) or "/" in host:
        raise StreamspkError(f"{setting}: expected HOST:PORT, such as 127.0.0.1:5570, not {text!r}")
    return host.strip("[]"), int(port)


def netloc(host: str, port: int) -> str:
    """HOST:PORT, with an IPv6 host in brackets."""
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
    """The daemon that a client is to use.

    The first of: `connect`, the socket of a named `state`, `client.connect`, the usual state's.
    """
    client = config.client
    address = partial(Address, buffer_s=client.buffer_s, wait_s=client.wait_s)
    chosen = connect or (None if state else client.connect)
    if chosen is None:
        state = state_directory(state, config)
        check_socket_directory(state)
        return address(f"ipc://{socket_directory(state) / REQUESTS_SOCKET}", state)
    if chosen.startswith("ipc://"):
        return address(chosen)
    endpoint, loopback = tcp_endpoint(chosen, "--connect" if connect else "client.connect")
    if client.daemon_key and client.secret_key:
        daemon_key = read_public_key(client.daemon_key)
        return address(endpoint, daemon_key=daemon_key, own_keys=read_key_pair(client.secret_key))
    if not loopback or client.daemon_key or client.secret_key:
        raise StreamspkError(
            f"to reach {endpoint}, set both client.daemon_key and client.secret_key"
        )
    return address(endpoint)
