"""When the daemon's loop commits, and how long it lets messages gather."""

import math

LOCK_PATIENCE_S = 10.0  # how long another process may hold the write lock

_MIN_INTERVAL_S = 0.05
_MAX_INTERVAL_S = 0.2
_INTERVAL_PER_COMMIT_TIME = 5  # a slow disk is flushed less often
_RETRY_S = 0.5
_GATHER_S_PER_STREAM = 1e-4


class CommitScheduler:
    """Decides when to commit. Each commit flushes the disk, so events are stored in batches.

    Times are monotonic seconds, which the caller supplies.
    """

    def __init__(self) -> None:
        self._is_requested = False
        self._is_awaited = False
        self._has_bulk_audio = False
        self._next_commit = 0.0
        self._blocked_since: float | None = None

    def request(self) -> None:
        """There is something to store with the next batch."""
        self._is_requested = True

    def request_now(self) -> None:
        """A producer can do nothing until the next commit."""
        self._is_requested = True
        self._is_awaited = True

    def note_round(self, had_bulk_audio: bool) -> None:
        """Records whether any audio of this round came faster than real time."""
        self._has_bulk_audio = had_bulk_audio

    @property
    def is_blocked(self) -> bool:
        """The last commit failed. No audio goes to the engines until one succeeds."""
        return self._blocked_since is not None

    @property
    def due_at(self) -> float:
        """When the next batch is to be stored. Infinite while there is none."""
        return self._next_commit if self._is_requested else math.inf

    def is_due(self, now: float) -> bool:
        return (self._is_awaited and not self.is_blocked) or now >= self.due_at

    def gather_s(self, streams: int) -> float:
        """How long to sleep before reading messages.

        Waking for every message of hundreds of live streams would cost more than the messages do.
        """
        if self._has_bulk_audio:
            return 0.0
        return min(_GATHER_S_PER_STREAM * streams, _MIN_INTERVAL_S / 2)

    def succeeded(self, began: float, now: float) -> None:
        """Everything is stored, by a commit that ran from `began` until `now`."""
        interval_s = _INTERVAL_PER_COMMIT_TIME * (now - began)
        self._next_commit = now + min(max(interval_s, _MIN_INTERVAL_S), _MAX_INTERVAL_S)
        self._is_requested = False
        self._is_awaited = False
        self._blocked_since = None

    def failed(self, now: float, is_locked: bool) -> bool:
        """Plans another try. True if this is a fault, and not just another writer's brief lock."""
        if self._blocked_since is None:
            self._blocked_since = now
        self._is_requested = True
        self._next_commit = now if is_locked else now + _RETRY_S
        return not is_locked or now >= self._blocked_since + LOCK_PATIENCE_S
