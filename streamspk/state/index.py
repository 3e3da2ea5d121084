"""Reads the index, and names its turns. It imports nothing heavy: `search` starts here."""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from streamspk.errors import StreamspkError
from streamspk.names import label
from streamspk.scoring.decision import decide
from streamspk.spans import without_self_overlap
from streamspk.store.database import snapshot
from streamspk.store.index import corrections, recordings, turns, voices
from streamspk.store.index.recordings import Coverage
from streamspk.store.index.rows import ANY_TIME, AirTimes, Member, Recording
from streamspk.store.index.turns import VoiceTotals
from streamspk.store.index.voices import StoredVoice
from streamspk.units import RATE


class NamedTurn(NamedTuple):
    """A stored turn with its name. `confidence` is that `speaker` is right, None included."""

    start: int
    end: int
    voice: int
    voice_id: int
    speaker: str | None
    confidence: float
    membership: float
    corrected: bool
    aired: float | None

    @property
    def label(self) -> str:
        return label(self.speaker, self.voice)


@dataclass(slots=True)
class TurnTotals:
    """A number of turns, and their total length."""

    turns: int = 0
    samples: int = 0

    def add(self, turns: int, samples: int) -> None:
        self.turns += turns
        self.samples += samples


class Index:
    """The index, with names that are current. Get it from `State.index()`, once for each task."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def recordings(self) -> list[Recording]:
        """The recordings that have turns, in order of name."""
        return recordings.with_turns(self._db)

    def listed_recordings(self) -> list[Recording]:
        """The same, and the files that failed."""
        return recordings.listed(self._db)

    def copies(self, rows: Iterable[Recording]) -> list[Recording]:
        """These recordings, and all others that hold the same audio."""
        return recordings.holding(self._db, {row.content_id for row in rows})

    def coverage(self) -> Coverage:
        return recordings.coverage(self._db)

    def count_outdated_files(self) -> int:
        return recordings.count_outdated_files(self._db)

    def by_recording(self, voice_ids: Iterable[int]) -> list[tuple[Recording, list[int]]]:
        """Voices sorted into their recordings, in order of the recordings' names."""
        found = voices.by_recording(self._db, voice_ids)
        return [(row, found[row.id]) for row in recordings.by_ids(self._db, found)]

    def named_turns(
        self,
        recording: Recording,
        least_confidence: float,
        voice_ids: Iterable[int] | None = None,
        times: AirTimes = ANY_TIME,
    ) -> list[NamedTurn]:
        """A recording's turns in order of start, or those of some of its voices.

        Two people's turns may overlap. One person's do not, even if two voices have their name.
        """
        named = self.stored_turns(recording, least_confidence, voice_ids, times)
        return without_self_overlap(named, lambda turn: turn.speaker)

    def stored_turns(
        self,
        recording: Recording,
        least_confidence: float,
        voice_ids: Iterable[int] | None = None,
        times: AirTimes = ANY_TIME,
    ) -> list[NamedTurn]:
        """The same, each with the times that it is stored with."""
        rows = turns.read(self._db, recording, voice_ids, times)
        named = []
        for start, end, voice, voice_id, membership, aired, name, corrected, best, stranger in rows:
            if corrected:
                confidence = 1.0
            else:
                is_named, confidence = decide(best, stranger, membership, least_confidence)
                name = name if is_named else None
            fields = (start, end, voice, voice_id, name, confidence, membership, corrected, aired)
            named.append(NamedTurn._make(fields))
        return named

    def airtimes(
        self,
        recording: Recording,
        least_confidence: float,
        voice_ids: Iterable[int] | None = None,
        times: AirTimes = ANY_TIME,
    ) -> dict[str | None, TurnTotals]:
        """`named_turns` added up for each speaker, None included, without reading most turns.

        Only speech within `times` counts, and a turn counts where it begins, so ranges add up.
        """
        if not _is_within(recording, times):
            stored = self.stored_turns(recording, least_confidence, voice_ids, times)
            return _clipped_airtimes(stored, times)
        speech: dict[str | None, TurnTotals] = defaultdict(TurnTotals)
        read = []
        with snapshot(self._db):
            totals = turns.totals(self._db, recording, voice_ids)
            names = Counter(
                voice.candidate for voice in totals if _may_be_named(voice, least_confidence)
            )
            is_corrected = any(voice.corrected_turns for voice in totals)
            for voice in totals:
                may_overlap_itself = _may_be_named(voice, least_confidence) and (
                    is_corrected or names[voice.candidate] > 1
                )
                if voice.corrected_turns or may_overlap_itself:
                    read.append(voice.voice_id)
                    continue
                count, samples = self._unnamed_part(voice, least_confidence)
                if count:
                    speech[None].add(count, samples)
                if count < voice.turns:
                    speech[voice.candidate].add(voice.turns - count, voice.samples - samples)
            if read:
                for turn in self.named_turns(recording, least_confidence, read):
                    speech[turn.speaker].add(1, turn.end - turn.start)
        return speech

    def _unnamed_part(self, voice: VoiceTotals, least_confidence: float) -> tuple[int, int]:
        """The number and the samples of a voice's turns that get no name.

        `decide` is monotonic in membership, so these are the voice's least certain turns.
        """
        posterior = voice.posterior
        stranger = voice.stranger
        if not _may_be_named(voice, least_confidence):
            return voice.turns, voice.samples
        if decide(posterior, stranger, voice.min_membership, least_confidence)[0]:
            return 0, 0
        count = 0
        samples = 0
        for membership, length in turns.by_membership(self._db, voice.voice_id):
            if decide(posterior, stranger, membership, least_confidence)[0]:
                break
            count += 1
            samples += length
        return count, samples

    def voices_named(self, speaker_id: int, least_confidence: float) -> set[int]:
        """The voices that a speaker's name can go to, corrections aside."""
        closest = voices.closest_to(self._db, speaker_id)
        return {voice.id for voice in closest if _has_name(voice, least_confidence)}

    def voices_resembling(self, speaker_id: int, min_posterior: float) -> set[int]:
        """The voices that have a speaker among their candidates, at least so likely."""
        return voices.with_candidate(self._db, speaker_id, min_posterior)

    def unnamed_voices(self, least_confidence: float, min_samples: int) -> list[StoredVoice]:
        """The voices that neither their voiceprints nor a correction give a name."""
        corrected = corrections.corrected_voices(self._db)
        return [
            voice
            for voice in voices.at_least(self._db, min_samples)
            if voice.id not in corrected and not _has_name(voice, least_confidence)
        ]

    def group_members(self, group_id: int) -> list[Member]:
        """A recurring voice's members, as they were last grouped."""
        members = voices.group_members(self._db, group_id)
        if not members:
            raise StreamspkError(
                f"there is no recurring voice {group_id}; `streamspk voices list` shows them"
            )
        return members


def _is_within(recording: Recording, times: AirTimes) -> bool:
    """Whether all of a recording surely lies in a range. A live turn has a time of its own."""
    if times == ANY_TIME:
        return True
    if recording.aired is None or recording.path is None:
        return False
    ended = recording.aired + recording.samples / RATE
    is_early = times.since is not None and recording.aired < times.since
    return not is_early and (times.until is None or ended <= times.until)


def _clipped_airtimes(stored: list[NamedTurn], times: AirTimes) -> dict[str | None, TurnTotals]:
    """Adds up the parts of turns that were on air within a range."""
    # Each turn's air time becomes that of its sample 0, which trimming the turn leaves true.
    timed = [turn._replace(aired=(turn.aired or 0) - turn.start / RATE) for turn in stored]
    speech: dict[str | None, TurnTotals] = defaultdict(TurnTotals)
    for turn in without_self_overlap(timed, lambda turn: turn.speaker):
        start = turn.start
        end = turn.end
        if times.since is not None:
            start = max(start, round((times.since - (turn.aired or 0)) * RATE))
        if times.until is not None:
            end = min(end, round((times.until - (turn.aired or 0)) * RATE))
        if end > start:
            speech[turn.speaker].add(int(start == turn.start), end - start)
    return speech


def _may_be_named(voice: VoiceTotals, least_confidence: float) -> bool:
    """Whether any of these turns is named, corrections aside."""
    return decide(voice.posterior, voice.stranger, voice.max_membership, least_confidence)[0]


def _has_name(voice: StoredVoice, least_confidence: float) -> bool:
    """Whether a turn that is surely this voice's would be named."""
    is_named, _ = decide(voice.posterior, voice.stranger, 1.0, least_confidence)
    return is_named
