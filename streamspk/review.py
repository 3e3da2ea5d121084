"""The part of the Python API that corrects the index and reports on it. Times are seconds."""

from __future__ import annotations

import logging
import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeAlias

from streamspk.archive import correct as correcting
from streamspk.archive import listing, places
from streamspk.archive.hits import Hit, hit
from streamspk.archive.search import queries, reports
from streamspk.archive.search.lookup import find_recording
from streamspk.config import Config
from streamspk.errors import StreamspkError
from streamspk.names import checked_name
from streamspk.state.directory import State
from streamspk.store.folder import require_state
from streamspk.store.index.rows import AirTimes, Recording
from streamspk.times import parse_air_time
from streamspk.units import to_samples

if TYPE_CHECKING:
    from streamspk.archive.learn import Learned
    from streamspk.archive.relabel import Relabelled

PathLike: TypeAlias = str | os.PathLike[str]
Where: TypeAlias = float | tuple[float, float] | str

log = logging.getLogger(__name__)


def _samples(seconds: float) -> int:
    if not 0 <= seconds < 1e10:
        raise StreamspkError(f"{seconds} is not a time in seconds")
    return to_samples(seconds)


def _place(where: Where) -> places.Place:
    if isinstance(where, str):
        return places.parse_place(where)
    if isinstance(where, tuple | list):
        start, end = where
        return places.stretch(_samples(start), _samples(end))
    return places.Moment(_samples(where))


class Review(ABC):
    """The methods of `Streamspk` that docs/corrections.md and docs/reports.md describe."""

    path: Path
    _config: Config

    @property
    @abstractmethod
    def _state(self) -> State: ...

    def _existing(self) -> State:
        require_state(self.path)
        return self._state

    def _recording(self, recording: PathLike, channel: int | None) -> Recording:
        return find_recording(self._existing(), os.fspath(recording), channel)

    def _filter(
        self, path: str | None = None, since: str | None = None, until: str | None = None
    ) -> queries.Filter:
        times = AirTimes(
            parse_air_time(since) if since else None,
            parse_air_time(until, is_end=True) if until else None,
        )
        return queries.Filter(self._config.least_confidence, path, times)

    def correct(
        self,
        recording: PathLike,
        where: Where,
        name: str | None,
        *,
        voice: bool = False,
        learn: bool = False,
        force: bool = False,
        channel: int | None = None,
    ) -> list[Hit]:
        """Names the turn at a time, a stretch `(start, end)`, or the voice `"unknown-N"`.

        Gives that speech under the names that it had.
        """
        place = _place(where)
        row = self._recording(recording, channel)
        least = self._config.least_confidence
        were = correcting.correct(self._state, row, place, name, voice, least)
        if learn:
            self._learn(row, place, voice, force)
        return [hit(row, turn) for turn in were]

    def correct_from(
        self,
        recording: PathLike,
        labels: PathLike,
        *,
        partial: bool = False,
        learn: bool = False,
        force: bool = False,
        channel: int | None = None,
    ) -> Relabelled:
        """Loads an edited RTTM, ELAN, TextGrid or Audacity file back."""
        from streamspk.archive.relabel import correct_from

        row = self._recording(recording, channel)
        done = correct_from(self._state, row, Path(labels), self._config.least_confidence, partial)
        if learn:
            self._learn(row, None, False, force)
        return done

    def _learn(
        self, row: Recording, place: places.Place | None, voice: bool, force: bool
    ) -> Learned:
        from streamspk.archive.learn import learn

        learned = learn(self._state, row, place, voice, force)
        if learned.refused:
            raise StreamspkError(f"corrected, but not learned: {'; '.join(learned.refused)}")
        return learned

    def undo(
        self,
        recording: PathLike,
        where: Where | None = None,
        *,
        voice: bool = False,
        channel: int | None = None,
    ) -> int:
        """Withdraws the corrections at a place, or the last. Gives the number of their turns."""
        place = None if where is None else _place(where)
        row = self._recording(recording, channel)
        return correcting.undo(self._state, row, place, voice)

    def corrections(
        self, recording: PathLike | None = None, *, channel: int | None = None
    ) -> list[listing.ListedCorrection]:
        """One recording's corrections, or all."""
        state = self._existing()
        if recording is None:
            rows = listing.corrected_recordings(state, self._filter())
        else:
            rows = [self._recording(recording, channel)]
        return list(listing.list_corrections(state, rows))

    def name_voice(
        self,
        recording: PathLike,
        label: str,
        name: str,
        *,
        force: bool = False,
        channel: int | None = None,
    ) -> Learned:
        """Names and enrolls the voice `unknown-N` of a file, or of a stream that is on air."""
        if (voice := places.parse_voice(label)) is None:
            raise StreamspkError(f"'{label}' is not an unknown voice's label, like unknown-3")
        row = self._recording(recording, channel)
        least = self._config.least_confidence
        correcting.correct(self._state, row, voice, checked_name(name), True, least)
        return self._learn(row, voice, True, force)

    def turns(self, recording: PathLike, *, channel: int | None = None) -> list[Hit]:
        """An indexed recording's turns."""
        row = self._recording(recording, channel)
        return reports.turns_of(self._state, row, self._config.least_confidence)

    def talk_times(
        self, recording: PathLike, *, channel: int | None = None
    ) -> list[reports.TalkTime]:
        """How much each speaker and each unknown voice speaks in it."""
        row = self._recording(recording, channel)
        return reports.talk_times(self._state, row, self._config.least_confidence)

    def totals(
        self,
        name: str | None = None,
        *,
        by: Literal["day", "stream", "recording"] | None = None,
        path: str | None = None,
        since: str | None = None,
        until: str | None = None,
    ) -> Sequence[queries.Airtime | reports.Row]:
        """Airtime, of everyone or of one speaker. `since` and `until` are ISO dates or times."""
        if by is not None and by not in list(reports.By):
            raise StreamspkError(f"`by` is one of {', '.join(reports.By)}")
        wanted = self._filter(path, since, until)
        if by is None:
            return queries.totals(self._existing(), wanted, name)
        return reports.totals_by(self._existing(), wanted, reports.By(by), name)

    def write_clips(self, turns: Sequence[Hit], folder: PathLike) -> list[Path]:
        """Writes the audio of turns, such as those of `search`, and gives the files.

        If some cannot be written, raises once the rest are.
        """
        from streamspk.archive.clips import write_clips

        clips = write_clips(self._existing(), turns, Path(folder))
        if clips.problems:
            raise StreamspkError("; ".join(clips.problems))
        if clips.live_turns:
            log.warning("left out %d live turns, whose audio is not kept", clips.live_turns)
        return clips.written
