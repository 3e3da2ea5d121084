"""The review site: static pages that need no server and no network."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

import jinja2
from markupsafe import escape

from streamspk.archive.copies import counted_once
from streamspk.archive.export.destination import Destination, read_or_none
from streamspk.archive.export.files import stems
from streamspk.archive.export.previews import playable
from streamspk.archive.export.released import is_released_site_file
from streamspk.archive.indexing.scan import PREVIEW_SUFFIX
from streamspk.archive.search.recurring import find_recurring
from streamspk.state.directory import State
from streamspk.state.index import NamedTurn
from streamspk.store.index.rows import Recording
from streamspk.times import clock, local_time
from streamspk.units import to_seconds

TEMPLATES = Path(__file__).with_name("templates")
TURNS_PER_PAGE = 5_000  # about eight hours; a live stream can run for a year
_PAGES = re.compile(r"(recording|speaker|voice)-[\d-]+\.html")
_AUDIO_COPIES = re.compile(rf"[0-9a-f]+-\d+{re.escape(PREVIEW_SUFFIX)}")
_GOLDEN_ANGLE = 137.508  # hues this far apart stay distinct for as long as any can


@dataclass(frozen=True)
class Page:
    """A recording, or one part of a long one. `audio` is a URL relative to the pages' folder."""

    recording: Recording
    title: str
    file: str
    audio: str | None
    start: int
    end: int
    is_counted: bool  # not so if another of the site's recordings stands for the same audio
    shares: list["Share"] = field(default_factory=list)


@dataclass(eq=False)
class Person:
    """A speaker or a recurring voice, who has a `file`, or a voice of one recording."""

    title: str
    colour: str
    file: str | None = None
    group_id: int | None = None
    shares: list["Share"] = field(default_factory=list)

    @property
    def samples(self) -> int:
        return sum(share.samples for share in self.shares if share.page.is_counted)

    @property
    def recordings(self) -> int:
        return len({share.page.recording.id for share in self.shares if share.page.is_counted})


@dataclass(frozen=True, slots=True)
class Share:
    """One person's part in one page."""

    person: Person
    page: Page
    turns: int
    samples: int
    confidence: float
    best: NamedTurn


class Site:
    """Writes the review site of some recordings into a folder.

    `without_audio` lists the recordings whose audio was to be copied, and was not at hand.
    """

    def __init__(
        self, state: State, out: Destination, least_confidence: float, copy_audio: bool = False
    ) -> None:
        self._state = state
        self._index = state.index()
        self._out = out
        self._least_confidence = least_confidence
        self._copy_audio = copy_audio
        self._folder = out.folder / "pages"
        self._home = out.folder / "index.html"
        self.without_audio: list[Recording] = []
        self._templates = jinja2.Environment(
            loader=jinja2.FileSystemLoader(TEMPLATES),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        self._templates.filters.update(clock=clock, seconds=to_seconds, local_time=local_time)
        self._written: set[Path] = set()
        self._counted: set[int] = set()
        self._speakers: dict[str, Person] = {}
        self._recurring: dict[int, Person] = {}  # by the id of each member

    def write(self, recordings: Sequence[Recording]) -> None:
        """Adds recordings to the site, and writes all of it anew from the index.

        What the index has no more is deleted. Under another's home page, nothing is written.
        """
        if not self._out.may_replace(self._home, is_released_site_file):
            return
        recordings = self._with_earlier(recordings)
        for rank, group in enumerate(find_recurring(self._state, self._least_confidence)):
            colour = f"oklch(0.72 0.07 {(80 + rank * _GOLDEN_ANGLE) % 360:.0f})"
            person = Person(f"Voice {group.id}", colour, f"voice-{group.id}.html", group.id)
            self._recurring |= {member.voice_id: person for member in group.members}
        titles = stems(recordings)
        self._counted = counted_once(recordings)
        pages = []
        for recording in recordings:
            if recording.has_turns:
                pages += self._write_recording(recording, titles[recording.id])
        speakers = _by_airtime(self._speakers.values())
        voices = _by_airtime(self._recurring.values())
        for person in (*speakers, *voices):
            self._render("person.html", self._folder / str(person.file), person=person)
        for name in ("site.css", "site.js"):
            text = (TEMPLATES / name).read_text(encoding="utf-8")
            self._out.write(self._folder / name, text, is_released_site_file)
        failed = [recording for recording in recordings if recording.status == "failed"]
        self._render(
            "index.html",
            self._home,
            pages=pages,
            speakers=speakers,
            voices=voices,
            failed=failed,
        )
        for path in set(self._folder.iterdir()) - self._written:
            if _PAGES.fullmatch(path.name):
                self._out.remove(path, is_released_site_file)
            elif _AUDIO_COPIES.fullmatch(path.name):
                path.unlink()

    def _with_earlier(self, recordings: Sequence[Recording]) -> list[Recording]:
        """These recordings, and the others of the index that the site shows already."""
        wanted = {recording.id for recording in recordings}
        home = (read_or_none(self._home) or b"").decode(errors="replace")
        failed = set(re.findall(r"^<tr><td>([^<]*)<td>", home, re.MULTILINE))
        return [
            row
            for row in self._index.listed_recordings()
            if row.id in wanted or escape(row.relative) in failed or self._has_page(row)
        ]

    def _has_page(self, recording: Recording) -> bool:
        """A page's number alone does not tell: it could be another state's."""
        path = self._folder / f"recording-{recording.id}-1.html"
        if (content := read_or_none(path)) is None:
            return False
        shown = f'<p class="quiet">{escape(recording.relative)}'
        return shown.encode() in content or self._out.is_recorded(path, content)

    def _write_recording(self, recording: Recording, title: str) -> list[Page]:
        """Writes a recording's pages, and notes each person's share in them."""
        url = None
        if audio := playable(recording, self._folder, self._copy_audio):
            self._written.add(audio)
            url = quote(os.fsencode(os.path.relpath(audio.resolve(), self._folder.resolve())))
        elif self._copy_audio and recording.path and recording.samples:
            self.without_audio.append(recording)
        turns = self._index.named_turns(recording, self._least_confidence)
        parts = [
            turns[at : at + TURNS_PER_PAGE] for at in range(0, max(len(turns), 1), TURNS_PER_PAGE)
        ]
        edges = [0, *(part[0].start for part in parts[1:]), max(recording.samples, 1)]
        pages = []
        for number, part in enumerate(parts, 1):
            name = f"{title} (part {number})" if len(parts) > 1 else title
            page = Page(
                recording,
                name,
                f"recording-{recording.id}-{number}.html",
                url,
                edges[number - 1],
                edges[number],
                recording.id in self._counted,
            )
            strangers: dict[int, Person] = {}
            rows = [(turn, self._person(turn, strangers)) for turn in part]
            lanes: dict[Person, list[NamedTurn]] = {}
            for turn, person in rows:
                lanes.setdefault(person, []).append(turn)
            shares = [_share(person, page, lane) for person, lane in lanes.items()]
            page.shares.extend(sorted(shares, key=lambda share: -share.samples))
            for share in page.shares:
                share.person.shares.append(share)
            self._render(
                "recording.html", self._folder / page.file, page=page, rows=rows, lanes=lanes
            )
            pages.append(page)
        return pages

    def _person(self, turn: NamedTurn, strangers: dict[int, Person]) -> Person:
        """Whose turn it is: a speaker, a recurring voice, or one of this page's `strangers`."""
        if turn.speaker is None:
            if turn.voice_id in self._recurring and not turn.corrected:
                return self._recurring[turn.voice_id]
            if turn.voice not in strangers:
                strangers[turn.voice] = Person(turn.label, "hsl(215 8% 62%)")
            return strangers[turn.voice]
        if turn.speaker not in self._speakers:
            number = len(self._speakers)
            colour = f"oklch(0.62 0.16 {(255 + number * _GOLDEN_ANGLE) % 360:.0f})"
            self._speakers[turn.speaker] = Person(
                turn.speaker, colour, f"speaker-{number + 1}.html"
            )
        return self._speakers[turn.speaker]

    def _render(self, template: str, path: Path, **values: object) -> None:
        text = self._templates.get_template(template).render(values)
        self._out.write(path, text, is_released_site_file)
        self._written.add(path)


def _share(person: Person, page: Page, turns: Sequence[NamedTurn]) -> Share:
    samples = sum(turn.end - turn.start for turn in turns)
    confidence = sum((turn.end - turn.start) * turn.confidence for turn in turns) / samples
    best = max(turns, key=lambda turn: (turn.end - turn.start) * turn.membership)
    return Share(person, page, len(turns), samples, confidence, best)


def _by_airtime(people: Iterable[Person]) -> list[Person]:
    """Those who are on some page, each once, the longest airtime first."""
    heard = [person for person in dict.fromkeys(people) if person.shares]
    return sorted(heard, key=lambda person: -person.samples)
