"""What the review pages show of a recording and of a person, in the static site and the server."""

import math
import shlex
import sqlite3
import unicodedata
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import jinja2

from streamspk.archive.export.doubts import ShownTurn, shown_turns, worth_hearing
from streamspk.archive.export.people import Airtimes, Cast, Links, Person
from streamspk.spans import without_self_overlap
from streamspk.store.index import review
from streamspk.store.index.rows import Recording
from streamspk.times import clock, local_time
from streamspk.units import RATE, to_seconds

TEMPLATES = Path(__file__).with_name("templates")
PART = 4 * 3600 * RATE  # of a recording on one page; a live stream can run for a year
APPEARANCES_PER_PAGE = 25
_TURNS_LISTED = 48  # of one recording on a person's page
_SAMPLE = 12 * RATE
_RECENT = 24 * 3600 * RATE  # as much of a live run as a person's page looks through
_SHARES_DRAWN = 20

T = TypeVar("T")


def searchable(text: str) -> str:
    """Text without case and accents, and with `_` as a space. site.js does the same."""
    letters = unicodedata.normalize("NFKD", text).casefold().replace("_", " ")
    if letters.isascii():
        return letters
    return "".join(letter for letter in letters if unicodedata.category(letter) != "Mn")


def title_of(recording: Recording) -> str:
    channel = f" (channel {recording.channel})" if recording.channel else ""
    return recording.relative + channel


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _percent(share: float) -> str:
    """Rounded down, so that what falls short of a threshold is not shown to reach it."""
    return f"{math.floor(100 * share + 1e-9)}%"


def environment(*folders: Path) -> jinja2.Environment:
    """The templates, with those of further folders."""
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader([*folders, TEMPLATES]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.filters.update(clock=clock, seconds=to_seconds, local_time=local_time)
    templates.filters.update(title_of=title_of, plural=plural, quoted=shlex.quote, percent=_percent)
    return templates


@dataclass(frozen=True)
class Paged(Generic[T]):
    """One page of a list. `url` gives the address of any page."""

    items: Sequence[T]
    number: int
    count: int
    total: int
    url: Callable[[int], str]


def page_count(total: int, size: int) -> int:
    return max(math.ceil(total / size), 1)


def paged(items: Sequence[T], number: int, size: int, url: Callable[[int], str]) -> Paged[T]:
    """That page, or the last if the list has become shorter."""
    count = page_count(len(items), size)
    number = min(max(number, 1), count)
    return Paged(items[(number - 1) * size : number * size], number, count, len(items), url)


class Sample(NamedTuple):
    """Something to listen to. `end` is None for all the rest."""

    url: str
    start: int = 0
    end: int | None = None


class Lane(NamedTuple):
    """One person's turns in a recording."""

    person: Person
    samples: int


class Appearance(NamedTuple):
    """One person in one recording. Of many turns, `listed` has the least sure."""

    recording: Recording
    audio: str | None
    samples: int
    turns: int
    listed: list[ShownTurn]
    weakest: float | None


class Views:
    """Reads what the templates show. It is for one request or one export."""

    def __init__(self, db: sqlite3.Connection, links: Links, least_confidence: float) -> None:
        self._db = db
        self._links = links
        self._least_confidence = least_confidence
        self.cast = Cast(db, links)

    def common(self) -> dict[str, Any]:
        """What every template gets."""
        return {"links": self._links, "views": self, "cast": self.cast}

    def place(self, recording: Recording, at: int) -> str:
        """The address of a time in a recording."""
        return f"{self._links.recording(recording, at // PART + 1)}#t={to_seconds(at)}"

    def shares(self, speech: Airtimes) -> list[tuple[Person, int]]:
        """A recording's people with their samples: the longest first, and the unknown last."""
        names = sorted(filter(None, speech), key=lambda name: -speech[name].samples)
        drawn = [*names[:_SHARES_DRAWN], *({None} & speech.keys())]
        return [(self.cast.speaker(name), speech[name].samples) for name in drawn]

    def recording(
        self, recording: Recording, part: int, groups: Collection[int] | None = None
    ) -> dict[str, Any]:
        """The values for recording.html. Only the recurring voices in `groups` have pages."""
        starts = range(0, max(recording.samples, 1), PART)
        pages = paged(starts, part, 1, lambda number: self._links.recording(recording, number))
        (start,) = pages.items
        turns = shown_turns(self._db, recording.id, self._least_confidence, (start, start + PART))
        group_of = review.groups_of(self._db, recording.id, self._least_confidence)
        people: dict[tuple[int, str | None], Person] = {}
        by_person: dict[Person, list[ShownTurn]] = {}
        for turn in turns:
            if (key := (turn.voice, turn.speaker)) not in people:
                group = group_of.get(turn.voice_id)
                if turn.speaker:
                    people[key] = self.cast.speaker(turn.speaker)
                elif group is not None and (groups is None or group in groups):
                    people[key] = self.cast.voice(group)
                else:
                    people[key] = self.cast.stranger(turn.voice)
            by_person.setdefault(people[key], []).append(turn)
        lanes = [Lane(person, _samples(own)) for person, own in by_person.items()]
        lanes.sort(key=lambda lane: -lane.samples)
        lane_of = {lane.person: number for number, lane in enumerate(lanes)}
        return {
            "recording": recording,
            "audio": self._links.audio(recording),
            "pages": pages,
            "start": start,
            "end": max([min(start + PART, recording.samples), 1, *(turn.end for turn in turns)]),
            "lanes": lanes,
            "rows": [(turn, lane_of[people[turn.voice, turn.speaker]]) for turn in turns],
        }

    def turns_of(self, recording: Recording, who: str | int) -> list[ShownTurn]:
        """A speaker's turns in a recording or, by its id, a recurring voice's."""
        span = (0 if recording.path else recording.samples - _RECENT, review.ALL_OF_IT[1])
        voice_ids = None
        if isinstance(who, int):
            group_of = review.groups_of(self._db, recording.id, self._least_confidence)
            voice_ids = [voice_id for voice_id, group in group_of.items() if group == who]
        name = who if isinstance(who, str) else None
        turns = shown_turns(self._db, recording.id, self._least_confidence, span, voice_ids, name)
        return [turn for turn in turns if turn.speaker == name]

    def appearance(
        self, recording: Recording, who: str | int, speech: Airtimes | None = None
    ) -> Appearance:
        turns = self.turns_of(recording, who)
        count, samples = len(turns), _samples(turns)
        if speech and isinstance(who, str) and who in speech:
            count, samples = speech[who].turns, speech[who].samples
        least_sure = sorted(turns, key=lambda turn: turn.confidence if turn.is_doubtful else 1)
        weakest = min((turn.confidence for turn in turns if turn.speaker), default=None)
        listed = sorted(least_sure[:_TURNS_LISTED])
        return Appearance(recording, self._links.audio(recording), samples, count, listed, weakest)

    def sample(self, recordings: Iterable[Recording], who: str | int) -> Sample | None:
        """A person's best turn in the first of these recordings that can be played."""
        for recording in recordings:
            if (url := self._links.audio(recording)) and (turns := self.turns_of(recording, who)):
                best = max(turns, key=lambda turn: (not turn.is_doubtful, worth_hearing(turn)))
                return Sample(url, best.start, min(best.end, best.start + _SAMPLE))
        return None


def _samples(turns: Iterable[ShownTurn]) -> int:
    return sum(turn.end - turn.start for turn in without_self_overlap(turns, lambda t: t.speaker))
