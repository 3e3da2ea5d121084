"""Reads the bytes of a file, a pipe or a connection by position, so that a reader can go back."""

import os
from collections.abc import Callable
from pathlib import Path

KEPT_BYTES = 2 << 20  # more than FFmpeg reads ahead of its packets
_PIECE_BYTES = 1 << 16


class Tape:
    """A source's bytes. A fault reads as their end, and is kept in `error`.

    FFmpeg calls `read`, and an exception cannot pass through it in good order.
    """

    def __init__(self, name: str, size: int | None, is_seekable: bool) -> None:
        self.name = name  # FFmpeg takes its suffix as a hint
        self.size = size
        self.is_seekable = is_seekable
        self.error: BaseException | None = None

    def read(self, position: int, length: int) -> bytes:
        """Up to `length` bytes, as soon as there are any."""
        try:
            return self._read(position, length)
        except BaseException as error:
            self.error = self.error or error
            return b""

    def peek(self, position: int, length: int) -> bytes:
        """`length` bytes, or all that are left."""
        found = b""
        while len(found) < length:
            piece = self.read(position + len(found), length - len(found))
            if not piece:
                break
            found += piece
        return found

    def _read(self, position: int, length: int) -> bytes:
        raise NotImplementedError

    def close(self) -> None:
        """Lets go of the source."""


class FileTape(Tape):
    """A regular file."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("rb", buffering=0)
        super().__init__(str(path), os.fstat(self._file.fileno()).st_size, is_seekable=True)

    def _read(self, position: int, length: int) -> bytes:
        return os.pread(self._file.fileno(), length, position)

    def close(self) -> None:
        self._file.close()


class StreamTape(Tape):
    """A source that gives its bytes in order. The latest are kept."""

    def __init__(
        self, name: str, receive: Callable[[int], bytes], close: Callable[[], None]
    ) -> None:
        super().__init__(name, size=None, is_seekable=False)
        self._receive = receive
        self._close = close
        self._kept = bytearray()
        self._kept_from = 0

    def _read(self, position: int, length: int) -> bytes:
        while position >= self._kept_from + len(self._kept):
            piece = b"" if self.error else self._receive(_PIECE_BYTES)
            if not piece:
                return b""
            surplus = max(len(self._kept) - KEPT_BYTES, 0)
            del self._kept[:surplus]
            self._kept_from += surplus
            self._kept += piece
        offset = position - self._kept_from
        return bytes(self._kept[offset : offset + length]) if offset >= 0 else b""

    def close(self) -> None:
        self._close()


def pipe_tape(source: str | Path) -> StreamTape:
    """Standard input ("-"), a named pipe or a device."""
    pipe = open(0 if source == "-" else source, "rb", buffering=0, closefd=source != "-")  # noqa: SIM115
    return StreamTape(str(source), lambda length: os.read(pipe.fileno(), length), pipe.close)
