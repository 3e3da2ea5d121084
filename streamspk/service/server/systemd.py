"""What systemd expects of a service: notifications, and log lines with a priority."""

import logging
import math
import os
import socket
import time
from contextlib import suppress

_PRIORITIES = {"DEBUG": 7, "INFO": 6, "WARNING": 4, "ERROR": 3, "CRITICAL": 2}
_START_S = 300  # as TimeoutStartSec in the unit


def notify(message: str) -> None:
    """One datagram to the service manager, if there is one. It never blocks or fails."""
    if target := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.setblocking(False)
            if target.startswith("@"):  # Linux's abstract namespace
                target = "\0" + target[1:]
            channel.sendto(message.encode(), target)


class StartExtender:
    """Each call has systemd count the start's timeout afresh. It sends once a second at most."""

    def __init__(self) -> None:
        self._sent_at = -math.inf

    def __call__(self) -> None:
        if time.monotonic() >= self._sent_at + 1:
            self._sent_at = time.monotonic()
            notify(f"EXTEND_TIMEOUT_USEC={_START_S * 1_000_000}\nSTATUS=fetching CAM++")


class _JournalFormatter(logging.Formatter):
    """Begins each line with the priority that the journal reads."""

    def format(self, record: logging.LogRecord) -> str:
        lines = super().format(record).splitlines()
        return "\n".join(f"<{_PRIORITIES.get(record.levelname, 6)}>{line}" for line in lines)


def _stderr_is_the_journal() -> bool:
    stderr = os.fstat(2)
    return os.environ.get("JOURNAL_STREAM") == f"{stderr.st_dev}:{stderr.st_ino}"


def log_to_stderr(level: str) -> None:
    """Sets logging up. A line carries the time, except in the journal, which adds its own."""
    handler = logging.StreamHandler()
    plain = logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S")
    handler.setFormatter(_JournalFormatter() if _stderr_is_the_journal() else plain)
    logging.basicConfig(handlers=[handler], force=True)
    logging.getLogger("streamspk").setLevel(level.upper())
