"""Where the server listens, and by which hosts and from which origins it may be reached."""

import ipaddress
import socket
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self
from urllib.parse import urlsplit

from streamspk.errors import StreamspkError
from streamspk.service.protocol.addresses import host_and_port, netloc

_DEFAULT_PORTS = {"http": 80, "https": 443}


def _ip(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def _is_loopback(host: str) -> bool:
    return host == "localhost" or bool((ip := _ip(host)) and ip.is_loopback)


def _origin(url: str, option: str) -> str:
    """A URL's origin, as browsers spell it."""
    try:
        parts = urlsplit(url.strip())
        host = (parts.hostname or "").encode("idna").decode()
        default_port = _DEFAULT_PORTS[parts.scheme]
        address = netloc(host, parts.port or default_port).removesuffix(f":{default_port}")
    except (ValueError, KeyError):
        host = ""
    if not host or not all(letter.isalnum() or letter in ".:_-" for letter in host):
        raise StreamspkError(f"{option}: expected a URL such as https://example.org, not {url!r}")
    return f"{parts.scheme}://{address}"


@dataclass(frozen=True)
class Addresses:
    """`public` is the URL behind a proxy. `readers` are other origins, which may only read."""

    host: str
    port: int
    public: str | None = None
    readers: frozenset[str] = frozenset()

    @classmethod
    def parse(cls, listen: str, url: str | None, origins: Iterable[str]) -> Self:
        host, port = host_and_port(listen, "--listen")
        public = url and f"{_origin(url, '--url')}{urlsplit(url.strip()).path.rstrip('/')}/"
        readers = frozenset(_origin(origin, "--allow-origin") for origin in origins)
        return cls(host.lower(), port, public, readers)

    def at_port(self, port: int) -> Self:
        return replace(self, port=port)

    @property
    def is_loopback(self) -> bool:
        return _is_loopback(self.host)

    @property
    def base_url(self) -> str:
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        return self.public or f"http://{netloc(host, self.port)}/"

    def admits_host(self, header: str) -> bool:
        """Whether it names us. A stranger's name that leads here would make their pages ours.

        The port does not count, since a tunnel changes it.
        """
        try:
            host = urlsplit(f"//{header}").hostname or ""
        except ValueError:
            return False
        if _is_loopback(host) or (self.public and host == urlsplit(self.public).hostname):
            return True
        is_ours = _ip(host) is not None or host in (self.host, socket.gethostname().lower())
        return is_ours and not self.is_loopback

    def is_own_origin(self, origin: str, host_header: str) -> bool:
        return origin == f"http://{host_header}" or (self.public or "").startswith(f"{origin}/")
