"""The review site: static pages that need no server and no network."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import quote

from markupsafe import escape

from streamspk.archive.copies import counted_once
from streamspk.archive.export import views
from streamspk.archive.export.destination import Destination, read_or_none
from streamspk.archive.export.doubts import count_doubts
from streamspk.archive.export.people import (
    Airtimes,
    VoiceGroup,
    name_digest,
    speaker_totals,
    voice_groups,
)
from streamspk.archive.export.previews import playable
from streamspk.archive.export.released import is_released_site_file
from streamspk.archive.export.views import APPEARANCES_PER_PAGE, Views, page_count, paged
from streamspk.archive.indexing.scan import OLD_PREVIEW_SUFFIX, PREVIEW_SUFFIX
from streamspk.archive.search.recurring import find_recurring
from streamspk.state.directory import State
from streamspk.store.index.rows import Recording, as_text

_PAGES = re.compile(r"(recording|speaker|voice)-[\da-f-]+\.html")
_COPY_SUFFIXES = "|".join(map(re.escape, (PREVIEW_SUFFIX, OLD_PREVIEW_SUFFIX)))
_AUDIO_COPIES = re.compile(rf"[0-9a-f]+-\d+({_COPY_SUFFIXES})")
_ASSETS = ("site.css", "site.js", "recording.js")


@dataclass(frozen=True)
class _Links:
    """Addresses below `folder`, which leads from the page in hand to the pages."""

    folder: str = ""
    audio_urls: dict[int, str] = field(default_factory=dict)

    def speaker(self, name: str, page: int = 1) -> str:
        return self._page(f"speaker-{name_digest(name)}", page)

    def voice(self, group_id: int, page: int = 1) -> str:
        return self._page(f"voice-{group_id}", page)

    def _page(self, stem: str, page: int) -> str:
        return f"{self.folder}{stem}{f'-{page}' if page > 1 else ''}.html"

    def recording(self, recording: Recording, part: int = 1) -> str:
        return f"{self.folder}recording-{recording.id}-{part}.html"

    def audio(self, recording: Recording) -> str | None:
        url = self.audio_urls.get(recording.id)
        return url and self.folder + url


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
        self._templates = views.environment()
        self._templates.globals |= {"layout": "site.html", "state": as_text(str(state.path))}
        self._links = _Links()
        self._written: set[Path] = set()

    def write(self, recordings: Sequence[Recording]) -> None:
        """Adds recordings to the site, and writes all of it anew from the index.

        What the index has no more is deleted. Under another's home page, nothing is written.
        """
        if not self._out.may_replace(self._home, is_released_site_file):
            return
        recordings = self._with_earlier(recordings)
        rows = {row.id: row for row in recordings if row.has_turns}
        groups = self._groups_in(rows)
        db = self._state.db
        least_confidence = self._least_confidence
        pages = Views(db, self._links, least_confidence)
        for recording in rows.values():
            self._write_recording(pages, recording, groups)

        airtimes = {row.id: self._index.airtimes(row, least_confidence) for row in rows.values()}
        doubts = {number: count_doubts(db, number, least_confidence) for number in rows}
        counted = counted_once(recordings)
        speakers = speaker_totals(
            ((number, speech) for number, speech in airtimes.items() if number in counted),
            (doubts[number] for number in counted),
        )
        # A copy that is not counted may have further names, and its page links to them.
        everyone = speaker_totals(airtimes.items(), ())
        for name, anywhere in everyone.items():
            totals = speakers.get(name, anywhere)
            heard_in = [rows[number] for number in totals.recording_ids]
            self._write_person(pages, name, heard_in, airtimes, totals=totals)
        for group in groups.values():
            heard_in = [rows[number] for number in group.recording_ids]
            self._write_person(pages, group.id, heard_in, airtimes, totals=group)

        for name in _ASSETS:
            text = (views.TEMPLATES / name).read_text(encoding="utf-8")
            self._out.write(self._folder / name, text, is_released_site_file)
        home = Views(db, replace(self._links, folder="pages/"), least_confidence)
        self._render(
            "index.html",
            self._home,
            home,
            sample_of=lambda who, ids: home.sample((rows[number] for number in ids), who),
            rows=rows,
            airtimes=airtimes,
            doubts=doubts,
            speakers=speakers.values(),
            voices=groups.values(),
            failed=[recording for recording in recordings if recording.status == "failed"],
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
        path = self._folder / self._links.recording(recording)
        if (content := read_or_none(path)) is None:
            return False
        shown = f'<p class="quiet">{escape(recording.relative)}'
        return shown.encode() in content or self._out.is_recorded(path, content)

    def _groups_in(self, rows: dict[int, Recording]) -> dict[int, VoiceGroup]:
        """The recurring voices by id, each with only its part in these recordings."""
        found = find_recurring(self._state, self._least_confidence)
        members = {group.id: group.members for group in found}
        groups = []
        for group in voice_groups(self._state.db, self._least_confidence):
            if own := [each for each in members.get(group.id, ()) if each.recording_id in rows]:
                ids = tuple(sorted({member.recording_id for member in own}))
                samples = sum(member.samples for member in own)
                groups.append(group._replace(samples=samples, recording_ids=ids))
        return {group.id: group for group in sorted(groups, key=lambda group: -group.samples)}

    def _write_recording(
        self, pages: Views, recording: Recording, groups: dict[int, VoiceGroup]
    ) -> None:
        if audio := playable(recording, self._folder, self._copy_audio):
            self._written.add(audio)
            path = os.path.relpath(audio.resolve(), self._folder.resolve())
            self._links.audio_urls[recording.id] = quote(os.fsencode(path))
        elif self._copy_audio and recording.path and recording.samples:
            self.without_audio.append(recording)
        for part in range(1, page_count(recording.samples, views.PART) + 1):
            page = self._folder / self._links.recording(recording, part)
            self._render(
                "site_recording.html", page, pages, **pages.recording(recording, part, groups)
            )

    def _write_person(
        self,
        pages: Views,
        who: str | int,
        heard_in: list[Recording],
        airtimes: Mapping[int, Airtimes],
        totals: object,
    ) -> None:
        """Writes the pages of a speaker or, by its id, a recurring voice."""

        def url(page: int) -> str:
            links = self._links
            return links.speaker(who, page) if isinstance(who, str) else links.voice(who, page)

        for number in range(1, page_count(len(heard_in), APPEARANCES_PER_PAGE) + 1):
            page = paged(heard_in, number, APPEARANCES_PER_PAGE, url)
            values = {"who": who, "totals": totals, "page": page, "airtimes": airtimes}
            self._render("site_person.html", self._folder / url(number), pages, **values)

    def _render(self, template: str, path: Path, pages: Views, /, **values: object) -> None:
        text = self._templates.get_template(template).render(pages.common() | values)
        self._out.write(path, text, is_released_site_file)
        self._written.add(path)
