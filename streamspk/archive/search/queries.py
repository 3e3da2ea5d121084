"""Where someone speaks, and how much everyone does."""

import fnmatch
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec

from streamspk.archive.hits import Hit, hit
from streamspk.errors import StreamspkError
from streamspk.names import folded
from streamspk.scoring.decision import decide
from streamspk.state.directory import State
from streamspk.state.index import Index, TurnTotals
from streamspk.store.index.corrections import corrected_voices, spellings
from streamspk.store.index.rows import ANY_TIME, AirTimes, Recording, as_text
from streamspk.store.speakers import find_speaker, get_speaker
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


def _speaker(state: State, name: str, least_confidence: float) -> tuple[list[str], set[int]]:
    """The ways in which the index spells a name, and the voices that may carry it."""
    db = state.db
    names = spellings(db, name)
    voices = {voice_id for spelled in names for voice_id in corrected_voices(db, spelled)}
    # A name that only corrections use needs no enrollment.
    speaker = find_speaker(db, name) if names else get_speaker(db, name)
    if speaker:
        names.append(speaker.name)
        voices |= state.index().voices_named(speaker.id, least_confidence)
    return names, voices


def _hits(index: Index, voice_ids: Iterable[int], wanted: Filter) -> Iterator[Hit]:
    for recording, voices in index.by_recording(voice_ids):
        if wanted.admits(recording):
            for turn in index.named_turns(recording, wanted.least_confidence, voices, wanted.times):
                yield hit(recording, turn)


def by_name(state: State, name: str, wanted: Filter) -> Iterator[Hit]:
    """A speaker's turns, recording by recording in order of name."""
    names, voices = _speaker(state, name, wanted.least_confidence)
    return (found for found in _hits(state.index(), voices, wanted) if found.speaker in names)


def by_voice(state: State, group_id: int, wanted: Filter) -> Iterator[Hit]:
    """The turns of a recurring voice."""
    index = state.index()
    return _hits(index, [member.voice_id for member in index.group_members(group_id)], wanted)


def by_example(state: State, clip: Path, wanted: Filter) -> Iterator[Hit]:
    """The turns of whoever speaks in a clip, best recording first.

    A hit's `confidence` is the probability that the turn is that person's.
    """
    from streamspk.archive.search.likeness import like

    index = state.index()
    likely = like(state, clip, wanted.least_confidence)
    found = dict(index.by_recording(likely))
    for recording in sorted(found, key=lambda row: -max(likely[voice] for voice in found[row])):
        if not wanted.admits(recording):
            continue
        voices = found[recording]
        for turn in index.named_turns(recording, wanted.least_confidence, voices, wanted.times):
            posterior = likely[turn.voice_id]
            is_theirs, confidence = decide(
                posterior, 1 - posterior, turn.membership, wanted.least_confidence
            )
            if is_theirs:
                yield hit(recording, turn._replace(confidence=confidence))


def totals(state: State, wanted: Filter, name: str | None = None) -> list[Airtime]:
    """One speaker's airtime, or everyone's: the longest first, and the unknown voices' last."""
    index = state.index()
    names = None
    places: Iterable[tuple[Recording, list[int] | None]]
    if name is None:
        places = [(recording, None) for recording in index.recordings()]
    else:
        names, voices = _speaker(state, name, wanted.least_confidence)
        places = index.by_recording(voices)
    sums: dict[str | None, TurnTotals] = defaultdict(TurnTotals)
    recordings = Counter[str | None]()
    for recording, among in places:
        if not wanted.admits(recording):
            continue
        airtimes = index.airtimes(recording, wanted.least_confidence, among, wanted.times)
        for speaker in sorted(airtimes, key=lambda speaker: speaker or ""):
            if names is None or speaker in names:
                sums[speaker].add(airtimes[speaker].turns, airtimes[speaker].samples)
                recordings[speaker] += 1
    rows = [
        Airtime(speaker, to_seconds(speech.samples), speech.turns, recordings[speaker])
        for speaker, speech in sums.items()
    ]
    return sorted(rows, key=lambda row: math.inf if row.speaker is None else -row.seconds)


def _is_short_for(given: str, recording: Recording) -> bool:
    """Whether it is a live run's stream, or the end of a name with or without its suffix."""
    if recording.path is None and recording.name.startswith(f"{given}/"):
        return True
    without_suffix = recording.name.rpartition(".")[0]
    return recording.name.endswith(f"/{given}") or without_suffix.endswith(f"/{given}")


def find_recording(state: State, given: str, channel: int | None = None) -> Recording:
    """The one recording with this path, name in the index, file name, stem or stream."""
    from streamspk.archive.indexing.scan import resolved

    path = as_text(str(resolved(Path(given))))
    given = as_text(given)
    everything = [row for row in state.index().recordings() if channel in (None, row.channel)]
    found = [row for row in everything if row.name in (given, path)]
    if not found and not Path(path).is_file():
        found = [row for row in everything if _is_short_for(given, row)]
    if not found:
        title = f"{given} (channel {channel})" if channel else given
        raise StreamspkError(f"{title} is not in the index")
    # A file's name alone means its main programme.
    mains = {row.name for row in found if not row.channel}
    found = [row for row in found if not row.channel or row.name not in mains]
    if len(found) > 1:
        is_one_file = len({row.name for row in found}) == 1
        advice = "choose one with --channel" if is_one_file else "give more of its name"
        raise StreamspkError(f"{given} could be {found[0].title} or {found[1].title}: {advice}")
    return found[0]
