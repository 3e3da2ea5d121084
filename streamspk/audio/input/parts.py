"""Cuts a source into parts where its coding changes, so that FFmpeg can open each afresh.

FFmpeg fixes a source's tracks and their decoders when it opens it. A chained Ogg stream, an MPEG
transport stream and joined MP3 or AAC files can change them at any point.
"""

import os
import re
from typing import Protocol

import numpy as np

from streamspk.audio.input.tapes import Tape

HEAD_BYTES = 800  # enough for four packets of a transport stream
_TS_PACKET_BYTES = 188
_TS_PACKETS = re.compile(rb"G(.{187}G){3}|G(.{191}G){3}|G(.{203}G){3}", re.DOTALL)
_OGG_PAGE = re.compile(rb"OggS\0(?P<flags>[\0-\7]).{8}(?P<serial>.{4})(?P<number>.{4})", re.DOTALL)
_OGG_FIRST_PAGE = 2


class _Scanner(Protocol):
    """Looks through a part's bytes in order. Successive calls overlap."""

    has_losses: bool

    def cut(self, data: bytes, position: int) -> int | None:
        """Where the next part begins, if in these bytes, which are at `position`."""


class _OggScanner:
    """A link of a chain begins with a stream's first page, after pages that are not."""

    def __init__(self) -> None:
        self.has_losses = False
        self._scanned = -1
        self._has_body = False
        self._numbers: dict[bytes, int] = {}

    def cut(self, data: bytes, position: int) -> int | None:
        for page in _OGG_PAGE.finditer(data, max(self._scanned + 1 - position, 0)):
            self._scanned = position + page.start()
            is_first = bool(ord(page["flags"]) & _OGG_FIRST_PAGE)
            if is_first and self._has_body:
                return self._scanned
            self._has_body |= not is_first
            number = int.from_bytes(page["number"], "little")
            # Icecast sends the two pages of headers, and then joins the stream where it is.
            last = self._numbers.get(page["serial"], 0)
            self.has_losses |= last > 1 and number != last + 1
            self._numbers[page["serial"]] = number
        return None


class _TransportScanner:
    """A part ends where the list of programmes (PAT) or of a programme's streams (PMT) changes."""

    has_losses = True  # a transport stream never leaves out a pause

    def __init__(self) -> None:
        self._tables: dict[bytes, bytes] = {}

    def cut(self, data: bytes, position: int) -> int | None:
        array = np.frombuffer(data, np.uint8)
        starts = np.flatnonzero(array[: max(len(array) + 1 - _TS_PACKET_BYTES, 0)] == ord("G"))
        starts = starts[array[starts + 1] & 0xC0 == 0x40]  # a payload begins, and has no error
        padding = np.where(array[starts + 3] & 0x20, array[starts + 4] + np.intp(1), 0)
        tables = starts + 5 + np.minimum(padding, _TS_PACKET_BYTES - 20)
        is_table = (array[tables - 1] | array[tables] & 0xFD) == 0  # no pointer; table 0 or 2
        is_table &= array[tables + 1] & 0xFC == 0xB0
        for start, table in zip(starts[is_table].tolist(), tables[is_table].tolist(), strict=True):
            section = data[table : start + _TS_PACKET_BYTES]
            programme = section[3:5] if section[0] else b""
            key = data[start + 1 : start + 3] + programme + section[6:7]
            content = _entries(section)
            if self._tables.setdefault(key, content) != content:
                return position + int(start)
        return None


def _entries(section: bytes) -> bytes:
    """A table's programmes, or its streams' types and PIDs. Of a long one, also its version."""
    end = (int.from_bytes(section[1:3], "big") & 0x3FF) - 1  # before the checksum
    if not section[0] or end > len(section):
        return section[5 if end > len(section) else 8 : end]
    entries = b""
    at = 12 + (int.from_bytes(section[10:12], "big") & 0x3FF)
    while at < end:
        entries += section[at : at + 3]
        at += 5 + (int.from_bytes(section[at + 3 : at + 5], "big") & 0x3FF)
    return entries


class Part:
    """A tape from `start` on, as a file for FFmpeg. `end` is where the next part begins."""

    def __init__(self, tape: Tape, start: int, is_raw: bool = False) -> None:
        self.name = tape.name if not start else ""
        self.start = start
        self.end: int | None = None
        self.position = start
        self._tape = tape
        self._scanner: _Scanner | None = None
        head = b"" if is_raw else tape.peek(start, HEAD_BYTES)
        if head.startswith(b"OggS"):
            self._scanner = _OggScanner()
        elif _is_transport_stream(head):
            self._scanner = _TransportScanner()

    @property
    def is_scanned(self) -> bool:
        """Whether the part's end is looked for as it is read, so that it must be read in order."""
        return self._scanner is not None

    @property
    def has_losses(self) -> bool:
        """Whether a jump in the timestamps is known to be lost audio, and no pause."""
        return self._scanner is not None and self._scanner.has_losses

    def read(self, length: int) -> bytes:
        try:
            return self._read(length)
        except KeyboardInterrupt as interrupt:  # PyAV would swallow it
            self._tape.error = interrupt
            return b""

    def _read(self, length: int) -> bytes:
        data = self._tape.read(self.position, length) if self.end is None else b""
        if self._scanner and data:
            back = min(self.position - self.start, _TS_PACKET_BYTES - 1)
            since = self.position - back
            self.end = self._scanner.cut(self._tape.peek(since, back) + data, since)
        if self.end is not None:
            data = data[: max(self.end - self.position, 0)]
        self.position += len(data)
        return data

    def skip(self) -> None:
        """Reads on to the part's end."""
        while self._scanner and self._read(1 << 18):
            pass

    def seekable(self) -> bool:
        return self._tape.is_seekable and not self._scanner

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        bases = (self.start, self.position, self._tape.size or 0)
        self.position = max(bases[whence] + offset, self.start)
        return self.tell()

    def tell(self) -> int:
        return self.position - self.start


def _is_transport_stream(head: bytes) -> bool:
    """Whether sync bytes come a packet apart. Samples of one value could pass for them."""
    return bool(_TS_PACKETS.search(head)) and head.count(b"G") < 40 and head[:4] != b"RIFF"
