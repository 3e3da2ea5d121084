"""Where someone speaks, and how much everyone does."""

import fnmatch
import math
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec

from streamspk.archive.hits import Hit, hit
from streamspk.errors import StreamspkError
from streamspk.state.directory import State
from streamspk.store.index_names import refresh_names, spellings
from streamspk.store.index_reads import (
    ANY_TIME,
    AirTimes,
    Recording,
    airtimes,
    corrected_voices,
    group_members,
    named_turns,
    recordings,
    voices_by_recording,
)
from streamspk.store.speakers import find_speaker, get_speaker
from streamspk.units import to_seconds


@dataclass(frozen=True)
class Filter:
    """`path` is a piece of a recording's name or, with wildcards, a pattern for its end. Case does not count."""

    least_confidence: float
    path: str | None = None
    times: AirTimes = ANY_TIME

    def admits(self, recording: Recording) -> bool:
        if self.path is None:
            return True
        name, pattern = (
            unicodedata.normalize("NFC", text).casefold() for text in (recording.name, self.path)
        )
        pattern = pattern.removeprefix("./")
        return pattern in name or fnmatch.fnmatchcase(f"/{name}", f"*/{pattern.lstrip('/')}")


class Airtime(msgspec.Struct, frozen=True):
    """`speaker` is None for all the speech that has no name."""

    speaker: str | None
    seconds: float
    turns: int
    recordings: int


def _speaker(state: State, name: str, least_confidence: float) -> tuple[list[str], set[int]]:
    """The ways in which the index spells a name, and the voices that may carry it."""
    db = state.db
    names = spellings(db, name)
    voices = {voice_id for spelled in names for voice_id in corrected_voices(db, spelled)}
    if speaker := (find_speaker if names else get_speaker)(db, name):
        names.append(speaker.name)
        query = "SELECT id FROM voices WHERE speaker_id = ? AND posterior >= ?"
        voices.update(voice_id for (voice_id,) in db.execute(query, (speaker.id, least_confidence)))
    return names, voices


def _hits(state: State, voice_ids: Iterable[int], wanted: Filter) -> Iterator[Hit]:
    for recording, voices in voices_by_recording(state.db, voice_ids):
        if wanted.admits(recording):
            for turn in named_turns(
                state.db, recording, wanted.least_confidence, voices, wanted.times
            ):
                yield hit(recording, turn)


def by_name(state: State, name: str, wanted: Filter) -> Iterator[Hit]:
    """A speaker's turns, recording by recording in order of name."""
    refresh_names(state)
    names, voices = _speaker(state, name, wanted.least_confidence)
    return (found for found in _hits(state, voices, wanted) if found.speaker in names)


def by_voice(state: State, group_id: int, wanted: Filter) -> Iterator[Hit]:
    """The turns of a recurring voice."""
    refresh_names(state)
    return _hits(state, [member.voice_id for member in group_members(state.db, group_id)], wanted)


def by_example(state: State, clip: Path, wanted: Filter) -> Iterator[Hit]:
    """The turns of whoever speaks in a clip, best recording first. `confidence` is that a turn is that person's."""
    from streamspk.archive.search.likeness import like

    refresh_names(state)
    likely = like(state, clip, wanted.least_confidence)
    found = voices_by_recording(state.db, likely)
    for recording, voices in sorted(
        found, key=lambda pair: -max(likely[voice] for voice in pair[1])
    ):
        if wanted.admits(recording):
            for turn in named_turns(
                state.db, recording, wanted.least_confidence, voices, wanted.times
            ):
                if (
                    confidence := turn.membership * likely[turn.voice_id]
                ) >= wanted.least_confidence:
                    yield hit(recording, turn._replace(confidence=confidence))


def totals(state: State, wanted: Filter, name: str | None = None) -> list[Airtime]:
    """Each speaker's airtime, the longest first, and then that of the unknown voices. Or one speaker's."""
    refresh_names(state)
    sums: dict[str | None, tuple[int, int, int]] = {}
    names, voices = (
        (None, set[int]()) if name is None else _speaker(state, name, wanted.least_confidence)
    )
    places = (
        voices_by_recording(state.db, voices)
        if names
        else [(row, None) for row in recordings(state.db)]
    )
    for recording, among in places:
        if not wanted.admits(recording):
            continue
        for speaker, turns, samples in airtimes(
            state.db, recording, wanted.least_confidence, among, wanted.times
        ):
            if names is None or speaker in names:
                so_far = sums.get(speaker, (0, 0, 0))
                sums[speaker] = (so_far[0] + samples, so_far[1] + turns, so_far[2] + 1)
    rows = [
        Airtime(speaker, to_seconds(samples), *counts)
        for speaker, (samples, *counts) in sums.items()
    ]
    return sorted(rows, key=lambda row: math.inf if row.speaker is None else -row.seconds)


def find_recording(state: State, given: str, channel: int | None = None) -> Recording:
    """By its path, by its name in the index, or by a file name, stem or stream that only one recording has."""
    from streamspk.archive.indexing.scan import resolved
    from streamspk.store.index_files import as_text

    given, path = as_text(given), as_text(str(resolved(Path(given))))
    everything = [row for row in recordings(state.db) if channel in (None, row.channel)]
    found = [row for row in everything if row.name in (given, path)]
    if not found and not Path(path).is_file():
        found = [
            row
            for row in everything
            if (row.path is None and row.name.startswith(f"{given}/"))
            or any(name.endswith(f"/{given}") for name in (row.name, row.name.rpartition(".")[0]))
        ]
    if not found:
        raise StreamspkError(
            f"{given}{f' (channel {channel})' if channel else ''} is not in the index"
        )
    if len(found) > 1:
        advice = (
            "choose one with --channel"
            if len({row.name for row in found}) == 1
            else "give more of its name"
        )
        raise StreamspkError(f"{given} could be {found[0].title} or {found[1].title}: {advice}")
    return found[0]
