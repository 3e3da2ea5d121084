"""Reads audio and video files, URLs and standard input as 16 kHz mono."""

import logging
import re
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Self

import av
import numpy as np

from streamspk.arrays import Samples
from streamspk.audio.containers import NoAudioError, NotMediaError, is_url, open_container, shown
from streamspk.audio.decoding import Decoder, audio_tracks
from streamspk.audio.lengths import check_wave, format_name, ogg_has_its_end, stated_seconds
from streamspk.audio.resampling import Mixer, Resampler
from streamspk.errors import StreamspkError

CHUNK_S = 8.0
_PLAUSIBLE_RATES = range(1_000, 3_000_000)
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

    If the source could be read only in part, `damage` describes the first fault. Errors give the
    cause alone; `read_chunks` adds the source's name.
    """

    def __init__(self, source: str | Path) -> None:
        self.damage: str | None = None
        self._is_url = is_url(source)
        try:
            self._file = _regular_file(source)
            self._wave_length = check_wave(self._file) if self._file else None
        except OSError as error:
            raise StreamspkError(str(error.strerror)) from error
        self._container = open_container(source, self._demuxer_options())
        self._tracks = audio_tracks(self._container)
        if not self._tracks or self._tracks[0].rate not in _PLAUSIBLE_RATES:
            has_audio = bool(self._container.streams.audio)
            self._container.close()
            if has_audio:
                raise NotMediaError("its audio is in no known coding")
            raise NoAudioError("no audio track")
        self.channels: int = sum(track.channels for track in self._tracks)

    def _demuxer_options(self) -> dict[str, str]:
        """FFmpeg's options for reading WAV, whose stated length is often wrong."""
        if self._file is None:
            # A program that writes WAV to a pipe cannot know its length.
            return {"ignore_length": "1"}
        if self._wave_length is None:
            return {}
        # The header says all. Without these limits, probing costs more than reading a short clip.
        options = {"max_probe_packets": "1", "analyzeduration": "1", "max_size": "65536"}
        if self._wave_length.runs_on:
            # If it could seek, FFmpeg would look for tags at the stated end, amid the audio.
            return options | {"ignore_length": "1", "seekable": "0"}
        return options | {"ignore_length": "0", "seekable": "-1"}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._container.close()

    @property
    def expected_s(self) -> float | None:
        """The length that the source states or FFmpeg guesses, which can be wrong."""
        duration = self._container.duration
        return duration / av.time_base if duration else None

    @property
    def plays_in_browsers(self) -> bool:
        """Whether a browser can play the file as it is, and would play the audio that we read."""
        streams = self._container.streams
        if len(streams.audio) > 1:
            return False
        if self._wave_length and self._wave_length.runs_on:
            return False
        video_codecs = {video.codec_context.name for video in streams.video if video.codec_context}
        if not video_codecs <= _BROWSER_VIDEO_CODECS:
            return False
        playable_codecs = _BROWSER_CODECS_BY_FORMAT.get(format_name(self._container), set())
        return self._tracks[0].codec_context.name in playable_codecs

    @property
    def size(self) -> int | None:
        """The source's size in bytes. None if it states none, as a broadcast does."""
        return self._container.size or None

    @property
    def playlist_s(self) -> float | None:
        """The time in an HLS playlist at which the audio begins. None for any other source."""
        start = self._container.start_time
        if start is None or self._container.format.name != "hls":
            return None
        return start / av.time_base

    @property
    def aired(self) -> float | None:
        """The Unix time of a Broadcast WAV's first sample. None for any other source.

        It comes from the origination date and time, which are read in the local time zone.
        """
        tags = self._container.metadata
        if "time_reference" not in tags:
            return None
        # The standard allows any separator between the numbers.
        fields = re.findall(r"\d+", f"{tags.get('date', '')} {tags.get('creation_time', '')}")
        try:
            year, month, day, hour, minute, second = map(int, fields)
            return datetime(year, month, day, hour, minute, second).timestamp()
        except (ValueError, OverflowError):
            return None

    def chunks(self, channel: int | None = None, chunk_s: float = CHUNK_S) -> Iterator[Samples]:
        """Yields the audio not yet read, as 16 kHz mono, about `chunk_s` at a time.

        `channel` counts from 1. None mixes all channels down.
        """
        if channel is not None and not 1 <= channel <= self.channels:
            raise StreamspkError(f"there is no channel {channel}, of {self.channels}")
        decoder = Decoder(self._container, self._tracks, self._note_damage)
        mix = Mixer()
        resampler = Resampler()
        try:
            for block in decoder.blocks(chunk_s):
                if channel is None:
                    mono = mix(block.samples)
                else:
                    # A broadcast can drop to fewer channels midway: then take its last.
                    mono = block.samples[min(channel, len(block.samples)) - 1]
                samples = resampler.push(np.ascontiguousarray(mono), block.rate)
                if len(samples):
                    yield samples
        except av.FFmpegError as error:
            if self._is_url:
                raise StreamspkError(f"the connection was lost: {error.strerror}") from error
            self._note_damage(f"cannot be read beyond {decoder.decoded_s:.0f} s: {error.strerror}")
        tail = resampler.finish()
        if len(tail):
            yield tail
        if self._file and self._is_cut_short(self._file, decoder.decoded_s):
            self._note_damage(f"cut short at {decoder.decoded_s:.1f} s")
        if self.damage and not decoder.decoded_s:
            raise StreamspkError(f"none of its audio can be decoded: {self.damage}")

    def _note_damage(self, damage: str) -> None:
        self.damage = self.damage or damage

    def _is_cut_short(self, file: Path, decoded_s: float) -> bool:
        """Whether the file, now read to its end, gave less audio than it should hold."""
        if not decoded_s and (self.size or 0) > _MAX_EMPTY_FILE_BYTES:
            return True
        if self._wave_length is not None:
            return self._wave_length.cut_short
        if self._container.format.name == "ogg":
            return not ogg_has_its_end(file)
        return decoded_s < stated_seconds(self._container, self._tracks[0]) - _LENGTH_TOLERANCE_S


def _regular_file(source: str | Path) -> Path | None:
    """The source's path, or None if it is a URL, a pipe or anything else but a regular file."""
    if is_url(source) or source == "-":
        return None
    path = Path(source)
    return path if path.is_file() else None


def read_chunks(
    source: str | Path, channel: int | None = None, chunk_s: float = CHUNK_S
) -> Iterator[Samples]:
    """Reads a file, a URL or "-" (standard input) as 16 kHz mono, about `chunk_s` at a time.

    `channel` counts from 1. None mixes all channels down. Every sample is finite. Of a damaged
    file, the good part is read and a warning is logged. A broken connection raises an error.
    """
    try:
        with Media(source) as media:
            yield from media.chunks(channel, chunk_s)
    except StreamspkError as error:
        raise type(error)(f"{shown(source)}: {error}") from error
    if media.damage:
        log.warning("%s: %s", shown(source), media.damage)


def read_audio(source: str | Path, channel: int | None = None) -> Samples:
    """Reads a whole source into one array. For a long recording, use `read_chunks`."""
    return np.concatenate([np.zeros(0, np.float32), *read_chunks(source, channel)])
