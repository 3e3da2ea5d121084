"""What the review pages play: the recording itself, or a copy where a browser would go wrong."""

import logging
import os
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from streamspk.archive.indexing.scan import OLD_PREVIEW_SUFFIX, PREVIEW_SUFFIX
from streamspk.archive.search.excerpts import source_of
from streamspk.arrays import Samples
from streamspk.atomic import writing
from streamspk.audio.containers import open_part
from streamspk.audio.lengths import format_name
from streamspk.audio.media import Media
from streamspk.errors import StreamspkError
from streamspk.store.index.rows import Recording
from streamspk.units import RATE

# Not WebM, which often has no index to seek by.
_MEDIA_TYPES = {
    "wav": "audio/wav",
    "flac": "audio/flac",
    "ogg": "audio/ogg",
    "mov": "audio/mp4",
    "mp3": "audio/mpeg",
}
_SLACK_S = 0.15  # encoders pad
_MP3_FRAMES_READ = 2_000
_BITS_PER_S = 24_000

log = logging.getLogger(__name__)


def media_type_as_it_is(recording: Recording, source: Path) -> str | None:
    """The file's media type, if a browser that seeks to a turn's time plays that turn."""
    if recording.status != "done" or recording.selection:
        return None
    with Media(source) as media:
        if not media.plays_in_browsers:
            return None
    with open_part(source, {}) as container:
        name = format_name(container)
        start_s = (container.start_time or 0) / av.time_base
        length_s = (container.duration or 0) / av.time_base
        if max(abs(start_s), abs(length_s - recording.samples / RATE)) > _SLACK_S:
            return None
        if name == "mp3" and not _has_one_bit_rate(container, recording):
            return None
    return _MEDIA_TYPES.get(name)


def _has_one_bit_rate(container: InputContainer, recording: Recording) -> bool:
    """MP3 has no index: browsers seek by the share of bytes, and a variable rate defeats that.

    The first frames must have one size, and at their rate the file must last as long as it does.
    """
    track = container.streams.audio[0]
    frames = [each for each in islice(container.demux(track), _MP3_FRAMES_READ) if each.size]
    sizes = [frame.size for frame in frames]
    if not frames or max(sizes) - min(sizes) > 1:  # a frame may have a byte of padding
        return False
    frames_s = sum(frame.duration or 0 for frame in frames) * float(track.time_base or 0)
    implied_s = ((recording.size or 0) - (frames[0].pos or 0)) * frames_s / sum(sizes)
    return abs(implied_s - recording.samples / RATE) <= _SLACK_S


def playable(recording: Recording, folder: Path, always_copy: bool) -> Path | None:
    """The file that a browser can play, or None if the audio is not at hand.

    A copy that an earlier export left in `folder` is used again. One of 0.1.0, which Safari cannot
    play, is replaced if the recording is at hand.
    """
    content = f"{(recording.digest or b'').hex()[:16]}{abs(recording.mtime_ns or 0):x}"
    copy = folder / f"{content}-{recording.channel}{PREVIEW_SUFFIX}"
    old_copy = folder / f"{content}-{recording.channel}{OLD_PREVIEW_SUFFIX}"
    if copy.exists():
        return copy
    if (source := source_of(recording)) and recording.samples:
        try:
            if not (always_copy or old_copy.exists()) and media_type_as_it_is(recording, source):
                return source
            media = Media(source)
        except (StreamspkError, av.FFmpegError) as error:
            log.warning("%r: %s", os.fspath(source), error)
        else:
            with media:
                _write_copy(media.chunks(recording.selection), copy)
            return copy
    return old_copy if old_copy.exists() else None


def _write_copy(chunks: Iterable[Samples], path: Path) -> None:
    """MP3 at a constant rate, with no table that a browser could seek by instead."""
    with writing(path) as file, av.open(file, "w", "mp3", options={"write_xing": "0"}) as out:
        track = out.add_stream(
            "libmp3lame", RATE, {"compression_level": "7"}, layout="mono", bit_rate=_BITS_PER_S
        )
        for chunk in chunks:
            frame = av.AudioFrame.from_ndarray(np.clip(chunk, -1, 1)[None], "fltp", "mono")
            frame.rate = RATE
            out.mux(track.encode(frame))
        out.mux(track.encode(None))
