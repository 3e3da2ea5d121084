"""Opens a source of any kind, and then each further part of it."""

import io
import re
from contextlib import suppress
from pathlib import Path

import av
from av.audio.stream import AudioStream
from av.container import InputContainer

from streamspk.audio.containers import (
    WEB_SCHEMES,
    NoAudioError,
    NotMediaError,
    is_url,
    open_hls,
    open_part,
    open_stream,
)
from streamspk.audio.damage import Damage
from streamspk.audio.input.parts import HEAD_BYTES, Part
from streamspk.audio.input.playlists import Hls, open_web
from streamspk.audio.input.raw import RawFormat, raw_by_suffix
from streamspk.audio.input.tapes import FileTape, Tape, pipe_tape
from streamspk.audio.input.web import WebTape
from streamspk.audio.lengths import WaveLength, check_wave, next_wave
from streamspk.errors import StreamspkError

_PLAUSIBLE_RATES = range(1_000, 3_000_000)
_BARE_FORMATS = ("mp3", "aac", "loas", "ac3", "eac3", "dts", "flac")  # frames, and nothing around
_SNIFFED_BYTES = 12_000  # several frames at any bit rate
_TAG_BYTES = 2_000  # between two joined files
_MAX_FRAME_BYTES = 1 << 16
_FILE_HEADER = re.compile(rb"ID3[\2-\4]\0[\0-\xf0][\0-\x7f]{4}|fLaC[\0\x80]\0\0\x22")
_MAX_EMPTY_PART_BYTES = 20_000  # a larger part that cannot be opened held audio


class Reader:
    """An open source. `container` and `streams` are those of the part in hand."""

    def __init__(self, source: str | Path, raw: RawFormat | None, damage: Damage) -> None:
        self.file: Path | None = None  # if it is a regular file
        self.tape: Tape | None = None
        self.hls: Hls | None = None
        self.wave_length: WaveLength | None = None
        self.streams: list[AudioStream] = []
        self.codec: av.AudioCodecContext | None = None  # in place of the track's own
        self._damage = damage
        self._raw = raw
        self._part: Part | None = None
        self._container: InputContainer | None = None
        self._first_timestamp: int | None = None
        self._sniffed_until = 0
        try:
            self._open(source)
        except BaseException as error:
            self.close()
            self.raise_fault()
            if isinstance(error, OSError):
                raise StreamspkError(str(error.strerror)) from error
            if isinstance(error, NotMediaError) and self.hls and self.hls.refusal:
                raise StreamspkError(self.hls.refusal) from error
            raise

    def _open(self, source: str | Path) -> None:
        if not is_url(source):
            if source != "-" and Path(source).is_file():
                self.file = Path(source)
                self.wave_length = check_wave(self.file)
            self._open_tape(FileTape(self.file) if self.file else pipe_tape(source))
        elif str(source).partition(":")[0].lower() not in WEB_SCHEMES:
            self._adopt(open_stream(str(source)))
        elif isinstance(found := open_web(str(source)), Hls):
            self.hls = found
            self._adopt(open_hls(found))
        else:
            self._open_tape(found)

    def _open_tape(self, tape: Tape) -> None:
        self.tape = tape
        self._raw = self._raw or raw_by_suffix(tape.name, tape.peek(0, HEAD_BYTES))
        self._open_from(tape, 0)

    def _open_from(self, tape: Tape, start: int) -> None:
        """Opens the first part from there on that has audio, or raises why there is none."""
        while True:
            part = Part(tape, start, is_raw=self._raw is not None)
            # FFmpeg reads a plain file by itself, which is quicker.
            is_plain = self.file and not start and not part.is_scanned
            opened = self.file if self.file and is_plain else part
            try:
                self._adopt(open_part(opened, self._demuxer_options(), self._raw))
            except StreamspkError as error:
                # A station is asked again instead: nothing could stop this wait for its sound.
                if self._container or not isinstance(tape, WebTape) or tape.size:
                    part.skip()
                is_large = part.position - start > _MAX_EMPTY_PART_BYTES
                if is_large and not isinstance(error, NoAudioError):
                    self._damage.note(f"a part cannot be read, from byte {start}")
                if part.end is None:
                    raise
                start = part.end
            else:
                self._part = part
                return

    def _demuxer_options(self) -> dict[str, str]:
        """FFmpeg's options for reading WAV, whose stated length is often wrong."""
        if self.file is None:
            # A program that writes WAV to a pipe cannot know its length.
            return {"ignore_length": "1"}
        if self.wave_length is None:
            return {}
        # The header says all. Without these limits, probing costs more than reading a short clip.
        options = {"max_probe_packets": "1", "analyzeduration": "1", "max_size": "65536"}
        if self.wave_length.runs_on:
            # If it could seek, FFmpeg would look for tags at the stated end, amid the audio.
            return options | {"ignore_length": "1", "seekable": "0"}
        return options | {"ignore_length": "0", "seekable": "-1"}

    def _adopt(self, container: InputContainer) -> None:
        """Makes a container the one in hand, if it has audio that can be decoded."""
        if self._first_timestamp is None:
            self._first_timestamp = container.start_time
        audio = _one_variant(container) if self.hls else list(container.streams.audio)
        # A broadcast's track has no rate yet if its sound begins late.
        streams = [
            stream
            for stream in audio
            if stream.codec_context is not None
            and (
                stream.rate in _PLAUSIBLE_RATES or (not stream.rate and _has_late_tracks(container))
            )
        ]
        if not streams:
            container.close()
            raise (
                NotMediaError("its audio is in no known coding")
                if audio
                else NoAudioError("no audio track")
            )
        if len(streams) < len(audio):
            self._damage.note(f"{len(audio) - len(streams)} of its tracks are in no known coding")
        if self._container:
            self._container.close()
        self._container = container
        self.streams = streams
        if self._raw and self._raw.codec:
            codec = av.CodecContext.create(self._raw.codec, "r")
            assert isinstance(codec, av.AudioCodecContext)
            codec.sample_rate = streams[0].rate
            codec.layout = streams[0].layout
            self.codec = codec

    @property
    def container(self) -> InputContainer:
        assert self._container is not None
        return self._container

    @property
    def first_timestamp_s(self) -> float:
        """Where the source's time begins. In a video, the sound may begin later."""
        return (self._first_timestamp or 0) / av.time_base

    @property
    def is_scanned(self) -> bool:
        return self._part is not None and self._part.is_scanned

    @property
    def has_losses(self) -> bool:
        return self._part is not None and self._part.has_losses

    @property
    def part_start(self) -> int:
        return self._part.start if self._part else 0

    @property
    def bytes_read(self) -> int:
        """How far the tape has been read, or 0 if FFmpeg reads the source by itself."""
        return self._part.position if self._part else 0

    def ends_at(self, good: int | None, bad: int | None) -> bool:
        """Ends the part at bytes that cannot be decoded, if another file or coding begins there.

        `good` and `bad` are the offsets of the last packet that could be, and of those bytes.
        """
        tape = self.tape
        name = self.container.format.name
        if not tape or not self._part or not bad or name not in _BARE_FORMATS:
            return False
        position = self._part.start + bad
        if position < self._sniffed_until:
            return False
        self._sniffed_until = position + _TAG_BYTES
        since = position - min(bad - (good or bad), _MAX_FRAME_BYTES)  # a parser may skip a header
        if header := _FILE_HEADER.search(tape.peek(since, position - since + _TAG_BYTES)):
            self._part.end = since + header.start()
        elif _format_of(tape.peek(position, _SNIFFED_BYTES)) not in (None, name):
            self._part.end = position
        return self._part.end is not None

    def next_part(self) -> bool:
        """Goes on to the next part that has audio. Gives whether there is one."""
        if not self.tape or not self._part:
            return False
        end = self._part.end
        if self.wave_length and not self.wave_length.runs_on:
            end = next_wave(self.tape, self._part.start)
        if end is None:
            return False
        try:
            self._open_from(self.tape, end)
        except StreamspkError:
            return False
        return True

    def abort(self, error: StreamspkError) -> None:
        """Makes another thread's reading of a URL end with this error, at its next read."""
        if fetcher := self.tape or self.hls:
            fetcher.error = error

    def raise_fault(self) -> None:
        """Raises what ended the source's bytes early, if anything did."""
        fetcher = self.tape or self.hls
        if fetcher and isinstance(fetcher.error, OSError):
            raise StreamspkError(str(fetcher.error.strerror)) from fetcher.error
        if fetcher and fetcher.error:
            raise fetcher.error

    def close(self) -> None:
        if self._container:
            self._container.close()
        if self.tape:
            self.tape.close()


def _has_late_tracks(container: InputContainer) -> bool:
    return container.format.name in ("mpegts", "mpeg", "hls", "flv")


def _one_variant(container: InputContainer) -> list[AudioStream]:
    """The audio tracks of one of an HLS playlist's bit rates. Nothing else is fetched."""
    best = container.streams.best("audio")
    rate = best.metadata.get("variant_bitrate") if best else None
    chosen = [s for s in container.streams.audio if s.metadata.get("variant_bitrate") == rate]
    for stream in container.streams:
        if stream not in chosen:
            stream.discard = av.stream.Discard.all
    return chosen


def _format_of(data: bytes) -> str | None:
    """The format of the audio that these bytes begin, if several frames of it can be decoded."""
    with suppress(StreamspkError, av.FFmpegError), open_part(io.BytesIO(data), {}) as container:
        for number, _ in enumerate(container.decode(container.streams.audio[:1])):
            if number == 4:
                return container.format.name
    return None
