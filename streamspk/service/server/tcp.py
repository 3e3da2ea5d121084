"""The daemon's TCP settings, checked."""

from dataclasses import dataclass

from streamspk.config import Tcp
from streamspk.errors import StreamspkError
from streamspk.service.protocol import addresses
from streamspk.service.protocol.keys import KeyPair, read_key_pair, read_public_key


@dataclass(frozen=True, slots=True)
class TcpListeners:
    """Where the daemon listens on TCP, its keys, and the clients' keys that it admits."""

    requests: str | None = None
    events: str | None = None
    keys: KeyPair | None = None
    allowed: frozenset[bytes] = frozenset()


def tcp_listeners(tcp: Tcp) -> TcpListeners:
    """Checks the settings, and reads the keys that they name."""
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

    return TcpListeners(
        endpoint(tcp.requests, "tcp.requests"),
        endpoint(tcp.events, "tcp.events"),
        read_key_pair(tcp.secret_key) if tcp.secret_key else None,
        frozenset(read_public_key(file) for file in tcp.allowed_keys),
    )
