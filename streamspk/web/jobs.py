"""Work that needs the engine. It runs in a process of its own, so that no page waits for it."""

import logging
import math
import multiprocessing
import os
import re
import secrets
import signal
import sqlite3
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from streamspk.archive.correct import select
from streamspk.archive.places import Place
from streamspk.errors import StreamspkError
from streamspk.state.directory import State
from streamspk.store.index import corrections
from streamspk.store.index.rows import Recording
from streamspk.web.overview import Overview

if TYPE_CHECKING:
    from streamspk.archive.learn import Learned

_KEPT = 200  # results that pages can still ask for
_MIN_REST_S = 2.0
_REST_FACTOR = 5  # times as long as the last grouping took, before the next
_RETRY_S = 60.0
_ABOUT_FORCE = re.compile(r"[^.]*--force.*")

log = logging.getLogger(__name__)


class Outcome(msgspec.Struct, frozen=True):
    """What a job has to tell. With `can_force`, it would do what it refused if told again."""

    message: str = ""
    is_refused: bool = False
    can_force: bool = False
    name: str | None = None  # of whoever has been enrolled
    cpu_s: float = 0  # of a grouping


def _refusal(cause: str) -> Outcome:
    return Outcome(_ABOUT_FORCE.sub("", cause), True, "--force" in cause)


def _told(learned: "Learned") -> Outcome:
    if learned.refused:
        return _refusal(f"Nothing was learned. {learned.refused[0]}")
    if not learned.reports:
        return Outcome(f"{learned.awaited} will be enrolled after some more speech.")
    report = learned.reports[0]
    message = f"{report.name}'s enrollment has gained {report.kept_s:.0f} s."
    if report.is_new:
        message = f"{report.name} is now enrolled, from {report.kept_s:.0f} s of speech."
    elif not report.kept_s:
        message = f"{report.name}'s enrollment has this speech already."
    if report.sounds_like:
        message += f" The voice sounds like {report.sounds_like}'s."
    return Outcome(message, name=report.name)


def teach(state: State, recording: Recording, place: Place, name: str, force: bool) -> Outcome:
    """Learns what was corrected at a place, unless another correction has come there since."""
    from streamspk.archive.learn import learn

    ids = {turn.correction_id for turn in select(state, recording, place, False)[0]}
    made = corrections.of_content(state.db, recording.content_id)
    if next((each.name for each in reversed(made) if each.id in ids), name) != name:
        return _refusal(f"Nothing was learned for {name}: that speech was corrected again first.")
    return _told(learn(state, recording, place, force=force))


def name_group(state: State, group_id: int, name: str, force: bool) -> Outcome:
    from streamspk.archive.name_voice import name_recurring

    return _told(name_recurring(state, group_id, name, force))


def _match(state: State) -> Outcome:
    state.update_index()
    return Outcome()


def _regroup(state: State, least_confidence: float) -> Outcome:
    from streamspk.archive.search.recurring import find_recurring

    began = time.process_time()
    find_recurring(state, least_confidence)
    return Outcome(cpu_s=time.process_time() - began)


_state = cache(State)  # the worker's, which keeps the model loaded


def _work(path: Path, function: Callable[..., Outcome], *arguments: Any) -> Outcome:
    try:
        return function(_state(path), *arguments)
    except (StreamspkError, OSError, sqlite3.OperationalError) as error:
        return _refusal(str(error))


def _begin_worker() -> None:
    """The worker ends with the server, however that ends."""

    def follow_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=follow_parent, daemon=True).start()


class Jobs:
    """Runs jobs one at a time, and remembers how they ended."""

    def __init__(self, path: Path, overview: Overview, least_confidence: float) -> None:
        self._path = path
        self._overview = overview
        self._least_confidence = least_confidence
        self._lock = threading.RLock()
        self._pool = self._new_pool()
        self._futures: dict[str, Future[Outcome]] = {}
        self._upkeep_due = 0.0
        self._grouped_version = -1
        self.is_grouping = False
        self.has_grouped = False
        self._is_closed = False

    def _new_pool(self) -> ProcessPoolExecutor:
        return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _begin_worker)

    def close(self) -> None:
        """A job that is cut short leaves its transaction undone."""
        self._is_closed = True
        for worker in multiprocessing.active_children():
            worker.kill()
        self._pool.shutdown(cancel_futures=True)

    def _submit(self, function: Callable[..., Outcome], *arguments: Any) -> Future[Outcome]:
        with self._lock:
            try:
                future = self._pool.submit(_work, self._path, function, *arguments)
            except BrokenProcessPool:
                self._pool = self._new_pool()
                future = self._pool.submit(_work, self._path, function, *arguments)
        future.add_done_callback(self._log_fault)
        return future

    def _log_fault(self, future: Future[Outcome]) -> None:
        if not self._is_closed and (fault := future.exception()):
            log.error("a job has failed", exc_info=fault)

    def start(self, function: Callable[..., Outcome], *arguments: Any) -> str:
        """Queues a job, and gives its id."""
        job = secrets.token_hex(6)
        with self._lock:
            self._futures[job] = self._submit(function, *arguments)
            for old in [each for each, future in self._futures.items() if future.done()][:-_KEPT]:
                del self._futures[old]
        return job

    def outcome(self, job: str) -> Outcome | None:
        """None while it is at work."""
        future = self._futures.get(job)
        if future is None:
            return Outcome("The server was restarted before it could report. Look again.", True)
        return _outcome(future) if future.done() else None

    def keep_up(self, shows_groups: bool) -> None:
        """Has stale names matched, or the unnamed voices grouped anew. Open pages call it.

        Storing the groups holds up corrections, so it is repeated only for a page that shows them.
        """
        overview = self._overview
        is_wanted = shows_groups or not self.has_grouped
        with self._lock:
            if time.monotonic() < self._upkeep_due or overview.share_counted < 1:
                return
            if overview.has_stale_names:
                future = self._submit(_match)
            elif is_wanted and self._grouped_version != overview.index_version:
                self._grouped_version = overview.index_version
                self.is_grouping = True
                future = self._submit(_regroup, self._least_confidence)
            else:
                return
            self._upkeep_due = math.inf

        future.add_done_callback(self._conclude_upkeep)

    def _conclude_upkeep(self, future: Future[Outcome]) -> None:
        outcome = _outcome(future)
        if outcome.is_refused and not self._is_closed:
            log.warning("cannot bring the index up to date: %s", outcome.message)
        # The first grouping also loads the model.
        rest_s = _REST_FACTOR * outcome.cpu_s if self.has_grouped else 0
        rest_s = _RETRY_S if outcome.is_refused else max(rest_s, _MIN_REST_S)
        self.has_grouped |= self.is_grouping
        self.is_grouping = False
        self._upkeep_due = time.monotonic() + rest_s
        self._overview.note_regrouping()


def _outcome(future: Future[Outcome]) -> Outcome:
    if future.cancelled() or future.exception():
        return Outcome("The work failed: see the server's log.", True)
    return future.result()
