"""Checks whether a file is as long as it should be, which FFmpeg does not report."""

import os
import re
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import av
from av.audio.stream import AudioStream
from av.container import InputContainer

# A WAV file is a 12-byte header, then chunks. A chunk is a name, a size and that many bytes, padded
# to an even number. The audio is the chunk `data`.
_CHUNK_HEADER = struct.Struct("<4sI")
_CHUNK_NAME = re.compile(rb"[\w ]{4}|ID3.|TAG.", re.DOTALL)
_MP3_TAGS = (b"ID3", b"TAG")  # tag editors append these to WAV files too; they state no size
# Sizes that recorders write before they know the real one.
_PLACEHOLDER_SIZES = (0, 0x7FFFFFFF, 0x7FFFF000, 0x80000000, 0xFFFFFFFF)
_SIZE_WRAPS_AT = 1 << 32
_MAX_CHUNKS = 1000

_MAX_OGG_PAGE_BYTES = 65_307
_LAST_OGG_PAGE = re.compile(rb"OggS\x00[\x04-\x07]")  # a page header with the end-of-stream flag

_FORMATS_WITH_TRACK_LENGTH = ("flac", "mov", "aiff", "wv", "mxf")
_MATROSKA_DURATION = re.compile(r"(?P<hours>\d+):(?P<minutes>\d+):(?P<seconds>\d+)\.\d+")


@dataclass(frozen=True, slots=True)
class WaveLength:
    """How a WAV file's real length differs from the one in its header, if at all."""

    runs_on: bool = False  # there is audio beyond the stated end
    cut_short: bool = False  # the file ends before the stated end


def check_wave(path: Path) -> WaveLength | None:
    """Compares the stated size of a WAV file's audio with the file. None if it is not WAV."""
    with path.open("rb") as file:
        header = file.read(12)
        if header[:4] not in (b"RIFF", b"RF64", b"BW64") or header[8:] != b"WAVE":
            return None
        stated_size = _seek_to_audio(file)
        if stated_size is None:
            return WaveLength()
        stated_end = file.tell() + stated_size
        bytes_beyond = os.fstat(file.fileno()).st_size - stated_end
        if stated_size in _PLACEHOLDER_SIZES or bytes_beyond >= _SIZE_WRAPS_AT:
            return WaveLength(runs_on=bytes_beyond != 0)
        if bytes_beyond <= _CHUNK_HEADER.size:
            return WaveLength(cut_short=bytes_beyond < 0)
        file.seek(stated_end)
        following = file.read(_CHUNK_HEADER.size + 1)
    # What follows is more audio, unless it is a chunk. Some writers leave out the padding byte
    # after an odd size, so look both with and without it.
    paddings = {0, stated_size % 2}
    chunk_follows = any(_is_chunk(following[padding:], bytes_beyond) for padding in paddings)
    return WaveLength(runs_on=not chunk_follows)


def _seek_to_audio(file: BinaryIO) -> int | None:
    """Skips chunks up to the start of the audio. Returns its stated size, or None if not found."""
    size_64_bit = None
    for _ in range(_MAX_CHUNKS):
        header = file.read(_CHUNK_HEADER.size)
        if len(header) < _CHUNK_HEADER.size:
            break
        name, size = _CHUNK_HEADER.unpack(header)
        if name == b"data":
            return int(size) if size_64_bit is None else size_64_bit
        start = file.tell()
        if name == b"ds64":  # RF64's 64-bit sizes: the file's, then the audio's
            size_64_bit = int.from_bytes(file.read(16)[8:], "little")
        file.seek(start + size + size % 2)
    return None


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


def format_name(container: InputContainer) -> str:
    """The first of FFmpeg's names for the container's format, as `mov` is of `mov,mp4,m4a`."""
    return container.format.name.split(",")[0]


def stated_seconds(container: InputContainer, track: AudioStream) -> float:
    """The track's length by its header, or 0 where FFmpeg only guesses from the bit rate."""
    name = format_name(container)
    # The optional header that gives an MP3 a length also gives it a start time.
    if name in _FORMATS_WITH_TRACK_LENGTH or (name == "mp3" and track.start_time):
        return float((track.duration or 0) * (track.time_base or 0))
    if name == "matroska":
        tag = _MATROSKA_DURATION.fullmatch(track.metadata.get("DURATION", ""))
        if tag:
            end_s = 3600 * int(tag["hours"]) + 60 * int(tag["minutes"]) + int(tag["seconds"])
            return end_s - (container.start_time or 0) / av.time_base
    if name == "asf" and len(container.streams) == 1:
        return (container.duration or 0) / av.time_base
    return 0.0
