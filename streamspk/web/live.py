"""The live pages, and the interface for programs: `/api/events` and `/api/now`."""

import asyncio
from collections.abc import AsyncIterator, Callable
from typing import Any, NamedTuple

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response, StreamingResponse

from streamspk import events
from streamspk.archive.export.doubts import ShownTurn, shown_turns
from streamspk.archive.export.views import paged
from streamspk.archive.places import parse_voice
from streamspk.store.index import recordings, review
from streamspk.store.index.rows import Recording
from streamspk.units import RATE
from streamspk.web.context import Context, Page, context_of, number, url
from streamspk.web.on_air import Now, OnAir, StreamNow

MAX_SUBSCRIBERS = 500
_KEEP_ALIVE_S = 15  # proxies close a connection that stays silent
_STREAMS_PER_PAGE = 24
_LATEST_TURNS = 6
_LATEST_SAMPLES = 900 * RATE


def json_response(content: Any, status: int = 200) -> Response:
    return Response(msgspec.json.encode(content), status, media_type="application/json")


async def now(request: Request) -> Response:
    found = context_of(request).on_air.now()
    if wanted := request.query_params.getlist("stream"):
        found.streams = [each for each in found.streams if each.stream in wanted]
    return json_response(found)


async def event_stream(request: Request) -> Response:
    on_air = context_of(request).on_air
    on_air.catch_up()
    next_seq = number(request, "from_seq", on_air.seq + 1) or 1
    if last := request.headers.get("last-event-id", "").strip():
        if not (last.isascii() and last.isdigit() and len(last) < 19):
            raise HTTPException(400, "Last-Event-ID must be an event's `seq`")
        next_seq = int(last) + 1
    if next_seq > on_air.seq + 1:
        raise HTTPException(409, f"event {next_seq} is not next: the journal ends at {on_air.seq}")
    if on_air.subscribers >= MAX_SUBSCRIBERS:
        raise HTTPException(503, f"there are {MAX_SUBSCRIBERS} subscribers, which is the limit")
    # An id with no event makes a client resume from here, even if it has had no event yet.
    opening = "" if last or "from_seq" in request.query_params else f"id: {next_seq - 1}\n"
    messages = _messages(on_air, next_seq, _filter(request), f"retry: 1000\n{opening}\n")
    headers = {"x-accel-buffering": "no"}  # for nginx
    return StreamingResponse(messages, headers=headers, media_type="text/event-stream")


def _filter(request: Request) -> Callable[[bytes], bool]:
    kinds = set(request.query_params.getlist("type"))
    streams = set(map(events.check_stream_name, request.query_params.getlist("stream")))
    if unknown := sorted(kinds.difference(events.TYPES)):
        known = ", ".join(events.TYPES)
        raise HTTPException(400, f"there is no event type {unknown[0]!r}; there are {known}")

    def is_wanted(body: bytes) -> bool:
        if not kinds and not streams:
            return True
        event = events.decode(body)
        return event.type in (kinds or events.TYPES) and (not streams or event.stream in streams)

    return is_wanted


async def _messages(
    on_air: OnAir, next_seq: int, is_wanted: Callable[[bytes], bool], opening: str
) -> AsyncIterator[bytes]:
    """Each subscriber reads the journal at its own pace, so a slow one holds up nobody."""
    on_air.subscribers += 1
    clock = asyncio.get_running_loop().time
    try:
        yield opening.encode()
        sent_at = clock()
        while True:
            text = b""
            if await on_air.wait_for(next_seq, sent_at + _KEEP_ALIVE_S - clock()):
                rows = on_air.read(next_seq)
                first_seq = rows[0][0] if rows else on_air.seq + 1
                if first_seq > next_seq:
                    notice = (first_seq - 1, next_seq, first_seq)
                    text = (
                        b'id: %d\nevent: pruned\ndata: {"asked_seq":%d,"first_seq":%d}\n\n' % notice
                    )
                text += b"".join(b"id: %d\ndata: %s\n\n" % row for row in rows if is_wanted(row[1]))
                next_seq = first_seq + len(rows)
            if text or clock() >= sent_at + _KEEP_ALIVE_S:
                yield text or b":\n\n"
                sent_at = clock()
            await asyncio.sleep(0)  # a long replay lets others in
    finally:
        on_air.subscribers -= 1


class _Card(NamedTuple):
    """A stream on the live page. `voice` is the number of an unknown voice that is speaking."""

    now: StreamNow
    recording: Recording | None
    voice: int | None
    turns: list[ShownTurn]


def _card(page: Page, now: StreamNow) -> _Card:
    db = page.state.db
    found = now.run and review.run_recording(db, now.stream, now.run)
    voice = parse_voice(now.label) if now.label and not now.speaker else None
    card = _Card(now, None, voice and voice.number, [])
    for recording in recordings.by_ids(db, [found] if found else []):
        span = (recording.samples - _LATEST_SAMPLES, review.ALL_OF_IT[1])
        turns = shown_turns(db, recording.id, page.context.least_confidence, span)
        return card._replace(recording=recording, turns=turns[::-1][:_LATEST_TURNS])
    return card


def _live_page(context: Context, found: Now, page_number: int) -> Response:
    streams = sorted(found.streams, key=lambda each: each.state == "ended")
    shown = paged(streams, page_number, _STREAMS_PER_PAGE, lambda n: url("live", page=n))
    with context.page() as page:
        cards = [_card(page, each) for each in shown.items]
        token = context.tokens.read_only
        return page.render("live.html", now=found, page=shown, cards=cards, token=token)


async def live_page(request: Request) -> Response:
    context = context_of(request)
    found = context.on_air.now()
    return await run_in_threadpool(_live_page, context, found, number(request, "page", 1))


async def caption(request: Request) -> Response:
    context = context_of(request)
    stream = request.query_params.get("stream")
    values = {
        "stream": stream and events.check_stream_name(stream),
        "streams": context.on_air.now().streams,
        "token": context.tokens.read_only,
    }
    return HTMLResponse(context.templates.get_template("caption.html").render(values))
