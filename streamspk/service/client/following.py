"""Follows a broadcast's URL or a sound card through outages. What is missed becomes a gap."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from streamspk.audio.containers import shown
from streamspk.audio.media import Media
from streamspk.errors import StreamspkError
from streamspk.service.client.backlog import Backlog
from streamspk.service.client.feeds import LIVE_PIECE_S
from streamspk.units import RATE, to_samples

if TYPE_CHECKING:
    from streamspk.audio.devices import Device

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


def follow_url(backlog: Backlog, url: str | Path, media: Media, channel: int | None) -> None:
    """Reads until the backlog is stopped, or a live playlist has become a finished one."""
    may_finish = media.playlist_s is not None and is_broadcast(media)
    heard = False
    repeated = 0
    while True:
        playlist_s = media.playlist_s
        cause = "the server closed the stream"
        try:
            with media:
                for chunk in media.chunks(channel, LIVE_PIECE_S):
                    backlog.put(chunk[repeated:])
                    heard = True
                    repeated = max(repeated - len(chunk), 0)
                    playlist_s = None if playlist_s is None else playlist_s + len(chunk) / RATE
                    if backlog.stopped.is_set():
                        return
        except StreamspkError as error:
            if not heard:
                raise StreamspkError(f"{shown(url)}: {error}") from error
            cause = str(error)
        lost_at = time.monotonic()
        reopened = _reopen(backlog, shown(url), cause, lambda: Media(url))
        if reopened is None:
            return
        media = reopened
        if may_finish and not is_broadcast(media):
            media.__exit__()
            return
        away_s = time.monotonic() - lost_at
        repeated = _join(backlog, playlist_s, media.playlist_s, away_s, repeated)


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
    from streamspk.audio.devices import Recorder, find_device_again

    recorder: Recorder | None = Recorder(device, channel, LIVE_PIECE_S)
    while recorder:
        try:
            with recorder:
                while not backlog.stopped.is_set():
                    samples, overflowed = recorder.read()
                    if overflowed:
                        log.warning("%s: the input overflowed, and audio was lost", device.name)
                        backlog.interrupt("overflow")
                    backlog.put(samples)
                return
        except StreamspkError as error:
            backlog.interrupt("source_lost")
            recorder = _reopen(
                backlog,
                device.name,
                str(error),
                lambda: Recorder(find_device_again(device), channel, LIVE_PIECE_S),
            )


def _reopen(
    backlog: Backlog, name: str, cause: str, open_source: Callable[[], Source]
) -> Source | None:
    """Opens the source again, with growing pauses. None if the backlog is stopped first."""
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
