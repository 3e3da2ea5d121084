"""What the review site plays: the recording itself, or a small copy where a browser could not."""

import logging
import os
from pathlib import Path

import av

from streamspk.archive.indexing.scan import PREVIEW_SUFFIX
from streamspk.archive.search.excerpts import source_of
from streamspk.atomic import writing
from streamspk.audio.media import Media
from streamspk.errors import StreamspkError
from streamspk.store.index.rows import Recording
from streamspk.units import RATE

_BITS_PER_S = 24_000

log = logging.getLogger(__name__)


def playable(recording: Recording, folder: Path, always_copy: bool) -> Path | None:
    """The file that a browser can play, or None if the audio is not at hand.

    A copy that an earlier export left in `folder` is used again.
    """
    content = f"{(recording.digest or b'').hex()[:16]}{abs(recording.mtime_ns or 0):x}"
    copy = folder / f"{content}-{recording.channel}{PREVIEW_SUFFIX}"
    if copy.exists():
        return copy
    if (source := source_of(recording)) is None or not recording.samples:
        return None
    try:
        media = Media(source)
    except StreamspkError as error:
        log.warning("%r: %s", os.fspath(source), error)
        return None
    with media:
        is_whole = recording.status == "done" and not recording.selection
        if media.plays_in_browsers and is_whole and not always_copy:
            return source
        with writing(copy) as file, av.open(file, "w", "ogg") as out:
            track = out.add_stream(
                "libopus", RATE, {"compression_level": "0"}, layout="mono", bit_rate=_BITS_PER_S
            )
            for chunk in media.chunks(recording.selection):
                frame = av.AudioFrame.from_ndarray(chunk[None], "flt", "mono")
                frame.rate = RATE
                out.mux(track.encode(frame))
            out.mux(track.encode(None))
    return copy
