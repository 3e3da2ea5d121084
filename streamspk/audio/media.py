"""Audio and video files, URLs and standard input, read as 16 kHz mono."""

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
from streamspk.audio.lengths import WaveLength, check_wave, ogg_has_its_end, stated_seconds
from streamspk.audio.resampling import Mixer, Resampler
from streamspk.errors import StreamspkError

CHUNK_S = 8.0
_RATES = range(1_000, 3_000_000)
_LENGTH_SLACK_S = 0.5  # encoders pad, and headers round
_LARGEST_EMPTY_BYTES = 20_000
_BROWSER_PICTURES = {"h264", "vp8", "vp9", "mjpeg", "png"}
_BROWSER_FORMATS = {
    *(("wav", f"pcm_{kind}") for kind in ("u8", "s16le", "s24le", "f32le")),
    *((container, codec) for container in ("ogg", "matroska") for codec in ("opus", "vorbis")),
    ("flac", "flac"),
    ("mp3", "mp3float"),
    ("mov", "aac"),
}

log = logging.getLogger(__name__)


class Media:
    """An open source. Its errors give the cause alone; `read_chunks` adds the source's name.

    `damage` says what was wrong with a source that could be read only in part.
    """

    def __init__(self, source: str | Path) -> None:
        self.damage: str | None = None
        self._is_url = is_url(source)
        try:
            self._file = (
                Path(source)
                if not self._is_url and source != "-" and Path(source).is_file()
                else None
            )
            self._wave = check_wave(self._file) if self._file else None
        except OSError as error:
            raise StreamspkError(str(error.strerror)) from error
        self._container = open_container(source, self._options(self._wave))
        self._tracks = audio_tracks(self._container)
        if not self._tracks or self._tracks[0].rate not in _RATES:
            has_audio = bool(self._container.streams.audio)
            self._container.close()
            raise (
                NotMediaError("its audio is in no known coding")
                if has_audio
                else NoAudioError("no audio track")
            )
        self.channels: int = sum(track.channels for track in self._tracks)

    def _options(self, wave: WaveLength | None) -> dict[str, str]:
        if wave is None:
            # A program that writes WAV to a pipe cannot know its length.
            return {} if self._file else {"ignore_length": "1"}
        # The header says all: without these limits, FFmpeg's probing costs more than a short clip.
        return {
            "ignore_length": str(int(wave.runs_on)),
            "seekable": "0" if wave.runs_on else "-1",  # or it would look for tags in the audio
            "max_probe_packets": "1",
            "analyzeduration": "1",
            "max_size": "65536",
        }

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
        streams = self._container.streams
        pictures = {video.codec_context.name for video in streams.video if video.codec_context}
        if (
            len(streams.audio) > 1
            or pictures - _BROWSER_PICTURES
            or (self._wave and self._wave.runs_on)
        ):
            return False
        return (
            self._container.format.name.split(",")[0],
            self._tracks[0].codec_context.name,
        ) in _BROWSER_FORMATS

    @property
    def size(self) -> int | None:
        """In bytes, if the source tells. A broadcast does not."""
        return self._container.size or None

    @property
    def playlist_s(self) -> float | None:
        """Where in an HLS playlist's own time the audio begins. None for any other source."""
        start = self._container.start_time
        return (
            start / av.time_base
            if start is not None and self._container.format.name == "hls"
            else None
        )

    @property
    def aired(self) -> float | None:
        """The Unix time of the first sample, from a Broadcast WAV's origination date and (local) time."""
        tags = self._container.metadata
        if "time_reference" not in tags:
            return None
        # The standard allows any separator.
        fields = re.findall(r"\d+", f"{tags.get('date', '')} {tags.get('creation_time', '')}")
        try:
            year, month, day, hour, minute, second = map(int, fields)
            return datetime(year, month, day, hour, minute, second).timestamp()
        except (ValueError, OverflowError):
            return None

    def chunks(self, channel: int | None = None, chunk_s: float = CHUNK_S) -> Iterator[Samples]:
        """The audio from where reading stands: one channel, counted from 1, or all mixed down."""
        if channel is not None and not 1 <= channel <= self.channels:
            raise StreamspkError(f"there is no channel {channel}, of {self.channels}")
        decoder = Decoder(self._container, self._tracks, self._report)
        mix = Mixer()
        resampler = Resampler()
        try:
            for block, rate in decoder.blocks(chunk_s):
                mono = mix(block) if channel is None else block[min(channel, len(block)) - 1]
                if len(samples := resampler.push(np.ascontiguousarray(mono), rate)):
                    yield samples
        except av.FFmpegError as error:
            if self._is_url:
                raise StreamspkError(f"the connection was lost: {error.strerror}") from error
            self._report(f"cannot be read beyond {decoder.decoded_s:.0f} s: {error.strerror}")
        if len(samples := resampler.finish()):
            yield samples
        if self._file and self._is_cut_short(decoder.decoded_s):
            self._report(f"cut short at {decoder.decoded_s:.1f} s")
        if self.damage and not decoder.decoded_s:
            raise StreamspkError(f"none of its audio can be decoded: {self.damage}")

    def _report(self, damage: str) -> None:
        self.damage = self.damage or damage

    def _is_cut_short(self, decoded_s: float) -> bool:
        if not decoded_s and (self.size or 0) > _LARGEST_EMPTY_BYTES:
            return True
        if self._wave is not None:
            return self._wave.cut_short
        if self._file and self._container.format.name == "ogg":
            return not ogg_has_its_end(self._file)
        return decoded_s < stated_seconds(self._container, self._tracks[0]) - _LENGTH_SLACK_S


def read_chunks(
    source: str | Path, channel: int | None = None, chunk_s: float = CHUNK_S
) -> Iterator[Samples]:
    """A file, a URL or "-" (standard input), about `chunk_s` at a time. Samples are finite.

    `channel` counts from 1; None mixes all down. Of a damaged file, the good part is read and a
    warning logged. A broken connection raises.
    """
    try:
        with Media(source) as media:
            yield from media.chunks(channel, chunk_s)
    except StreamspkError as error:
        raise type(error)(f"{shown(source)}: {error}") from error
    if media.damage:
        log.warning("%s: %s", shown(source), media.damage)


def read_audio(source: str | Path, channel: int | None = None) -> Samples:
    """All of a source at once, for clips."""
    return np.concatenate([np.zeros(0, np.float32), *read_chunks(source, channel)])
