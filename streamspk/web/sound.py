"""Serves audio so that a browser's seek is exact: the file itself if it can, or else a WAV of it.

The WAV is the audio that the engine heard. It is decoded in order, as far as it is asked for, into
a temporary file that has no name.
"""

import io
import re
import struct
import tempfile
import threading
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path

import numpy as np
import soundfile
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, Response, StreamingResponse

from streamspk.archive.export.previews import media_type_as_it_is
from streamspk.archive.search.excerpts import source_of
from streamspk.arrays import Samples
from streamspk.audio.media import read_chunks
from streamspk.store.index.rows import Recording
from streamspk.units import RATE

_KEPT = 6  # decoded recordings
_KEPT_BYTES = 1 << 30  # about nine hours; the one in use may be longer
_PIECE_BYTES = 1 << 16
_MAX_STATED_BYTES = 2**32 - 1
_ENROLLED_SAMPLES = 15 * RATE
_RANGE = re.compile(r"bytes=(\d{1,18})?-(\d{1,18})?")


class Wave:
    """A WAV file of a known length, made from chunks as far as it is read."""

    def __init__(self, chunks: Iterable[Samples], samples: int) -> None:
        self._chunks = iter(chunks)
        self._lock = threading.Lock()
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it goes with its last reader)
        self.size = 44 + 2 * samples
        stated = min(self.size, _MAX_STATED_BYTES)
        fields = (b"RIFF", stated - 8, b"WAVEfmt ", 16, 1, 1, RATE, 2 * RATE, 2, 16, b"data")
        self.made = self._file.write(struct.pack("<4sI8sIHHIIHH4sI", *fields, stated - 44))
        self.has_failed = False

    def __del__(self) -> None:
        self._file.close()

    def pieces(self, start: int, end: int) -> Iterator[bytes]:
        """A range of bytes. While it decodes up to there, it yields empty pieces."""
        while start < end:
            with self._lock:
                if self.made <= start:
                    self._decode_more()
                self._file.seek(start)
                piece = self._file.read(min(end - start, _PIECE_BYTES))
            start += len(piece)
            yield piece

    def _decode_more(self) -> None:
        if self.has_failed:
            raise OSError("the recording could not be decoded")
        self.has_failed = True
        chunk = next(self._chunks, np.zeros(RATE, np.float32))
        self._file.seek(self.made)
        self.made += self._file.write((np.clip(chunk, -1, 1) * 32767).astype("<i2").tobytes())
        self.has_failed = False


def _ranged(request: Request, wave: Wave) -> Response:
    start, end = 0, wave.size
    headers = {"accept-ranges": "bytes"}
    asked = _RANGE.fullmatch(request.headers.get("range", ""))
    if asked and any(asked.groups()):
        first, last = asked.groups()
        start = int(first) if first else max(wave.size - int(last), 0)
        end = min(int(last) + 1, wave.size) if first and last else wave.size
        if start >= end:
            return Response(status_code=416, headers={"content-range": f"bytes */{wave.size}"})
        headers["content-range"] = f"bytes {start}-{end - 1}/{wave.size}"
    headers["content-length"] = str(end - start)
    pieces = wave.pieces(start, start if request.method == "HEAD" else end)
    status = 206 if "content-range" in headers else 200
    return StreamingResponse(pieces, status, headers, "audio/wav")


class Sounds:
    """The recordings' audio, of which the last few decoded are kept."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waves: OrderedDict[Recording, Wave] = OrderedDict()
        self._media_type = lru_cache(1000)(media_type_as_it_is)

    def recording(self, request: Request, recording: Recording) -> Response:
        source = source_of(recording)
        if source is None or not recording.samples:
            raise HTTPException(404, "The file has moved or changed, or was a live stream.")
        if media_type := self._media_type(recording, source):
            if "ahead" in request.query_params:  # it only wants the decoding done in good time
                return Response(status_code=204)
            return FileResponse(source, media_type=media_type)
        return _ranged(request, self._wave(recording, source))

    def _wave(self, recording: Recording, source: Path) -> Wave:
        with self._lock:
            waves = self._waves
            wave = waves.pop(recording, None)
            if wave is None or wave.has_failed:
                wave = Wave(read_chunks(source, recording.selection), recording.samples)
            while len(waves) >= _KEPT or sum(each.made for each in waves.values()) > _KEPT_BYTES:
                waves.popitem(last=False)
            waves[recording] = wave
            return wave


def enrolled_voice(request: Request, flacs: Iterable[bytes]) -> Response:
    """The beginning of a speaker's clips, one after another."""
    clips: list[Samples] = []
    left = _ENROLLED_SAMPLES
    for flac in flacs:
        # They are stored at full scale, which would be much louder than a recording beside them.
        clips.append(soundfile.read(io.BytesIO(flac), left, dtype="float32")[0] / 2)
        left -= len(clips[-1])
        if not left:
            break
    if not clips:
        raise HTTPException(404, "This person has no enrollment audio.")
    return _ranged(request, Wave(clips, _ENROLLED_SAMPLES - left))
