"""Fetches http and https URLs. Every certificate is checked against the system's."""

import io
import re
import ssl
import string
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.client import HTTPConnection, HTTPException, HTTPResponse
from typing import Any
from urllib.error import HTTPError, URLError
from urllib.parse import quote, unquote, urlsplit

from streamspk.audio.input.tapes import KEPT_BYTES, StreamTape
from streamspk.errors import StreamspkError

TIMEOUT_S = 15.0
_MAX_SKIPPED_BYTES = 1 << 18  # to get further ahead, a new request is quicker
_MIN_FALSE_LENGTH = 10**9  # some stations state a huge length, for old players
_STATION_HEADER = re.compile(r"(icy|ice|x-audiocast)-", re.IGNORECASE)


class RefusedError(StreamspkError):
    """The server answered with an error status."""


class _ShoutcastResponse(HTTPResponse):
    """Also accepts Shoutcast's status line, `ICY 200 OK`."""

    def _read_status(self) -> tuple[str, int, str]:
        if self.fp.peek(4)[:4] == b"ICY ":
            line = self.fp.readline(200).decode("latin-1")
            return "HTTP/1.0", int(line[4:7]), line[8:].strip()
        return super()._read_status()  # type: ignore[misc, no-any-return]


class _Connection(HTTPConnection):
    response_class = _ShoutcastResponse


class _HttpHandler(urllib.request.HTTPHandler):
    def http_open(self, req: urllib.request.Request) -> HTTPResponse:
        return self.do_open(_Connection, req)


@contextmanager
def _network_errors(prefix: str = "") -> Iterator[None]:
    """Turns the network's errors into ours."""
    try:
        yield
    except HTTPError as error:
        error.close()
        raise RefusedError(f"the server answered {error.code} {error.reason}") from error
    except (OSError, HTTPException, ValueError) as error:
        cause: Any = error.reason if isinstance(error, URLError) else error
        if isinstance(cause, ssl.SSLCertVerificationError):
            text = f"its certificate is not trusted: {cause.verify_message}"
        elif isinstance(cause, TimeoutError):
            text = f"no answer in {TIMEOUT_S:.0f} s"
        elif isinstance(cause, OSError | str):
            text = getattr(cause, "strerror", None) or str(cause)
        else:  # its text may quote the URL, with its secrets
            text = f"the address or the answer is not valid ({type(cause).__name__})"
        raise StreamspkError(prefix + text) from error


class Session:
    """The requests for one source. They share cookies, and a password goes to its own host only."""

    def __init__(self) -> None:
        self._passwords = urllib.request.HTTPPasswordMgrWithDefaultRealm()
        # Not `build_opener`, which would also follow a link to a local file or to FTP.
        self._opener = urllib.request.OpenerDirector()
        self._opener.addheaders = [("User-Agent", "streamspk"), ("Accept", "*/*")]
        for handler in (
            urllib.request.ProxyHandler(),
            urllib.request.UnknownHandler(),
            _HttpHandler(),
            urllib.request.HTTPSHandler(context=ssl.create_default_context()),
            urllib.request.HTTPCookieProcessor(),
            urllib.request.HTTPBasicAuthHandler(self._passwords),
            urllib.request.HTTPDigestAuthHandler(self._passwords),
            urllib.request.HTTPRedirectHandler(),
            urllib.request.HTTPDefaultErrorHandler(),
            urllib.request.HTTPErrorProcessor(),
        ):
            self._opener.add_handler(handler)

    def get(self, url: str, start: int = 0, end: int | None = None) -> HTTPResponse:
        """Asks for the bytes from `start` up to `end`. The server may send them all."""
        with _network_errors():
            parts = urlsplit(url)
            host = parts.netloc.rpartition("@")[2]
            if parts.username is not None:
                secrets = (unquote(parts.username), unquote(parts.password or ""))
                self._passwords.add_password(None, f"{parts.scheme}://{host}/", *secrets)
            path = quote(parts.path, string.punctuation)
            query = quote(parts.query, string.punctuation)
            request = urllib.request.Request(
                parts._replace(netloc=host, path=path, query=query).geturl(),
                headers={"Range": f"bytes={start}-{'' if end is None else end - 1}"},
            )
            response: HTTPResponse = self._opener.open(request, timeout=TIMEOUT_S)
            return response


class WebTape(StreamTape):
    """A response's body. `url` is where redirects led, and `is_station` marks Icecast and kin."""

    def __init__(self, session: Session, url: str, start: int = 0, end: int | None = None) -> None:
        self._response = session.get(url, start, end)
        self.url = self._response.url
        self._get = partial(session.get, self.url)
        super().__init__(urlsplit(self.url).path, self._next_bytes, lambda: self._response.close())
        headers = self._response.headers
        is_endless = self._response.length is None or self._response.length >= _MIN_FALSE_LENGTH
        self.is_station = is_endless and any(map(_STATION_HEADER.match, headers))
        self._has_ranges = False
        if self._response.status == 206:
            self._kept_from = start
        if self._response.length is not None and not self.is_station:
            self.size = self._kept_from + self._response.length
            self._has_ranges = self._response.status == 206 or headers["Accept-Ranges"] == "bytes"
            self.is_seekable = self._has_ranges or self.size <= KEPT_BYTES

    def _next_bytes(self, length: int) -> bytes:
        with _network_errors("the connection was lost: "):
            piece = self._response.read1(length)
            if not piece and (self._response.length or self.is_station):
                raise ConnectionError("the server closed it")
            return piece

    def _read(self, position: int, length: int) -> bytes:
        if self.size is not None and position >= self.size:
            return b""
        ahead = position - self._kept_from
        is_near = 0 <= ahead <= len(self._kept) + _MAX_SKIPPED_BYTES
        if self._has_ranges and not is_near and not self.error:
            self._response.close()
            self._response = self._get(position)
            self._kept.clear()
            self._kept_from = position if self._response.status == 206 else 0
        return super()._read(position, length)

    def rest(self, start: int, max_bytes: int) -> bytes:
        """The body from `start` on, up to a limit. A fault is raised."""
        body = io.BytesIO()
        while body.tell() < max_bytes:
            if not body.write(self.read(start + body.tell(), max_bytes - body.tell())):
                break
        if self.error:
            raise self.error
        return body.getvalue()
