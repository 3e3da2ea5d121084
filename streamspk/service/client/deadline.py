"""Reads a source in a thread of its own, so that one which gives nothing can be given up."""

import queue
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from typing import TypeVar

from streamspk.errors import StreamspkError

Item = TypeVar("Item")

DEADLINE_S = 20.0  # longer than any HLS segment takes to come
_MAX_WAITING = 400  # a minute of live audio
_POLL_S = 0.2


def with_deadline(
    read: Callable[[], Generator[Item, None, None]], stop: threading.Event
) -> Iterator[Item]:
    """Yields what `read` yields, until `stop` is set. Raises if nothing comes for `DEADLINE_S`.

    A thread that is given up closes its generator as soon as that yields again.
    """
    waiting = queue.Queue[tuple[Item] | Exception | None](_MAX_WAITING)
    is_given_up = threading.Event()

    def put(message: tuple[Item] | Exception | None) -> bool:
        while not is_given_up.is_set():
            with suppress(queue.Full):
                waiting.put(message, timeout=_POLL_S)
                return True
        return False

    def run() -> None:
        try:
            with closing(read()) as items:
                all(put((item,)) for item in items)
            put(None)
        except Exception as error:
            put(error)

    threading.Thread(target=run, name="source", daemon=True).start()
    silent_s = 0.0
    try:
        while not stop.is_set():
            try:
                message = waiting.get(timeout=_POLL_S)
            except queue.Empty:
                silent_s += _POLL_S
                if silent_s > DEADLINE_S:
                    raise StreamspkError(f"no audio for {DEADLINE_S:.0f} s") from None
                continue
            if message is None:
                return
            if isinstance(message, Exception):
                raise message
            silent_s = 0.0
            yield message[0]
    finally:
        is_given_up.set()
