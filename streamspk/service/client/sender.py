"""Sends a file, a URL, standard input, a sound card or a program's own samples to the daemon."""

import threading
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from streamspk.arrays import Samples
from streamspk.audio.containers import is_url, shown
from streamspk.audio.devices import find_device
from streamspk.audio.input.raw import RawFormat
from streamspk.audio.media import Media, named_errors, read_chunks
from streamspk.events import check_stream_name
from streamspk.service.client.backlog import Backlog
from streamspk.service.client.delivery import Delivery
from streamspk.service.client.feeds import LIVE_PIECE_S, Rereadable, paced, wait_for_audio
from streamspk.service.client.following import follow_device, follow_url, is_broadcast, open_url
from streamspk.service.client.link import Link
from streamspk.service.client.pcm import Pcm, checked_samples
from streamspk.service.protocol import wire
from streamspk.service.protocol.addresses import Address


def send(
    address: Address,
    stream: str,
    source: str | Path | Iterable[Pcm],
    realtime: bool = False,
    live: bool | None = None,
    channel: int | None = None,
    stop: threading.Event | None = None,
    raw: RawFormat | None = None,
) -> wire.Closed:
    """Sends a source, until its last event is stored. Samples are 16 kHz mono; "-" is stdin.

    `realtime` paces the audio as if it were played. A `live` source is stamped with the time, and
    is never made to wait; a live URL is followed for ever. By default only a URL with no stated
    length is live. `raw` gives the coding of audio that has no header.
    """
    check_stream_name(stream)
    stop = stop or threading.Event()
    if not isinstance(source, str | Path):
        checked = map(checked_samples, source)
        return _send_once(address, stream, "samples", checked, realtime, bool(live), stop)
    name = shown(source)
    is_file = not is_url(source) and source != "-" and Path(source).is_file()
    if is_url(source) or (is_file and not live):
        url = str(source)
        with named_errors(source):
            media = Media(source, raw) if is_file else open_url(url, raw, stop)
        if not is_file and (is_broadcast(media) if live is None else live):
            follow = partial(
                follow_url, url=url, media=media, channel=channel, raw=raw, for_ever=bool(live)
            )
            return _send_backlog(address, stream, name, True, stop, follow)
        with media:
            aired = media.aired
        feed = Rereadable(lambda: read_chunks(source, channel, raw=raw), realtime, aired)
        described = str(Path(source).absolute()) if is_file else name
        return Delivery(address, stream, described, feed, stop).run(Link(address))
    chunk_s = LIVE_PIECE_S if live else 2 * LIVE_PIECE_S
    chunks = read_chunks(source, channel, chunk_s, raw, bool(live))
    return _send_once(address, stream, name, chunks, realtime, bool(live), stop)


def capture(
    address: Address, stream: str, device: str | None, channel: int | None, stop: threading.Event
) -> wire.Closed:
    """Sends a sound card's input until `stop` is set."""
    check_stream_name(stream)
    found = find_device(device, channel)
    return _send_backlog(
        address, stream, found.name, True, stop, lambda to: follow_device(to, found, channel)
    )


def _send_once(
    address: Address,
    stream: str,
    name: str,
    chunks: Iterator[Samples],
    realtime: bool,
    live: bool,
    stop: threading.Event,
) -> wire.Closed:
    """Sends chunks that cannot be read a second time."""

    def fill(backlog: Backlog) -> None:
        for piece in paced(chunks) if realtime else chunks:
            backlog.put(piece)
            if backlog.stopped.is_set():
                return

    return _send_backlog(address, stream, name, live, stop, fill)


def _send_backlog(
    address: Address,
    stream: str,
    name: str,
    live: bool,
    stop: threading.Event,
    fill: Callable[[Backlog], None],
) -> wire.Closed:
    """Sends what `fill`, in a thread of its own, puts into a backlog."""
    backlog = Backlog(address.buffer_s, live)

    def run() -> None:
        try:
            fill(backlog)
            backlog.stop()
        except Exception as error:
            backlog.stop(error)

    # A daemon thread, because nothing can interrupt its read from a silent pipe.
    reader = threading.Thread(target=run, name=f"read {stream}", daemon=True)
    with Link(address) as link:
        reader.start()
        try:
            wait_for_audio(backlog, 0, stop)  # so that a source that cannot be read opens no stream
            return Delivery(address, stream, name, backlog, stop).run(link)
        finally:
            backlog.stop()
            reader.join(1)
