"""What FFmpeg does not tell: whether a file is as long as it should be."""

import os
import re
import struct
from dataclasses import dataclass
from pathlib import Path

from av.audio.stream import AudioStream
from av.container import InputContainer

_CHUNK = struct.Struct("<4sI")
_CHUNK_NAME = re.compile(rb"[\w ]{4}|ID3.|TAG.", re.DOTALL)  # the last two: tags of MP3 editors
_UNKNOWN_SIZES = (0, 0x7FFFFFFF, 0x7FFFF000, 0x80000000, 0xFFFFFFFF)  # written before the audio
_MAX_CHUNKS = 1000
_LONGEST_OGG_PAGE = 65_307


@dataclass(frozen=True, slots=True)
class WaveLength:
    runs_on: bool = False  # there is audio beyond the stated end
    cut_short: bool = False  # the file ends before the stated end


def check_wave(path: Path) -> WaveLength | None:
    """Compares the stated size of the audio with the file. None if it is not a WAV file."""
    with path.open("rb") as file:
        head = file.read(12)
        if head[:4] not in (b"RIFF", b"RF64", b"BW64") or head[8:] != b"WAVE":
            return None
        file_size = os.fstat(file.fileno()).st_size
        long_size = None
        for _ in range(_MAX_CHUNKS):
            if len(header := file.read(_CHUNK.size)) < _CHUNK.size:
                break
            name, size = _CHUNK.unpack(header)
            start = file.tell()
            if name == b"ds64":
                long_size = int.from_bytes(file.read(16)[8:], "little")
            if name != b"data":
                file.seek(start + size + size % 2)
                continue
            size = size if long_size is None else long_size
            beyond = file_size - start - size
            if size in _UNKNOWN_SIZES or beyond >= 1 << 32:
                return WaveLength(runs_on=beyond != 0)
            if beyond <= _CHUNK.size:
                return WaveLength(cut_short=beyond < 0)
            file.seek(start + size)
            following = file.read(_CHUNK.size + 1)
            # Some writers leave out the padding byte after an odd size.
            return WaveLength(
                runs_on=not any(_is_chunk(following[pad:], beyond) for pad in {0, size % 2})
            )
    return WaveLength()


def _is_chunk(header: bytes, room: int) -> bool:
    name, size = _CHUNK.unpack_from(header)
    return bool(_CHUNK_NAME.fullmatch(name)) and (size <= room or name[:3] in (b"ID3", b"TAG"))


def ogg_has_its_end(path: Path) -> bool:
    """Ogg states no length, but flags its last page."""
    with path.open("rb") as file:
        file.seek(max(os.fstat(file.fileno()).st_size - _LONGEST_OGG_PAGE, 0))
        return re.search(rb"OggS\x00[\x04-\x07]", file.read()) is not None


def stated_seconds(container: InputContainer, track: AudioStream) -> float:
    """The track's length by its header, or 0 where FFmpeg only guesses from the bit rate."""
    kind = container.format.name.split(",")[0]
    # The header that gives an MP3 a length also gives it a start.
    if kind in ("flac", "mov", "aiff", "wv", "mxf") or (kind == "mp3" and track.start_time):
        return float((track.duration or 0) * (track.time_base or 0))
    if kind == "matroska" and (
        tag := re.fullmatch(r"(\d+):(\d+):(\d+)\.\d+", track.metadata.get("DURATION", ""))
    ):
        return (
            3600 * int(tag[1]) + 60 * int(tag[2]) + int(tag[3]) - (container.start_time or 0) / 1e6
        )
    if kind == "asf" and len(container.streams) == 1:
        return (container.duration or 0) / 1e6
    return 0.0
