"""Where someone speaks, and how much everyone does."""

import fnmatch
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from streamspk.archive.copies import counted_once
from streamspk.archive.hits import Hit, hit
from streamspk.names import folded
from streamspk.scoring.decision import decide
from streamspk.state.directory import State
from streamspk.state.index import Index, TurnTotals
from streamspk.store.index.corrections import corrected_voices
from streamspk.store.index.rows import ANY_TIME, AirTimes, Recording
from streamspk.store.speakers import get_person
from streamspk.units import to_seconds


@dataclass(frozen=True)
class Filter:
    """Which turns a search wants.

    `path` is a piece of a recording's name or, with wildcards, a pattern for its end. Case does
    not count.
    """

    least_confidence: float
    path: str | None = None
    times: AirTimes = ANY_TIME

    def admits(self, recording: Recording) -> bool:
        if self.path is None:
            return True
        name = folded(recording.name)
        pattern = folded(self.path).removeprefix("./")
        return pattern in name or fnmatch.fnmatchcase(f"/{name}", f"*/{pattern.lstrip('/')}")


class Airtime(msgspec.Struct, frozen=True):
    """How much someone speaks. `speaker` is None for all the speech that has no name."""

    speaker: str | None
    seconds: float
    turns: int
    recordings: int


def _person(state: State, name: str, least_confidence: float) -> tuple[str, set[int]]:
    """A name as the index spells it, and the voices that may carry it."""
    person = get_person(state.db, name)
    named = state.index().voices_named(person.id, least_confidence)
    return person.name, named | corrected_voices(state.db, person.name)


def _places(
    index: Index, voice_ids: Iterable[int], wanted: Filter
) -> list[tuple[Recording, list[int]]]:
    """Voices sorted into the recordings that are wanted, of which none is a copy of another."""
    places = index.by_recording(voice_ids)
    copies = index.copies(recording for recording, _ in places)
    counted = counted_once(filter(wanted.admits, copies))
    return [(recording, voices) for recording, voices in places if recording.id in counted]


def _hits(index: Index, voice_ids: Iterable[int], wanted: Filter) -> Iterator[Hit]:
    for recording, voices in _places(index, voice_ids, wanted):
        for turn in index.named_turns(recording, wanted.least_confidence, voices, wanted.times):
            yield hit(recording, turn)


def by_name(state: State, name: str, wanted: Filter) -> Iterator[Hit]:
    """A speaker's turns, recording by recording in order of name."""
    name, voices = _person(state, name, wanted.least_confidence)
    return (found for found in _hits(state.index(), voices, wanted) if found.speaker == name)


def by_voice(state: State, group_id: int, wanted: Filter) -> Iterator[Hit]:
    """The turns of a recurring voice, but for those that a person has given to someone."""
    index = state.index()
    hits = _hits(index, [member.voice_id for member in index.group_members(group_id)], wanted)
    return (found for found in hits if not (found.corrected and found.speaker))


def by_example(state: State, clip: Path, wanted: Filter) -> Iterator[Hit]:
    """The turns of whoever speaks in a clip, best recording first.

    A hit's `confidence` is the probability that the turn is that person's.
    """
    from streamspk.archive.search.likeness import like

    index = state.index()
    likely = like(state, clip, wanted.least_confidence)
    found = dict(_places(index, likely, wanted))
    for recording in sorted(found, key=lambda row: -max(likely[voice] for voice in found[row])):
        voices = found[recording]
        for turn in index.named_turns(recording, wanted.least_confidence, voices, wanted.times):
            posterior = likely[turn.voice_id]
            is_theirs, confidence = decide(
                posterior, 1 - posterior, turn.membership, wanted.least_confidence
            )
            if is_theirs:
                yield hit(recording, turn._replace(confidence=confidence))


class Tally:
    """Adds up recordings' speech: everyone's, or that under one name."""

    def __init__(self, name: str | None) -> None:
        self._name = name
        self._sums: dict[str | None, TurnTotals] = defaultdict(TurnTotals)
        self._recordings = Counter[str | None]()

    def add(self, speech: Mapping[str | None, TurnTotals]) -> None:
        for speaker in sorted(speech, key=lambda speaker: speaker or ""):
            if self._name in (None, speaker):
                self._sums[speaker].add(speech[speaker].turns, speech[speaker].samples)
                self._recordings[speaker] += 1

    def rows(self) -> list[Airtime]:
        """The longest first, and the unknown voices' last."""
        rows = [
            Airtime(speaker, to_seconds(speech.samples), speech.turns, self._recordings[speaker])
            for speaker, speech in self._sums.items()
        ]
        return sorted(rows, key=lambda row: math.inf if row.speaker is None else -row.seconds)


def searched(
    state: State, wanted: Filter, name: str | None
) -> tuple[str | None, Sequence[tuple[Recording, list[int] | None]]]:
    """A name as the index spells it, and the recordings that count, with its voices in each."""
    index = state.index()
    if name is not None:
        name, voices = _person(state, name, wanted.least_confidence)
        return name, _places(index, voices, wanted)
    admitted = list(filter(wanted.admits, index.recordings()))
    counted = counted_once(admitted)
    return None, [(recording, None) for recording in admitted if recording.id in counted]


def totals(state: State, wanted: Filter, name: str | None = None) -> list[Airtime]:
    """One speaker's airtime, or everyone's."""
    index = state.index()
    name, places = searched(state, wanted, name)
    tally = Tally(name)
    for recording, among in places:
        tally.add(index.airtimes(recording, wanted.least_confidence, among, wanted.times))
    return tally.rows()
