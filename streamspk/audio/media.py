"""Reads audio and video files, URLs and standard input as 16 kHz mono."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

import av
import numpy as np

from streamspk.arrays import Samples
from streamspk.audio.broadcast_wave import recorded_at
from streamspk.audio.channels.mixer import Mixer, Selection
from streamspk.audio.containers import NoAudioError, NotMediaError, is_url, shown
from streamspk.audio.damage import Damage
from streamspk.audio.decoding import Block
from streamspk.audio.input.raw import RAW_HINT, RawFormat
from streamspk.audio.input.web import WebTape
from streamspk.audio.lengths import format_name, mp3_is_cut_short, ogg_has_its_end, stated_seconds
from streamspk.audio.opening import Reader
from streamspk.audio.tracks import Decoder
from streamspk.errors import StreamspkError

CHUNK_S = 8.0
_LENGTH_TOLERANCE_S = 0.5  # encoders pad, and headers round
_MAX_EMPTY_FILE_BYTES = 20_000  # a larger file that gives no audio is damaged
_BROWSER_VIDEO_CODECS = {"h264", "vp8", "vp9", "mjpeg", "png"}
_BROWSER_CODECS_BY_FORMAT = {
    "wav": {"pcm_u8", "pcm_s16le", "pcm_s24le", "pcm_f32le"},
    "ogg": {"opus", "vorbis"},
    "matroska": {"opus", "vorbis"},
    "flac": {"flac"},
    "mp3": {"mp3float"},
    "mov": {"aac"},
}

log = logging.getLogger(__name__)


class Media:
    """An open file, URL or standard input ("-"): its audio, and what its headers say.

    `raw` gives the coding of audio that has no header. A `live` source waits less for a track that
    lags. Errors give the cause alone; `read_chunks` adds the source's name.
    """

    def __init__(
        self, source: str | Path, raw: RawFormat | None = None, live: bool = False
    ) -> None:
        self.live = live
        self._name = shown(source)
        self._is_url = is_url(source)
        self._damage = Damage()
        self._reader = Reader(source, raw, self._damage)
        self._decoder = Decoder(self._reader, self._damage)
        container = self._reader.container
        tape = self._reader.tape
        # The length that the source states or FFmpeg guesses, which can be wrong.
        self.expected_s = container.duration / av.time_base if container.duration else None
        # In bytes. None if the source states none, as a broadcast does.
        self.size = tape.size if tape else None
        self.is_station = isinstance(tape, WebTape) and tape.is_station  # Icecast or its kin
        # The time in an HLS playlist at which the audio begins.
        self.playlist_s: float | None = None
        if self._reader.hls and container.start_time is not None:
            self.playlist_s = container.start_time / av.time_base
        self.aired: float | None = None  # the Unix time of a Broadcast WAV's first sample
        if tape and format_name(container) == "wav":
            self.aired = recorded_at(tape, self._reader.streams[0].rate)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._reader.close()

    def abort(self, error: StreamspkError) -> None:
        """Makes another thread's reading of a URL end with this error."""
        self._reader.abort(error)

    @property
    def channels(self) -> int:
        """Of all tracks together. It grows if more appear as the source is read."""
        return max(self._decoder.layout.channels, 1)

    @property
    def damage(self) -> str | None:
        """What is wrong with the source, if it could be read only in part."""
        return self._damage.summary

    @property
    def share_read(self) -> float:
        """About how much of the source has been read, from 0 to 1."""
        if self.size and self._reader.bytes_read:
            return min(self._reader.bytes_read / self.size, 1)
        return min(self._decoder.decoded_s / self.expected_s, 1) if self.expected_s else 0

    @property
    def plays_in_browsers(self) -> bool:
        """Whether a browser can play the file as it is, and would play the audio that we read."""
        streams = self._reader.container.streams
        if len(streams.audio) > 1 or self.channels > 2:
            return False
        if self._reader.wave_length and self._reader.wave_length.runs_on:
            return False
        video_codecs = {video.codec_context.name for video in streams.video if video.codec_context}
        if not video_codecs <= _BROWSER_VIDEO_CODECS:
            return False
        playable_codecs = _BROWSER_CODECS_BY_FORMAT.get(format_name(self._reader.container), set())
        return self._reader.streams[0].codec_context.name in playable_codecs

    def mixer(self, channels: Selection) -> Mixer:
        """The mixer for a selection of channels. A single one must be among those known so far."""
        is_known = all(stream.channels for stream in self._reader.streams)
        if isinstance(channels, int) and (channels < 1 or (is_known and channels > self.channels)):
            raise StreamspkError(f"there is no channel {channels}, of {self.channels}")
        return Mixer(channels, self._name)

    def chunks(self, channels: Selection = None, chunk_s: float = CHUNK_S) -> Iterator[Samples]:
        """Yields the audio as 16 kHz mono, about `chunk_s` at a time."""
        return self.mixer(channels).chunks(self.blocks(chunk_s))

    def blocks(self, block_s: float = CHUNK_S) -> Iterator[Block]:
        """Yields all channels of all tracks, up to `block_s` at a time."""
        reader = self._reader
        decoder = self._decoder
        try:
            yield from decoder.blocks(block_s, self.live)
        except av.FFmpegError as error:
            reader.raise_fault()
            if self._is_url:
                raise StreamspkError(f"the connection was lost: {error.strerror}") from error
            self._damage.note(f"cannot be read beyond {decoder.decoded_s:.0f} s: {error.strerror}")
        reader.raise_fault()
        if reader.hls and reader.hls.refusal:
            self._damage.note(f"a segment is missing: {reader.hls.refusal}")
        if not decoder.decoded_s and not self.damage and format_name(reader.container) == "mpegts":
            raise NoAudioError("its audio track is empty")
        if reader.file and self._is_cut_short(reader.file):
            self._damage.note(f"cut short at {decoder.decoded_s:.1f} s")
        if self.damage and not decoder.decoded_s:
            raise StreamspkError(f"none of its audio can be decoded: {self.damage}")

    def _is_cut_short(self, file: Path) -> bool:
        """Whether the file, now read to its end, gave less audio than it should hold."""
        reader = self._reader
        decoded_s = self._decoder.decoded_s
        if not decoded_s and (self.size or 0) > _MAX_EMPTY_FILE_BYTES:
            return True
        if reader.wave_length is not None:
            return reader.wave_length.cut_short
        if reader.container.format.name == "ogg":
            return not ogg_has_its_end(file)
        if reader.container.format.name == "mp3":
            return mp3_is_cut_short(file, reader.part_start)
        stated_s = max(stated_seconds(reader.container, stream) for stream in reader.streams)
        return decoded_s < stated_s - _LENGTH_TOLERANCE_S


@contextmanager
def named_errors(source: str | Path) -> Iterator[None]:
    """Puts the source's name before an error's cause."""
    try:
        yield
    except StreamspkError as error:
        may_be_raw = source == "-" or str(source).lower().endswith((".raw", ".pcm"))
        hint = f"; {RAW_HINT}" if may_be_raw and isinstance(error, NotMediaError) else ""
        raise type(error)(f"{shown(source)}: {error}{hint}") from error


def read_chunks(
    source: str | Path,
    channel: Selection = None,
    chunk_s: float = CHUNK_S,
    raw: RawFormat | None = None,
    live: bool = False,
) -> Iterator[Samples]:
    """Reads a file, a URL or "-" (standard input) as 16 kHz mono, about `chunk_s` at a time.

    `channel` counts from 1; None chooses by what the channels hold. Every sample is finite. Of a
    damaged file, the good part is read and a warning is logged. A broken connection is an error.
    """
    with named_errors(source), Media(source, raw, live) as media:
        yield from media.chunks(channel, chunk_s)
    if media.damage:
        log.warning("%s: %s", shown(source), media.damage)


def read_audio(source: str | Path, channel: int | None = None) -> Samples:
    """Reads a whole source into one array. For a long recording, use `read_chunks`."""
    return np.concatenate([np.zeros(0, np.float32), *read_chunks(source, channel)])
