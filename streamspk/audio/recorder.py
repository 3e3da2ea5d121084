"""Records from a sound card in a process of its own, which is killed if it gives no audio.

When a card is unplugged, PortAudio can block or spin in a read for ever, where no thread can
reach it. It also lists the hardware only once in each process.
"""

import os
import queue
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import Self

from streamspk.audio.devices import Device, Piece, find_device_again, record
from streamspk.errors import StreamspkError

DEADLINE_S = 5.0
_START_DEADLINE_S = 30.0
_MAX_WAITING_S = 60.0  # of audio, while the reader is busy


class Recorder:
    """An open device, which has given its first audio. `channel` is one that must be recorded."""

    def __init__(self, device: Device, channel: int | None, piece_s: float) -> None:
        self._pipe, theirs = Pipe()
        with theirs:
            command = [sys.executable, "-P", "-m", __name__, str(theirs.fileno())]
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # out of Ctrl-C's reach
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            )
        try:
            self._pipe.send((device, channel, piece_s))
            self._first: Piece | None = self._receive(_START_DEADLINE_S)
        except BaseException:
            self.__exit__()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._pipe, self._process:
            self._process.kill()

    def read(self) -> Piece:
        """Waits for the next piece of audio, and returns it."""
        piece = self._first or self._receive(DEADLINE_S)
        self._first = None
        return piece

    def _receive(self, deadline_s: float) -> Piece:
        if not self._pipe.poll(deadline_s):
            raise StreamspkError(f"the device has given no audio for {deadline_s:.0f} s")
        try:
            message: Piece | StreamspkError = self._pipe.recv()
        except (EOFError, OSError):
            raise StreamspkError("the recording process has died") from None
        if isinstance(message, StreamspkError):
            raise message
        return message


def _serve(pipe: Connection) -> None:
    """The process's work. It ends with its standard input, and so with its parent."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # systemd sends it to the parent too
    device, channel, piece_s = pipe.recv()
    waiting = queue.Queue[Piece | StreamspkError](round(_MAX_WAITING_S / piece_s))

    def read() -> None:
        try:
            for piece in record(find_device_again(device), channel, piece_s):
                waiting.put(piece)
        except StreamspkError as error:
            waiting.put(error)

    def send() -> None:
        with suppress(OSError):
            while True:
                pipe.send(waiting.get())

    for work in (read, send):
        threading.Thread(target=work, daemon=True).start()
    os.read(0, 1)
    os._exit(0)


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
