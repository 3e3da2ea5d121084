"""Prunes the journal by a clock that one wrong setting of the system's cannot move."""

import logging
import math
import sqlite3
import time

from streamspk.store import journal
from streamspk.store.database import transaction

log = logging.getLogger(__name__)

DAY_S = 86_400.0
_STEP_S = 60.0  # a change of the system's clock from which it must prove itself again
_LOG_S = 3_600.0


class SteadyClock:
    """Unix time that follows the system's clock back at once, but forward only once it has held.

    Until then it runs on from `known`, a time that has surely passed.
    """

    def __init__(self, known: float, wall: float, elapsed: float) -> None:
        self._trusted_offset = known - elapsed
        self._offset = wall - elapsed
        self._steady_since = elapsed

    def now(self, wall: float, elapsed: float, hold_s: float) -> float:
        """`wall` is the system's time, and `elapsed` a monotonic clock's."""
        offset = wall - elapsed
        if abs(offset - self._offset) > _STEP_S:
            self._steady_since = elapsed
        self._offset = offset
        if elapsed - self._steady_since >= hold_s:
            self._trusted_offset = offset
        return min(wall, elapsed + self._trusted_offset)


def clock_for(db: sqlite3.Connection) -> SteadyClock:
    """A clock that starts from the journal's times."""
    wall = time.time()
    # The clock may be wrong already, and so may the times of the last day's events.
    known = journal.last_stored_before(db, wall - DAY_S)
    return SteadyClock(wall if known is None else known, wall, time.monotonic())


class JournalPruner:
    """Deletes expired events, a batch at a time. After a start, it may be a day late."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._clock = clock_for(db)
        self._is_in_doubt = False
        self._rest_until = -math.inf
        self._logged_at = -math.inf
        self._unlogged = 0

    def prune(self, keep_days: float) -> None:
        began = time.monotonic()
        wall = time.time()
        keep_s = DAY_S * keep_days
        now = self._clock.now(wall, began, min(keep_s, DAY_S))
        self._note_doubt((wall - now) / DAY_S)
        if began < self._rest_until:
            return
        if not journal.has_expired(self._db, now - keep_s, wall):
            # The search passes over events from the future: all of them, if the clock is behind.
            self._rest_until = began + 100 * (time.monotonic() - began)
            return
        with transaction(self._db):
            self._unlogged += journal.prune(self._db, now - keep_s, wall)
        if began >= self._logged_at + _LOG_S:
            log.info("pruned %d events that were older than %g days", self._unlogged, keep_days)
            self._logged_at = began
            self._unlogged = 0

    def _note_doubt(self, ahead_days: float) -> None:
        is_in_doubt = ahead_days > 2
        if is_in_doubt and not self._is_in_doubt:
            log.warning(
                "the clock is %.0f days ahead of the journal: pruning follows it after a day",
                ahead_days,
            )
        self._is_in_doubt = is_in_doubt
