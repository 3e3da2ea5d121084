"""The archive's totals, kept in memory: adding up 10,000 hours takes seconds, too long for a page.

One thread counts every recording, and after that those which change.
"""

import logging
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from streamspk.archive.copies import counted_once
from streamspk.archive.export.doubts import Doubted, count_doubts
from streamspk.archive.export.people import (
    Airtimes,
    SpeakerTotals,
    VoiceGroup,
    speaker_totals,
    voice_groups,
)
from streamspk.archive.export.views import searchable, title_of
from streamspk.state.directory import State
from streamspk.state.index import Index
from streamspk.store import setup
from streamspk.store.database import snapshot
from streamspk.store.index import changes, recordings, voices
from streamspk.store.index.rows import Recording
from streamspk.store.speakers import names_by_id

_POLL_S = 0.2
_PATIENCE_S = 0.15  # of a page, for the totals to catch up
_START_S = 5.0
_SLICE_S = 0.02  # of counting, before the next look for changes
_WORTH_WAITING = 300  # recordings still to count
_QUICK_S = 0.02
_REST_FACTOR = 10  # a live run that takes longer to count then rests this many times as long

log = logging.getLogger(__name__)


class _Count(NamedTuple):
    airtimes: Airtimes
    doubts: Doubted
    words: str  # to search by


class Totals:
    """The totals at one time. They never change, so any thread may read them."""

    def __init__(
        self,
        rows: dict[int, Recording],
        counts: dict[int, _Count],
        counted: set[int],
        enrolled: list[str] | None,
    ) -> None:
        self.rows = rows
        self._counts = counts
        self._counted = counted
        self._enrolled = enrolled or []
        self.is_partial = enrolled is None or len(counts) < len(rows)  # not all is counted yet

    @cached_property
    def airtimes(self) -> dict[int, Airtimes]:
        return {number: count.airtimes for number, count in self._counts.items()}

    @cached_property
    def doubts(self) -> dict[int, Doubted]:
        """Of the recordings that have any, without copies."""
        counts = self._counts.items()
        return {n: count.doubts for n, count in counts if count.doubts and n in self._counted}

    def doubts_of(self, recording_id: int) -> Doubted:
        """One recording's, even if it is a copy."""
        count = self._counts.get(recording_id)
        return count.doubts if count else {}

    @cached_property
    def doubt_count(self) -> int:
        return sum(each.doubts for doubted in self.doubts.values() for each in doubted.values())

    @cached_property
    def speakers(self) -> dict[str, SpeakerTotals]:
        airtimes = (item for item in self.airtimes.items() if item[0] in self._counted)
        return speaker_totals(airtimes, self.doubts.values(), self._enrolled)

    def words(self, recording: Recording) -> str:
        """A recording's path and people, as `searchable` text."""
        count = self._counts.get(recording.id)
        return count.words if count else searchable(title_of(recording))


class Overview:
    """Follows a state. `version` rises whenever a page may have changed."""

    def __init__(self, path: Path, least_confidence: float) -> None:
        self._path = path
        self._least_confidence = least_confidence
        self.version = 0
        self.index_version = 0  # the same, apart from the recurring voices
        self.has_stale_names = False
        self.groups: list[VoiceGroup] = []

        self._rows: dict[int, Recording] = {}
        self._counts: dict[int, _Count] = {}
        self._counted: set[int] = set()
        self._enrolled: list[str] | None = None  # until the first look
        self._totals: Totals | None = None
        self._seen: tuple[int, bool] | None = None  # the revision, and whether names were stale
        self._tick = 0
        self._changed: set[int] = set()  # these are counted first
        self._waiting: list[int] = []
        self._rest_until: dict[int, float] = {}  # of long live runs
        self._has_old_groups = True

        self._progress = threading.Condition()
        self._wake = threading.Event()
        self._has_begun = threading.Event()  # the recordings and the recurring voices are known
        self._asked = 0
        self._answered = 0
        self._pages = 0  # that are being made
        self._is_stopped = False
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()
        self._has_begun.wait(_START_S)

    def close(self) -> None:
        self._is_stopped = True
        self._wake.set()
        self._thread.join()

    @property
    def share_counted(self) -> float:
        if not self.index_version:
            return 0
        return 1 - len(self._waiting) / max(len(self._rows), len(self._waiting), 1)

    def note_regrouping(self) -> None:
        self._has_old_groups = True
        self._wake.set()

    @contextmanager
    def giving_way(self) -> Iterator[None]:
        """A long count pauses for the block, which would have to share the interpreter."""
        with self._progress:
            self._pages += 1
        try:
            yield
        finally:
            with self._progress:
                self._pages -= 1
                self._progress.notify_all()

    def totals(self) -> Totals:
        """With all that has been stored so far, unless counting that takes too long."""
        with self._progress:
            self._asked += 1
            asked = self._asked
            self._wake.set()
            self._progress.wait_for(lambda: self._answered >= asked, _PATIENCE_S)
            if self._totals is None:
                copies = (self._rows.copy(), self._counts.copy(), self._counted.copy())
                self._totals = Totals(*copies, self._enrolled)
            return self._totals

    def _run(self) -> None:
        with State(self._path) as state:
            while not self._is_stopped:
                self._wake.clear()
                try:
                    is_busy = self._step(state.db)
                except sqlite3.Error as error:
                    log.warning("cannot read the index: %s", error)
                    self._seen = None
                    is_busy = False
                if not is_busy:
                    self._wake.wait(_POLL_S)
                elif len(self._waiting) > _WORTH_WAITING:
                    with self._progress:
                        self._progress.wait_for(lambda: not self._pages, _POLL_S)

    def _step(self, db: sqlite3.Connection) -> bool:
        """Does a little of the work. Says whether there is more."""
        asked = self._asked
        with snapshot(db):
            self._look_for_changes(db)
            now = time.monotonic()
            due = [n for n in self._changed if self._rest_until.get(n, 0) <= now]
            while (due or self._waiting) and time.monotonic() < now + _SLICE_S:
                self._count(db, (due or self._waiting).pop())
        if not due and not 0 < len(self._waiting) <= _WORTH_WAITING:
            if len(self._rows) > _WORTH_WAITING:  # then the recurring voices are slow to read too
                self._answer(asked)
            self._read_groups(db)
            self._has_begun.set()
            self._answer(asked)
        return bool(due or self._waiting)

    def _answer(self, asked: int) -> None:
        with self._progress:
            self._answered = asked
            self._progress.notify_all()

    def _note_change(self) -> None:
        self._totals = None
        self.version += 1
        self.index_version += 1

    def _look_for_changes(self, db: sqlite3.Connection) -> None:
        revision = setup.revision(db)
        self.has_stale_names = voices.has_stale(db, revision)
        tick = changes.latest_tick(db)
        if (revision, self.has_stale_names) != self._seen or tick < self._tick:
            rows = {row.id: row for row in recordings.listed(db)}
            counted = counted_once(rows.values())
            with self._progress:
                self._counts = {n: count for n, count in self._counts.items() if n in rows}
                self._rows = rows
                self._counted = counted
                self._enrolled = list(names_by_id(db).values())
                self._waiting = list(reversed(rows))
                self._note_change()
            self._seen = revision, self.has_stale_names
            self._has_old_groups = True
            self._changed |= set(changes.since(db, self._tick) if self._tick else ())
        elif tick > self._tick:
            self._take_changes(db, changes.since(db, self._tick))
        self._tick = tick

    def _take_changes(self, db: sqlite3.Connection, ids: list[int]) -> None:
        rows = [row for row in recordings.by_ids(db, ids) if row.status != "passed over"]
        before = [self._rows[number] for number in ids if number in self._rows]
        copies = recordings.holding(db, {row.content_id for row in (*before, *rows)})
        counted = counted_once(copies)
        with self._progress:
            for number in set(ids).difference(row.id for row in rows):
                self._rows.pop(number, None)
                self._counts.pop(number, None)
                self._has_old_groups = True
            self._rows |= {row.id: row for row in rows}
            self._counted.difference_update(ids, (row.id for row in copies))
            self._counted |= counted
            self._note_change()
        self._changed.update(ids)

    def _count(self, db: sqlite3.Connection, recording_id: int) -> None:
        self._changed.discard(recording_id)
        self._rest_until.pop(recording_id, None)
        if (row := self._rows.get(recording_id)) is None:
            return
        began = time.thread_time()
        airtimes = dict(Index(db).airtimes(row, self._least_confidence))
        # A live run's audio is not kept, so nobody can check its names.
        doubts = count_doubts(db, row.id, self._least_confidence) if row.path else {}
        words = searchable(" ".join((title_of(row), row.name, *filter(None, airtimes))))
        if row.path is None and (spent_s := time.thread_time() - began) > _QUICK_S:
            self._rest_until[row.id] = time.monotonic() + _REST_FACTOR * spent_s
        with self._progress:
            self._counts[row.id] = _Count(airtimes, doubts, words)
            self._note_change()

    def _read_groups(self, db: sqlite3.Connection) -> None:
        if self._has_old_groups:
            self._has_old_groups = False
            groups = voice_groups(db, self._least_confidence)
            if groups != self.groups:
                self.groups = groups
                self.version += 1
