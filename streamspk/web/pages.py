"""The archive's pages and audio."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from typing import TypeVar

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from streamspk.archive.export.people import SpeakerTotals, VoiceGroup, voice_groups
from streamspk.archive.export.views import APPEARANCES_PER_PAGE, Paged, Sample, paged, searchable
from streamspk.store.index import review
from streamspk.store.index.rows import Recording
from streamspk.store.speakers import find_person, find_speaker
from streamspk.web import sound
from streamspk.web.context import Page, ServedLinks, context_of, get_recording, number, url
from streamspk.web.overview import Totals

_ROWS = 50
_ROWS_AT_HOME = 8
_TRIED_FOR_A_SAMPLE = 5  # recordings

T = TypeVar("T")


def _matcher(request: Request) -> Callable[[str], bool]:
    """Tests whether `searchable` text has every word of the search."""
    wanted = set(searchable(request.query_params.get("q", "")[:200]).split())
    return lambda words: all(map(words.__contains__, wanted))


def _paged(request: Request, items: Sequence[T]) -> Paged[T]:
    kept = {key: request.query_params.get(key) for key in ("q", "order")}
    path = request.scope["path"].lstrip("/")
    return paged(items, number(request, "page", 1), _ROWS, lambda n: url(path, **kept, page=n))


def _sampler(page: Page, totals: Totals) -> Callable[[str | int, Sequence[int]], Sample | None]:
    """Gives a speaker's enrolled voice or, for anyone else, a turn from these recordings."""
    with_clips = review.with_clips(page.state.db)

    def sample_of(who: str | int, recording_ids: Sequence[int]) -> Sample | None:
        if who in with_clips:
            return Sample(url("enrolled", name=who))
        files = (row for n in recording_ids if (row := totals.rows.get(n)) and row.path)
        return page.views.sample(islice(files, _TRIED_FOR_A_SAMPLE), who)

    return sample_of


def _ordered(totals: Totals, rows: list[Recording], order: str | None) -> list[Recording]:
    rows.sort(key=lambda row: (row.name, row.channel))
    if order == "newest":
        rows.sort(key=lambda row: (row.aired or 0, row.id), reverse=True)
    elif order == "doubts":
        counts = {n: sum(each.doubts for each in own.values()) for n, own in totals.doubts.items()}
        rows.sort(key=lambda row: -counts.get(row.id, 0))
    return rows


def home(request: Request) -> Response:
    context = context_of(request)
    totals = context.overview.totals()
    with context.page() as page:
        return page.render(
            "home.html",
            totals=totals,
            rows=_ROWS_AT_HOME,
            speakers=list(totals.speakers.values()),
            voices=context.overview.groups,
            recordings=_ordered(totals, list(totals.rows.values()), "newest"),
            sample_of=_sampler(page, totals),
        )


def recordings(request: Request) -> Response:
    context = context_of(request)
    totals = context.overview.totals()
    matches = _matcher(request)
    found = [row for row in totals.rows.values() if matches(totals.words(row))]
    shown = _paged(request, _ordered(totals, found, request.query_params.get("order")))
    with context.page() as page:
        return page.render("recordings.html", totals=totals, page=shown, query=request.query_params)


def people(request: Request) -> Response:
    context = context_of(request)
    totals = context.overview.totals()
    matches = _matcher(request)
    shown = _paged(
        request, [own for name, own in totals.speakers.items() if matches(searchable(name))]
    )
    with context.page() as page:
        values = {"page": shown, "query": request.query_params}
        return page.render("people.html", sample_of=_sampler(page, totals), **values)


def voices(request: Request) -> Response:
    context = context_of(request)
    totals = context.overview.totals()
    groups = context.overview.groups
    if request.query_params.get("q", "").strip():
        matches = _matcher(request)
        heard_in = {row.id for row in totals.rows.values() if matches(totals.words(row))}

        def is_found(group: VoiceGroup) -> bool:
            is_named = matches(searchable(f"voice {group.id} {group.closest or ''}"))
            return is_named or not heard_in.isdisjoint(group.recording_ids)

        groups = list(filter(is_found, groups))
    with context.page() as page:
        values = {"page": _paged(request, groups), "query": request.query_params}
        return page.render("voices.html", sample_of=_sampler(page, totals), **values)


def recording(request: Request) -> Response:
    with context_of(request).page() as page:
        found = get_recording(page.state, number(request, "id"))
        values = page.views.recording(found, number(request, "part", 1))
        with_clips = sorted(review.with_clips(page.state.db))
        return page.render("app_recording.html", with_clips=with_clips, **values)


def _person_page(
    request: Request, page: Page, totals: Totals, who: str | int, own: SpeakerTotals | VoiceGroup
) -> Response:
    heard_in = [totals.rows[n] for n in own.recording_ids if n in totals.rows]
    links = ServedLinks()
    address = partial(links.speaker, who) if isinstance(who, str) else partial(links.voice, who)
    ordered = _ordered(totals, heard_in, "newest")
    return page.render(
        "app_person.html",
        who=who,
        totals=own,
        page=paged(ordered, number(request, "page", 1), APPEARANCES_PER_PAGE, address),
        airtimes=totals.airtimes,
        sample_of=_sampler(page, totals),
    )


def person(request: Request) -> Response:
    context = context_of(request)
    totals = context.overview.totals()
    with context.page() as page:
        found = find_person(page.state.db, request.query_params.get("name", ""))
        if found is None:
            raise HTTPException(404, "Nobody has this name.")
        own = totals.speakers.get(found.name, SpeakerTotals(found.name))
        return _person_page(request, page, totals, found.name, own)


def voice(request: Request) -> Response:
    context = context_of(request)
    totals = context.overview.totals()
    with context.page() as page:
        db = page.state.db
        asked = number(request, "id")
        # An id from an earlier grouping finds that voice's group.
        for group in voice_groups(
            db, context.least_confidence, review.group_of(db, asked) or asked
        ):
            return _person_page(request, page, totals, group.id, group)
    raise HTTPException(404, "This voice has been named, or recurs no more.")


def audio(request: Request) -> Response:
    context = context_of(request)
    with context.state() as state:
        found = get_recording(state, number(request, "id"))
    return context.sounds.recording(request, found)


def enrolled(request: Request) -> Response:
    with context_of(request).state() as state:
        speaker = find_speaker(state.db, request.query_params.get("name", ""))
        return sound.enrolled_voice(request, review.flacs(state.db, speaker.id) if speaker else ())
