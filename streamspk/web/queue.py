"""The queue: the doubts of the whole archive, the most pressing first."""

import sqlite3
from collections.abc import Iterator
from typing import Any

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from streamspk.archive.export.doubts import Doubt, find_doubts, worth_hearing
from streamspk.archive.export.views import title_of
from streamspk.store.index import review
from streamspk.store.index.rows import Recording
from streamspk.web.context import Context, Page, ServedLinks, context_of, get_recording, number, url
from streamspk.web.overview import Totals

BATCH = 25
_WITHOUT_AUDIO = 200  # recordings that are passed over in one answer, before they are offered


class Wanted(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Asks for the next doubts: of everyone and everywhere, or of one person or recording."""

    person: str | None = None
    recording: int | None = None
    seen: frozenset[str] = frozenset()  # the keys of those that the page has


def _key(recording: Recording, doubt: Doubt) -> str:
    """The same in a repeat of the broadcast, which one answer settles too."""
    return f"{recording.content_id}-{doubt.turns[0].voice}-{doubt.turns[0].start}"


def _places(totals: Totals, wanted: Wanted) -> tuple[list[tuple[float, Recording]], int]:
    """The recordings that have wanted doubts, the most pressing first, and how many there are."""
    places = []
    count = 0
    doubts = totals.doubts
    if wanted.recording is not None:
        doubts = {wanted.recording: totals.doubts_of(wanted.recording)}
    for recording_id, doubted in doubts.items():
        highest = 0.0
        for name, (number_of, priority) in doubted.items():
            if wanted.person is None or name == wanted.person:
                count += number_of
                highest = max(highest, priority)
        if highest:
            places.append((highest, totals.rows[recording_id]))
    return sorted(places, key=lambda place: -place[0]), count


def _with_audio_first(places: list[tuple[float, Recording]]) -> Iterator[tuple[float, Recording]]:
    missing: list[tuple[float, Recording]] = []
    for priority, recording in places:
        if len(missing) < _WITHOUT_AUDIO and ServedLinks().audio(recording) is None:
            missing.append((0, recording))
        else:
            yield priority, recording
    yield from missing


def _most_pressing(
    db: sqlite3.Connection,
    places: list[tuple[float, Recording]],
    wanted: Wanted,
    least_confidence: float,
) -> list[tuple[Recording, Doubt]]:
    """Reads recordings until the next one's best doubt could not be in the batch.

    While the totals are behind, many may seem to have one, and only some are read.
    """
    best: dict[str, tuple[Recording, Doubt]] = {}
    for read, (highest, recording) in enumerate(_with_audio_first(places)):
        lowest = min((doubt.priority for _, doubt in best.values()), default=0)
        if len(best) == BATCH and (highest <= lowest or read >= 2 * BATCH + len(wanted.seen)):
            break
        for doubt in find_doubts(db, recording.id, least_confidence):
            key = _key(recording, doubt)
            if key not in wanted.seen and wanted.person in (None, doubt.candidate):
                ranked = doubt if highest else doubt._replace(priority=0)
                best.setdefault(key, (recording, ranked))
        best = dict(sorted(best.items(), key=lambda item: -item[1][1].priority)[:BATCH])
    return list(best.values())


def _question(page: Page, recording: Recording, doubt: Doubt, has_clips: bool) -> dict[str, Any]:
    """A doubt as queue.js shows it. The turn that is best to judge by comes first."""
    turns = sorted(doubt.turns, key=worth_hearing, reverse=True)
    return {
        "key": _key(recording, doubt),
        "recording": recording.id,
        "title": title_of(recording),
        "audio": ServedLinks().audio(recording),
        "voice": turns[0].voice,
        "candidate": doubt.candidate,
        "colour": page.views.cast.speaker(doubt.candidate).colour,
        "enrolled": url("enrolled", name=doubt.candidate) if has_clips else None,
        "turns": [
            {
                "start": turn.start,
                "end": turn.end,
                "is_named": turn.speaker is not None,
                "confidence": turn.confidence,
                "url": page.views.place(recording, turn.start),
            }
            for turn in turns
        ],
    }


def next_doubts(context: Context, wanted: Wanted) -> dict[str, Any]:
    """A batch of questions, and the number of all that are open, once that is known."""
    totals = context.overview.totals()
    places, count = _places(totals, wanted)
    with context.page() as page:
        db = page.state.db
        with_clips = review.with_clips(db)
        questions = [
            _question(page, recording, doubt, doubt.candidate in with_clips)
            for recording, doubt in _most_pressing(db, places, wanted, context.least_confidence)
        ]
    return {"questions": questions, "count": None if totals.is_partial else count}


def queue_page(request: Request) -> Response:
    with context_of(request).page() as page:
        asked = number(request, "recording", 0)
        recording = get_recording(page.state, asked) if asked else None
        person = request.query_params.get("person")
        return page.render("queue.html", recording=recording, person=person)
