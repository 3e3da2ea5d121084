"""Airtime by day, stream or recording, and who speaks how much in one recording."""

import math
from collections import defaultdict
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from enum import StrEnum
from typing import TypeAlias

import msgspec

from streamspk.archive.hits import Hit, hit
from streamspk.archive.search.queries import Filter, Tally, searched
from streamspk.spans import without_self_overlap
from streamspk.state.directory import State
from streamspk.state.index import Index, TurnTotals
from streamspk.store.index.rows import Recording
from streamspk.units import RATE, to_samples, to_seconds

Speech: TypeAlias = dict[str | None, TurnTotals]


class By(StrEnum):
    DAY = "day"
    STREAM = "stream"
    RECORDING = "recording"


class DayAirtime(msgspec.Struct, frozen=True):
    """`day` is the local date on air, or None for what has no air time."""

    day: str | None
    speaker: str | None
    seconds: float
    turns: int
    recordings: int


class StreamAirtime(msgspec.Struct, frozen=True):
    """`stream` is None for files."""

    stream: str | None
    speaker: str | None
    seconds: float
    turns: int
    recordings: int


class RecordingAirtime(msgspec.Struct, frozen=True):
    recording: str
    channel: int | None
    speaker: str | None
    seconds: float
    turns: int


class TalkTime(msgspec.Struct, frozen=True):
    """How much a speaker or an unknown voice speaks in one recording, and from when."""

    label: str
    speaker: str | None
    seconds: float
    turns: int
    first: float


Row: TypeAlias = DayAirtime | StreamAirtime | RecordingAirtime
ROWS: dict[By, type[Row]] = {
    By.DAY: DayAirtime,
    By.STREAM: StreamAirtime,
    By.RECORDING: RecordingAirtime,
}


def totals_by(state: State, wanted: Filter, by: By, name: str | None = None) -> list[Row]:
    """`queries.totals` for each day, stream or recording, in their order."""
    index = state.index()
    name, places = searched(state, wanted, name)
    rows: list[Row] = []
    tallies: dict[str | None, Tally] = defaultdict(lambda: Tally(name))
    for recording, among in places:
        if by == By.DAY:
            for day, speech in _days(index, recording, among, wanted):
                tallies[day].add(speech)
            continue
        speech = index.airtimes(recording, wanted.least_confidence, among, wanted.times)
        if by == By.STREAM:
            tallies[recording.stream].add(speech)
            continue
        own = Tally(name)
        own.add(speech)
        place = recording.name, recording.channel or None
        rows += [RecordingAirtime(*place, r.speaker, r.seconds, r.turns) for r in own.rows()]
    kind = DayAirtime if by == By.DAY else StreamAirtime
    for key in sorted(tallies, key=lambda key: (key is None, key)):
        rows += [kind(key, *msgspec.structs.astuple(row)) for row in tallies[key].rows()]
    return rows


def _day_of(unix_time: float) -> tuple[str, float]:
    """The local date at a time, and when that day ends."""
    day = date.fromtimestamp(unix_time)
    return day.isoformat(), datetime.combine(day + timedelta(days=1), time()).timestamp()


def _days(
    index: Index, recording: Recording, among: list[int] | None, wanted: Filter
) -> Iterator[tuple[str | None, Speech]]:
    """A recording's speech on each day. A turn across midnight counts where it begins."""
    least = wanted.least_confidence
    day, midnight = (None, math.inf) if recording.aired is None else _day_of(recording.aired)
    if recording.path and (recording.aired or 0) + recording.samples / RATE <= midnight:
        yield day, index.airtimes(recording, least, among, wanted.times)
        return
    since, until = wanted.times
    days: dict[str | None, Speech] = defaultdict(lambda: defaultdict(TurnTotals))
    # Each turn's air time becomes that of its sample 0, which trimming the turn leaves true.
    stored = (
        turn if turn.aired is None else turn._replace(aired=turn.aired - turn.start / RATE)
        for turn in index.stored_turns(recording, least, among, wanted.times)
    )
    for turn in without_self_overlap(stored, lambda turn: turn.speaker):
        if (origin := turn.aired) is None:
            days[None][turn.speaker].add(1, turn.end - turn.start)
            continue
        start = turn.start if since is None else max(turn.start, to_samples(since - origin))
        end = turn.end if until is None else min(turn.end, to_samples(until - origin))
        while start < end:
            day, midnight = _day_of(origin + (start + 0.5) / RATE)
            stop = min(end, max(to_samples(midnight - origin), start + 1))
            days[day][turn.speaker].add(int(start == turn.start), stop - start)
            start = stop
    yield from days.items()


def turns_of(state: State, recording: Recording, least_confidence: float) -> list[Hit]:
    """All of a recording's turns, in order."""
    return [hit(recording, turn) for turn in state.index().named_turns(recording, least_confidence)]


def talk_times(state: State, recording: Recording, least_confidence: float) -> list[TalkTime]:
    """Each speaker's and each unknown voice's speech in a recording, the longest first."""
    by_label = defaultdict(list)
    for turn in state.index().named_turns(recording, least_confidence):
        by_label[turn.label].append(turn)
    rows = [
        TalkTime(
            label,
            own[0].speaker,
            to_seconds(sum(turn.end - turn.start for turn in own)),
            len(own),
            to_seconds(own[0].start),
        )
        for label, own in by_label.items()
    ]
    return sorted(rows, key=lambda row: -row.seconds)
