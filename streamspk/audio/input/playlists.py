"""Playlists on the web: a station's list of addresses (M3U, PLS), and HLS."""

import base64
import io
import logging
import re
from contextlib import closing
from urllib.parse import urljoin

import av

from streamspk.audio.input.web import RefusedError, Session, WebTape
from streamspk.errors import StreamspkError

_MAX_PLAYLIST_BYTES = 32 << 20
_MAX_SEGMENT_BYTES = 256 << 20
_MAX_NESTING = 3
_MAX_ADDRESSES = 8
_SNIFFED_BYTES = 32
_PLAYLIST_START = re.compile(
    rb"(\xef\xbb\xbf)?\s*(#|\[playlist\]|https?://)(?!!AMR)", re.IGNORECASE
)
_PLS_ENTRY = re.compile(r"^File\d+\s*=\s*(\S.*?)\s*$", re.IGNORECASE | re.MULTILINE)
_M3U_ENTRY = re.compile(r"^[ \t]*([^#\s].*?)\s*$", re.MULTILINE)
_HLS_ADDRESS = re.compile(r'(?<=URI=")[^"]*|^[^#\s][^\r\n]*', re.MULTILINE)

log = logging.getLogger(__name__)


class Hls:
    """An HLS playlist, and the fetching of what it names.

    FFmpeg would fetch the segments without checking their servers' certificates.
    """

    def __init__(self, session: Session, url: str, text: str) -> None:
        self.url = url
        self.error: BaseException | None = None  # after which nothing more is fetched
        self.refusal: str | None = None  # of the first segment that had to be left out
        self._session = session
        self._first: bytes | None = _with_whole_addresses(text, url)

    def fetch(self, url: str, _flags: int, options: dict[str, str]) -> io.BytesIO:
        """FFmpeg's `io_open`. It cannot raise: what cannot be had is empty."""
        body = self._first or b""
        try:
            if self._first is None and not self.error:
                body = self._download(url, options)
        except RefusedError as error:
            self.refusal = self.refusal or str(error)
        except BaseException as error:
            self.error = error
        self._first = None
        return io.BytesIO(body)

    def _download(self, url: str, options: dict[str, str]) -> bytes:
        start = int(options.get("offset", 0))
        end = int(options.get("end_offset", 0)) or None
        with closing(WebTape(self._session, url.removeprefix("crypto+"), start, end)) as tape:
            body = tape.rest(start, end - start if end else _MAX_SEGMENT_BYTES)
        if url.startswith("crypto+"):
            body = _decrypted(body, options["key"], options["iv"])
        elif body.startswith(b"#EXTM3U"):
            return _with_whole_addresses(body.decode(errors="replace"), tape.url)
        return body


def _with_whole_addresses(playlist: str, url: str) -> bytes:
    """An HLS playlist with no relative address. FFmpeg does not learn where a redirect led."""
    return _HLS_ADDRESS.sub(lambda found: urljoin(url, found[0]), playlist).encode()


def _decrypted(segment: bytes, key: str, iv: str) -> bytes:
    """A segment without its AES-128."""
    address = f"crypto+data:audio/mp2t;base64,{base64.b64encode(segment).decode()}"
    options = {"key": key, "iv": iv, "protocol_whitelist": "crypto,data"}
    with av.open(address, format="data", container_options=options) as plain:
        return b"".join(map(bytes, plain.demux()))


def open_web(url: str, session: Session | None = None, depth: int = 0) -> WebTape | Hls:
    """What a URL leads to. Of a station's list, that is the first address that answers."""
    session = session or Session()
    tape = WebTape(session, url)
    is_named_list = tape.name.lower().endswith((".m3u", ".pls"))
    head = tape.peek(0, _SNIFFED_BYTES)
    if not (
        _PLAYLIST_START.match(head) or (is_named_list and head.isascii() and b"\0" not in head)
    ):
        return tape
    with closing(tape):
        text = tape.rest(0, _MAX_PLAYLIST_BYTES).decode("utf-8-sig", errors="replace")
    if "#EXT-X-" in text:
        return Hls(session, tape.url, text)
    is_pls = text.lstrip().lower().startswith("[playlist]")
    entries = (_PLS_ENTRY if is_pls else _M3U_ENTRY).findall(text)
    failure = StreamspkError("it is a playlist that leads to no audio")
    for entry in entries[:_MAX_ADDRESSES] if depth < _MAX_NESTING else ():
        try:
            found = open_web(urljoin(tape.url, entry), session, depth + 1)
        except (StreamspkError, ValueError) as error:
            prefix = "" if depth else "no address in its playlist works: "
            failure = StreamspkError(f"{prefix}{error}")
            continue
        if len(entries) > 1 and isinstance(found, WebTape) and found.size is not None:
            log.warning("the playlist names %d files, and only one is read", len(entries))
        return found
    raise failure
