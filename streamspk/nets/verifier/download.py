"""Downloads one file from the hub, and gives up as soon as it stops moving.

`hf_hub_download` retries, takes its timeouts from the environment and cannot be stopped. So this
makes one request with the library's HTTP client, in a thread, since no timeout covers a DNS lookup.
"""

import hashlib
import os
import queue
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from huggingface_hub import get_session, hf_hub_url

from streamspk.nets.verifier.hub import DownloadError, HubFile

POLL_S = 0.05
_MAX_BYTES = 200_000_000  # an answer that never ends must not fill the memory


class StallTimer:
    """Runs out when a download has not moved for `patience_s`."""

    def __init__(self, wanted: HubFile, patience_s: float, on_move: Callable[[], None]) -> None:
        self.patience_s = patience_s
        self._wanted = wanted
        self._on_move = on_move
        self._moved_at = time.monotonic()

    def moved(self) -> None:
        self._moved_at = time.monotonic()
        self._on_move()

    def check(self) -> None:
        if time.monotonic() > self._moved_at + self.patience_s:
            raise DownloadError(self._wanted, f"the hub sent nothing for {self.patience_s:g} s")


class _Piece(NamedTuple):
    """Some bytes of the file, and its whole size if the hub states that."""

    content: bytes
    total: int | None


def download(
    wanted: HubFile, timer: StallTimer, on_progress: Callable[[int, int | None], None]
) -> bytes:
    """Fetches and checks a file. It honours $HF_ENDPOINT, and sends no token and no telemetry."""
    pieces: queue.SimpleQueue[_Piece | Exception | None] = queue.SimpleQueue()
    abandoned = threading.Event()
    arguments = (wanted, timer.patience_s + 2 * POLL_S, pieces.put, abandoned)
    threading.Thread(target=_request, args=arguments, daemon=True).start()
    content = bytearray()
    try:
        while True:
            try:
                piece = pieces.get(timeout=POLL_S)
            except queue.Empty:
                timer.check()
                continue
            if piece is None:
                break
            if isinstance(piece, Exception):
                reason = str(piece).strip().partition("\n")[0].rstrip(".")
                raise DownloadError(wanted, reason or type(piece).__name__) from piece
            content += piece.content
            if len(content) > _MAX_BYTES:
                raise DownloadError(wanted, "the hub sends far more than the file")
            timer.moved()
            on_progress(len(content), piece.total)
    finally:
        abandoned.set()
    if hashlib.sha256(content).hexdigest() != wanted.sha256:
        raise DownloadError(wanted, "the download has the wrong checksum, and was discarded")
    return bytes(content)


def _request(
    wanted: HubFile,
    timeout_s: float,
    put: Callable[[_Piece | Exception | None], None],
    abandoned: threading.Event,
) -> None:
    """Puts the file's pieces and then None, or else an error."""
    try:
        endpoint = os.environ.get("HF_ENDPOINT", "").rstrip("/") or None
        url = hf_hub_url(
            wanted.repository, wanted.file, revision=wanted.revision, endpoint=endpoint
        )
        # An open connection would be inherited by the workers that `index` forks.
        headers = {"Accept-Encoding": "identity", "Connection": "close"}
        with get_session().stream(
            "GET", url, headers=headers, timeout=timeout_s, follow_redirects=True
        ) as response:
            if response.status_code != 200:
                raise ConnectionError(f"the hub answered with status {response.status_code}")
            total = None
            with suppress(KeyError, ValueError):
                total = int(response.headers["Content-Length"])
            for content in response.iter_bytes():
                if abandoned.is_set():
                    return
                put(_Piece(content, total))
        put(None)
    except Exception as error:  # the hub's, its HTTP library's and the system's
        put(error)
