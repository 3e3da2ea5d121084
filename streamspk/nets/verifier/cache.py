"""The user's cache of verifiers from the hub: each checked download, and its prepared form.

Files appear whole or not at all, and are checked whenever they are read. A cache that is damaged or
cannot be written costs only the time of fetching again.
"""

from __future__ import annotations

import fcntl
import hashlib
import logging
import os
import platform
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import platformdirs

from streamspk.atomic import write_file
from streamspk.errors import StreamspkError
from streamspk.nets.verifier.hub import HUB, DownloadError, HubFile, is_offline

if TYPE_CHECKING:
    from streamspk.nets.verifier.download import StallTimer
    from streamspk.nets.verifier.prepare import PreparedVerifier

log = logging.getLogger(__name__)

PATIENCE_S = 15.0  # for a download that the user has asked for


class _Prepared(msgspec.Struct, frozen=True):
    """A prepared verifier as it is kept."""

    made_with: str
    network: bytes
    sha256: str
    agreement: float
    speed_up: float


def load_verifier(
    source: str, patience_s: float = PATIENCE_S, on_move: Callable[[], None] = lambda: None
) -> PreparedVerifier:
    """The verifier with this short name, from the cache or else the hub.

    A download fails once it has stood still for `patience_s`. `on_move` is called as it moves.
    """
    wanted = _hub_file(source)
    path = _path(wanted, ".prepared")
    if prepared := _read_prepared(path):
        return prepared
    network = read_network(source, patience_s, on_move)
    from streamspk.nets.verifier import display
    from streamspk.nets.verifier.prepare import prepare

    with display.preparing(source):
        prepared = prepare(network, source)
    form = prepared.verifier.network
    kept = _Prepared(_made_with(), form, _sha256(form), prepared.agreement, prepared.speed_up)
    _keep(path, msgspec.msgpack.encode(kept))
    return prepared


def read_network(
    source: str, patience_s: float = PATIENCE_S, on_move: Callable[[], None] = lambda: None
) -> bytes:
    """The hub's file with this short name, as it was downloaded."""
    wanted = _hub_file(source)
    if network := _read_download(wanted):
        return network
    if is_offline():
        raise DownloadError(wanted, "HF_HUB_OFFLINE is set")
    from streamspk.nets.verifier import display
    from streamspk.nets.verifier.download import StallTimer, download

    timer = StallTimer(wanted, patience_s, on_move)
    with display.downloading(source) as show, _turn_to_download(wanted, timer) as signal_life:
        if network := _read_download(wanted):
            return network

        def on_progress(done: int, total: int | None) -> None:
            signal_life()
            show(done, total)

        log.info("downloading the verifier %s", source)
        network = download(wanted, timer, on_progress)
        _keep(_path(wanted, ".onnx"), network)
    return network


def _hub_file(source: str) -> HubFile:
    if source not in HUB:
        raise StreamspkError(
            f"{source} is neither a file nor the short name of a model ({', '.join(HUB)})"
        )
    return HUB[source]


def _path(wanted: HubFile, suffix: str) -> Path:
    return platformdirs.user_cache_path("streamspk") / "verifiers" / f"{wanted.sha256[:16]}{suffix}"


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _made_with() -> str:
    """What a prepared form depends on, besides the download."""
    import onnxruntime

    release = "unreleased"
    with suppress(PackageNotFoundError):
        release = version("streamspk")
    return f"streamspk {release}, onnxruntime {onnxruntime.__version__}, {platform.machine()}"


def _read_download(wanted: HubFile) -> bytes | None:
    try:
        network = _path(wanted, ".onnx").read_bytes()
    except OSError:
        return None
    return network if _sha256(network) == wanted.sha256 else None


def _read_prepared(path: Path) -> PreparedVerifier | None:
    try:
        kept = msgspec.msgpack.decode(path.read_bytes(), type=_Prepared)
    except (OSError, ValueError, msgspec.DecodeError):
        return None
    from streamspk.nets.verifier.network import Verifier
    from streamspk.nets.verifier.prepare import PreparedVerifier

    if kept.made_with != _made_with() or kept.sha256 != _sha256(kept.network):
        return None
    return PreparedVerifier(Verifier(kept.network), kept.agreement, kept.speed_up)


def _keep(path: Path, content: bytes) -> None:
    try:
        write_file(path, content)
    except StreamspkError as error:
        log.info("the verifier is not cached: %s", error)


@contextmanager
def _turn_to_download(wanted: HubFile, timer: StallTimer) -> Iterator[Callable[[], None]]:
    """Waits while another command downloads the file, for as long as that download moves.

    Gives the function by which this command shows the others that its own does.
    """
    path = _path(wanted, ".lock")

    def signal_life() -> None:
        with suppress(OSError):
            os.utime(path)

    with ExitStack() as stack:
        with suppress(OSError):  # without a lock, the worst is two downloads
            path.parent.mkdir(parents=True, exist_ok=True)
            _lock(stack.enter_context(path.open("ab")).fileno(), timer)
        yield signal_life


def _lock(handle: int, timer: StallTimer) -> None:
    from streamspk.nets.verifier.download import POLL_S

    touched = os.fstat(handle).st_mtime_ns
    while True:
        with suppress(BlockingIOError):
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return
        time.sleep(POLL_S)
        if (latest := os.fstat(handle).st_mtime_ns) != touched:
            touched = latest
            timer.moved()
        timer.check()
