"""Follows the journal and the daemon's health, to say who is speaking on each stream.

Events come from the state's journal and not from the daemon, so a restart of that loses none.
"""

import asyncio
import logging
import sqlite3
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import msgspec

from streamspk import events
from streamspk.config import Config
from streamspk.errors import StreamspkError
from streamspk.service.client.link import Link
from streamspk.service.protocol import wire
from streamspk.service.protocol.addresses import find_daemon
from streamspk.store import journal, setup

_POLL_S = 0.05
_HEALTH_EVERY_S = 1.0
_ANSWER_WAIT_S = 5.0
_LOOK_BACK = 20_000  # events, for the turns that are open when the server starts
_STALLED_S = 15.0  # without audio; an HLS feed comes some ten seconds at a time
_BATCH = 256
_ENDED_KEPT = 20

log = logging.getLogger(__name__)


class StreamNow(msgspec.Struct, kw_only=True):
    """One stream in `/api/now`. Times are seconds from the run's start."""

    stream: str
    run: str | None = None
    state: Literal["live", "file", "absent", "ended"] = "absent"
    speaking: bool = False
    speaker: str | None = None
    label: str | None = None
    confidence: float | None = None
    turn: int | None = None
    start: float | None = None
    audio_s: float | None = None
    silent_s: float | None = None
    dead_air_s: float | None = None
    lag_s: float | None = None
    lost_s: float = 0


class Now(msgspec.Struct):
    """The answer of `/api/now`. `seq` is the last event that it takes into account."""

    seq: int
    daemon: Literal["running", "absent"]
    problem: str | None
    streams: list[StreamNow]


@dataclass
class _Run:
    """A stream's latest run, as its events tell it."""

    id: str
    open_turns: dict[int, events.SpeakerChange | events.Identity] = field(default_factory=dict)
    lost_s: float = 0
    ended_seq: int = 0

    def follow(self, event: events.Event) -> None:
        match event:
            case events.SpeakerChange() | events.Identity():
                self.open_turns[event.turn] = event
            case events.Turn():
                self.open_turns.pop(event.turn, None)
            case events.Gap():
                self.lost_s += event.end - event.start
            case events.StreamEnded():
                self.open_turns.clear()
                self.ended_seq = event.seq


class OnAir:
    """It belongs to the event loop, apart from the thread that asks the daemon."""

    def __init__(self, path: Path, db: sqlite3.Connection) -> None:
        self._db = db
        self._address = replace(find_daemon(path, Config()), wait_s=_ANSWER_WAIT_S)
        self._runs: dict[str, _Run] = {}
        self._revision = -1
        self._news = asyncio.Event()
        self._report: wire.StatusReport | None = None
        self._stop = threading.Event()
        self._has_asked = threading.Event()
        self.seq = 0
        self.subscribers = 0
        self._health = threading.Thread(target=self._watch_daemon, daemon=True)
        self._health.start()
        self.catch_up()
        self._has_asked.wait(0.5)

    def close(self) -> None:
        self._stop.set()

    async def follow(self) -> None:
        """Runs until it is cancelled."""
        while True:
            try:
                self.catch_up()
            except sqlite3.Error as error:
                log.warning("cannot read the journal: %s", error)
                await asyncio.sleep(1)
            await asyncio.sleep(_POLL_S)

    def catch_up(self) -> None:
        latest = journal.latest_seq(self._db)
        revision = setup.revision(self._db)
        # Removing a speaker rewrites events that we have read.
        if revision != self._revision or not 0 <= latest - self.seq <= _LOOK_BACK:
            self._revision = revision
            self._runs = {}
            self.seq = max(latest - _LOOK_BACK, 0)
        elif latest == self.seq:
            return
        for seq, body in journal.read(self._db, self.seq + 1, _LOOK_BACK):
            event = events.decode(body)
            run = self._runs.get(event.stream)
            if run is None or run.id != event.run:
                run = self._runs[event.stream] = _Run(event.run)
            run.follow(event)
            latest = max(latest, seq)
        self.seq = latest
        ended = sorted((run.ended_seq, name) for name, run in self._runs.items() if run.ended_seq)
        for _, name in ended[:-_ENDED_KEPT]:
            del self._runs[name]
        self._news.set()
        self._news = asyncio.Event()

    def read(self, from_seq: int) -> Sequence[tuple[int, bytes]]:
        """The `seq` and JSON of some events, from this one or the oldest that is left."""
        return journal.read(self._db, from_seq, _BATCH)

    async def wait_for(self, seq: int, timeout_s: float) -> bool:
        """Waits until that event has been stored. False if the time has run out."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                while self.seq < seq:
                    await self._news.wait()
        return self.seq >= seq

    def _watch_daemon(self) -> None:
        while not self._stop.is_set():
            with suppress(StreamspkError), Link(self._address, 0.4, self._stop) as link:
                while not self._stop.is_set():
                    report, _ = link.ask(wire.Status())
                    assert isinstance(report, wire.StatusReport)
                    self._report = report
                    self._has_asked.set()
                    link.receive(_HEALTH_EVERY_S)  # raises at once if the daemon goes
            self._report = None
            self._has_asked.set()
            self._stop.wait(0.3)

    def now(self) -> Now:
        """Without a daemon or a stream's audio, nobody counts as speaking."""
        self.catch_up()
        report = self._report
        health = {each.stream: each for each in report.streams} if report else {}
        streams = [
            _stream_now(name, self._runs.get(name), health.get(name), report is not None)
            for name in sorted(self._runs.keys() | health.keys())
        ]
        if report is None:
            return Now(self.seq, "absent", None, streams)
        return Now(self.seq, "running", report.problem, streams)


def _stream_now(
    name: str, run: _Run | None, health: wire.StreamReport | None, has_daemon: bool
) -> StreamNow:
    now = StreamNow(stream=name)
    if health:
        now.state = health.state
        now.audio_s = health.audio_s
        now.silent_s = round(health.silent_s, 1)
        now.dead_air_s = health.dead_air_s
        now.lag_s = round(health.lag_s, 2)
    if run is None:
        return now
    now.run = run.id
    now.lost_s = round(run.lost_s, 3)
    if run.ended_seq:
        # A feed that the daemon misses stays "absent".
        now.state = "absent" if health and health.state == "absent" else "ended"
    elif has_daemon and not health:
        now.state = "live"  # it has opened since the last report
    is_heard = now.state == "file" or (now.state == "live" and (now.silent_s or 0) < _STALLED_S)
    if run.open_turns and is_heard:
        latest = run.open_turns[max(run.open_turns)]
        now.speaking = True
        now.turn = latest.turn
        now.start = latest.start
        if isinstance(latest, events.Identity):
            now.speaker = latest.speaker
            now.label = latest.label
            now.confidence = latest.confidence
    return now
