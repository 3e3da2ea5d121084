"""Follows a broadcast's URL or a sound card through outages. What is missed becomes a gap."""

import logging
import threading
import time
from collections.abc import Callable, Generator, Iterator
from typing import TypeVar

from streamspk.audio.channels.mixer import Mixer
from streamspk.audio.containers import shown
from streamspk.audio.decoding import Block
from streamspk.audio.devices import Device
from streamspk.audio.input.raw import RawFormat
from streamspk.audio.media import Media, named_errors
from streamspk.audio.recorder import Recorder
from streamspk.errors import StreamspkError
from streamspk.service.client.backlog import Backlog
from streamspk.service.client.deadline import with_deadline
from streamspk.service.client.feeds import LIVE_PIECE_S
from streamspk.service.client.repeats import Repeats
from streamspk.units import RATE, to_samples

log = logging.getLogger(__name__)
Source = TypeVar("Source")

_FIRST_RETRY_S = 0.25
_SLOWEST_RETRY_S = 5.0
# A timestamp further than this from the clock's guess means that the encoder began anew.
_PLAYLIST_SLACK_S = 120.0
_JOIN_SAMPLES = RATE // 10  # a smaller jump is the codec's own delay


def is_broadcast(media: Media) -> bool:
    """Icecast, a live HLS playlist, or anything else that states no length."""
    return media.expected_s is None and (media.size is None or media.playlist_s is not None)


def open_url(url: str, raw: RawFormat | None, stop: threading.Event) -> Media:
    """Opens a URL as a live source, within the deadline."""

    def opening() -> Generator[Media, None, None]:
        yield Media(url, raw, live=True)

    for media in with_deadline(opening, stop):
        return media
    raise StreamspkError("stopped before it answered")


def _blocks(media: Media, stop: threading.Event) -> Iterator[Block]:
    """A connection's audio, within the deadline. The connection is closed afterwards."""

    def reading() -> Generator[Block, None, None]:
        with media:
            yield from media.blocks(LIVE_PIECE_S)

    try:
        yield from with_deadline(reading, stop)
    finally:
        media.abort(StreamspkError("given up"))


def follow_url(
    backlog: Backlog,
    url: str,
    media: Media,
    channel: int | None,
    raw: RawFormat | None,
    for_ever: bool,
) -> None:
    """Reads until the backlog is stopped, or a live playlist has become a finished one.

    Unless `for_ever`, it also ends when the URL turns out to be a file.
    """
    name = shown(url)
    may_finish = media.playlist_s is not None and is_broadcast(media)
    with named_errors(url):
        mixer = media.mixer(channel)
    repeats = Repeats()
    heard = False
    repeated = 0
    while True:
        playlist_s = media.playlist_s
        cause = "the server closed the stream"
        blocks = _blocks(media, backlog.stopped)
        if playlist_s is None and not media.is_station:
            blocks = repeats.new_blocks(blocks)
        try:
            for chunk in mixer.chunks(_telling_damage(blocks, media, name)):
                backlog.put(chunk[repeated:])
                heard = True
                repeated = max(repeated - len(chunk), 0)
                playlist_s = None if playlist_s is None else playlist_s + len(chunk) / RATE
            if repeats.is_repeat and not for_ever:
                log.warning("%s is a file: it gave the same audio again", name)
                return
        except StreamspkError as error:
            if not heard:
                raise StreamspkError(f"{name}: {error}") from error
            cause = str(error)
        if repeats.is_repeat:
            cause = "it gave the same audio again"
            backlog.stopped.wait(_SLOWEST_RETRY_S)
        lost_at = time.monotonic()
        reopened = _reopen(backlog, name, cause, lambda: open_url(url, raw, backlog.stopped))
        if reopened is None:
            return
        media = reopened
        if may_finish and not is_broadcast(media):
            media.__exit__()
            return
        away_s = time.monotonic() - lost_at
        repeated = _join(backlog, playlist_s, media.playlist_s, away_s, repeated)


def _telling_damage(blocks: Iterator[Block], media: Media, name: str) -> Iterator[Block]:
    """Logs a connection's first damage, for a live source has no end at which to do so."""
    is_told = False
    for block in blocks:
        if not is_told and media.damage:
            log.warning("%s: %s", name, media.damage)
            is_told = True
        yield block


def _join(
    backlog: Backlog, left_s: float | None, found_s: float | None, away_s: float, repeated: int
) -> int:
    """Records what was missed between two connections. Returns how many samples are repeated."""
    if left_s is None or found_s is None or abs(found_s - left_s - away_s) > _PLAYLIST_SLACK_S:
        backlog.interrupt("source_lost")
        return 0
    missed = to_samples(found_s - left_s) - repeated
    if missed > _JOIN_SAMPLES:
        backlog.lose(missed, "source_lost")
    return max(-missed, 0)


def follow_device(backlog: Backlog, device: Device, channel: int | None) -> None:
    """Records until the backlog is stopped. An unplugged device is looked for again by its name."""
    mixer = Mixer(channel, device.name)

    def blocks(recorder: Recorder) -> Iterator[Block]:
        while not backlog.stopped.is_set():
            piece = recorder.read()
            if piece.overflowed:
                log.warning("%s: the input overflowed, and audio was lost", device.name)
                backlog.interrupt("overflow")
            yield Block(piece.samples, piece.rate)

    recorder: Recorder | None = Recorder(device, channel, LIVE_PIECE_S)
    while recorder:
        try:
            with recorder:
                for chunk in mixer.chunks(blocks(recorder)):
                    backlog.put(chunk)
                return
        except StreamspkError as error:
            backlog.interrupt("source_lost")
            recorder = _reopen(
                backlog, device.name, str(error), lambda: Recorder(device, channel, LIVE_PIECE_S)
            )


def _reopen(
    backlog: Backlog, name: str, cause: str, open_source: Callable[[], Source]
) -> Source | None:
    """Opens the source again, with growing pauses. None if the backlog is stopped first."""
    if not backlog.stopped.is_set():
        log.warning("%s: %s; trying again", name, cause)
    pause_s = _FIRST_RETRY_S
    while not backlog.stopped.wait(pause_s):
        try:
            source = open_source()
        except StreamspkError:
            pause_s = min(2 * pause_s, _SLOWEST_RETRY_S)
        else:
            log.warning("%s is back", name)
            return source
    return None
