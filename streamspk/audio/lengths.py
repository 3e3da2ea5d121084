"""Checks whether a file is as long as it should be, which FFmpeg does not report."""

import os
import re
import struct
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import av
from av.audio.stream import AudioStream
from av.container import InputContainer

from streamspk.audio.input.tapes import FileTape, Tape

# A WAV file is a 12-byte header, then chunks. A chunk is a name, a size and that many bytes, padded
# to an even number. The audio is the chunk `data`.
_CHUNK_HEADER = struct.Struct("<4sI")
_CHUNK_NAME = re.compile(rb"[\w ]{4}|ID3.|TAG.", re.DOTALL)
_MP3_TAGS = (b"ID3", b"TAG")  # tag editors append these to WAV files too; they state no size
# Sizes that recorders write before they know the real one.
_PLACEHOLDER_SIZES = (0, 0x7FFFFFFF, 0x7FFFF000, 0x80000000, 0xFFFFFFFF)
_SIZE_WRAPS_AT = 1 << 32
_MAX_CHUNKS = 1000
_WAVE_HEADER_BYTES = 12

_MAX_OGG_PAGE_BYTES = 65_307
_LAST_OGG_PAGE = re.compile(rb"OggS\x00[\x04-\x07]")  # a page header with the end-of-stream flag

# The size in a Xing header that has a count of frames too, or in a VBRI header.
_MP3_SIZE = re.compile(rb"(?:(?:Xing|Info)\0\0\0[\3\7\13\17].{4}|VBRI.{6})(.{4})", re.DOTALL)
_MP3_SLACK_BYTES = 4_000

_FORMATS_WITH_TRACK_LENGTH = ("flac", "mov", "aiff", "wv", "mxf")
_MATROSKA_DURATION = re.compile(r"(?P<hours>\d+):(?P<minutes>\d+):(?P<seconds>\d+)\.\d+")


@dataclass(frozen=True, slots=True)
class WaveLength:
    """How a WAV file's real length differs from the one in its header, if at all."""

    runs_on: bool = False  # there is audio beyond the stated end
    cut_short: bool = False  # the file ends before the stated end


class Chunk(NamedTuple):
    """A chunk of a WAV file: where its content begins, and the size that it states."""

    name: bytes
    start: int
    size: int


def check_wave(path: Path) -> WaveLength | None:
    """Compares the stated size of a WAV file's audio with the file. None if it is not WAV."""
    with closing(FileTape(path)) as tape:
        if not _is_wave(tape):
            return None
        audio = next((chunk for chunk in wave_chunks(tape) if chunk.name == b"data"), None)
        if audio is None:
            return WaveLength()
        stated_end = audio.start + audio.size
        bytes_beyond = (tape.size or 0) - stated_end
        if audio.size in _PLACEHOLDER_SIZES or bytes_beyond >= _SIZE_WRAPS_AT:
            return WaveLength(runs_on=bytes_beyond != 0)
        if bytes_beyond <= _CHUNK_HEADER.size:
            return WaveLength(cut_short=bytes_beyond < 0)
        following = tape.peek(stated_end, _CHUNK_HEADER.size + 1)
    # What follows is more audio, unless it is a chunk. Some writers leave out the padding byte
    # after an odd size, so look both with and without it.
    paddings = {0, audio.size % 2}
    chunk_follows = any(_is_chunk(following[padding:], bytes_beyond) for padding in paddings)
    return WaveLength(runs_on=not chunk_follows)


def _is_wave(tape: Tape) -> bool:
    header = tape.peek(0, _WAVE_HEADER_BYTES)
    return header[:4] in (b"RIFF", b"RF64", b"BW64") and header[8:] == b"WAVE"


def wave_chunks(tape: Tape, start_of_file: int = 0) -> Iterator[Chunk]:
    """Yields a WAV file's chunks. Those after the audio are left out, unless the tape can seek."""
    position = start_of_file + _WAVE_HEADER_BYTES
    audio_size = None
    for _ in range(_MAX_CHUNKS):
        header = tape.peek(position, _CHUNK_HEADER.size)
        if len(header) < _CHUNK_HEADER.size:
            break
        name, size = _CHUNK_HEADER.unpack(header)
        start = position + len(header)
        if name == b"ds64":  # RF64's 64-bit sizes: the file's, then the audio's
            audio_size = int.from_bytes(tape.peek(start + 8, 8), "little")
        elif name == b"data" and audio_size is not None:
            size = audio_size
        yield Chunk(name, start, size)
        position = start + size + size % 2
        if name == b"data" and not (tape.is_seekable and position < (tape.size or 0)):
            break


def next_wave(tape: Tape, start_of_file: int) -> int | None:
    """Where another WAV file has been appended to the one that begins there."""
    chunks = wave_chunks(tape, start_of_file)
    return next((c.start - _CHUNK_HEADER.size for c in chunks if c.name == b"RIFF"), None)


def _is_chunk(header: bytes, max_size: int) -> bool:
    """Whether the bytes look like the start of a chunk or a tag, rather than samples."""
    name, size = _CHUNK_HEADER.unpack_from(header)
    if not _CHUNK_NAME.fullmatch(name):
        return False
    return size <= max_size or name[:3] in _MP3_TAGS


def ogg_has_its_end(path: Path) -> bool:
    """Whether an Ogg file has its last page. Ogg states no length, but flags that page."""
    with path.open("rb") as file:
        file_size = os.fstat(file.fileno()).st_size
        file.seek(max(file_size - _MAX_OGG_PAGE_BYTES, 0))
        return _LAST_OGG_PAGE.search(file.read()) is not None


def mp3_is_cut_short(path: Path, start_of_file: int) -> bool:
    """Whether the MP3 that begins at that byte has fewer bytes than its optional header states."""
    start = start_of_file
    with path.open("rb") as file:
        file.seek(start)
        tag = file.read(10)
        if tag.startswith(b"ID3"):  # its size has seven bits in each byte
            start += 10 + sum(byte << 7 * place for place, byte in enumerate(tag[:5:-1]))
        file.seek(start)
        stated = _MP3_SIZE.search(file.read(64))
        size = os.fstat(file.fileno()).st_size - start_of_file  # some encoders count the tag
    return stated is not None and size < int.from_bytes(stated[1], "big") - _MP3_SLACK_BYTES


def format_name(container: InputContainer) -> str:
    """The first of FFmpeg's names for the container's format, as `mov` is of `mov,mp4,m4a`."""
    return container.format.name.split(",")[0]


def stated_seconds(container: InputContainer, track: AudioStream) -> float:
    """The track's length by its header, or 0 where FFmpeg only guesses from the bit rate."""
    name = format_name(container)
    if name in _FORMATS_WITH_TRACK_LENGTH:
        return float((track.duration or 0) * (track.time_base or 0))
    if name == "matroska":
        tag = _MATROSKA_DURATION.fullmatch(track.metadata.get("DURATION", ""))
        if tag:
            end_s = 3600 * int(tag["hours"]) + 60 * int(tag["minutes"]) + int(tag["seconds"])
            return end_s - (container.start_time or 0) / av.time_base
    if name == "asf" and len(container.streams) == 1:
        return (container.duration or 0) / av.time_base
    return 0.0
