"""What the pages' scripts ask for: corrections, names for voices, and news."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Any, TypeVar

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from streamspk.archive import places
from streamspk.archive.amend import amend, of_turn
from streamspk.archive.correct import correct, stored_name, undo
from streamspk.archive.export.views import plural
from streamspk.archive.places import Moment, Place, Voice
from streamspk.names import checked_name
from streamspk.state.directory import State
from streamspk.store.index import recordings, review, turns
from streamspk.store.index.rows import Recording, StoredTurn
from streamspk.web import jobs
from streamspk.web.context import Context, context_of, get_recording
from streamspk.web.live import json_response

Whole = Annotated[int, msgspec.Meta(ge=0, le=2**62)]
Body = TypeVar("Body")


class Speech(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Speech in a recording: a stretch, some turns of a voice, or else all of that voice.

    Times are samples. A run that is in its first turn has no id yet, and goes by `run`:
    its stream and its run's id.
    """

    recording: Whole = 0
    run: tuple[str, str] | None = None
    voice: Whole | None = None
    turns: tuple[tuple[Whole, Whole], ...] = ()
    stretch: tuple[Whole, Whole] | None = None


class Correction(Speech, frozen=True, kw_only=True):
    """Gives the speech a name, or "unknown". With `force`, it only learns what was refused."""

    name: str
    learn: bool = False
    force: bool = False


class VoiceName(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Enrolls a recurring voice."""

    id: Whole
    name: str
    force: bool = False


def endpoint(
    kind: type[Body], action: Callable[[Context, Body], Any]
) -> Callable[[Request], Awaitable[Response]]:
    """A handler that reads JSON, acts in a thread, and answers with JSON."""

    async def handle(request: Request) -> Response:
        try:
            body = msgspec.json.decode(await request.body(), type=kind)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise HTTPException(400, str(error)) from None
        return json_response(await run_in_threadpool(action, context_of(request), body))

    return handle


def _recording(state: State, speech: Speech) -> Recording:
    if speech.run is None:
        return get_recording(state, speech.recording)
    found = review.run_recording(state.db, *speech.run)
    if found is None and review.is_open_run(state.db, *speech.run):
        found = recordings.live_recording(state.db, *speech.run)
    return get_recording(state, found or 0)


def _place(speech: Speech) -> Place | None:
    if speech.stretch:
        return places.stretch(*speech.stretch)
    if speech.voice is None:
        return None
    if len(speech.turns) == 1:
        return Moment(speech.turns[0][0], voice=speech.voice)
    return Voice(speech.voice)


def _as_shown(state: State, recording: Recording, speech: Speech) -> list[StoredTurn]:
    """The turns that the page means, if they still are as it shows them."""
    if not speech.turns:
        return []
    span = min(speech.turns)[0], max(speech.turns)[0]
    stored = turns.stored(state.db, recording.id, span, speech.voice)
    found = [turn for turn in stored if turn[:2] in speech.turns and not turn.is_removed]
    # An answer about many turns at once must not overrule a person's word on one of them.
    is_overruling = len(found) > 1 and any(turn.correction_id for turn in found)
    if len(found) != len(speech.turns) or is_overruling:
        raise HTTPException(409, "These turns have changed meanwhile, and were left as they are.")
    return found


def correct_speech(context: Context, asked: Correction) -> dict[str, Any]:
    if (place := _place(asked)) is None:
        raise HTTPException(400, "give a voice or a stretch")
    with context.state() as state, state.transaction():
        recording = _recording(state, asked)
        name = stored_name(state, asked.name)
        count = 0
        if not asked.force:
            shown = _as_shown(state, recording, asked)
            if len(shown) > 1:
                count = len(amend(state, recording, [of_turn(turn, name) for turn in shown]))
            else:
                count = len(correct(state, recording, place, name, False, context.least_confidence))
    answer: dict[str, Any] = {"name": name, "recording": recording.id}
    if isinstance(place, Voice) and recording.run:
        answer["message"] = f"This voice is now {name or 'unknown'}."
    elif not asked.force:
        verb = "is" if count <= 1 else "are"
        answer["message"] = f"{plural(count or 1, 'turn')} {verb} now {name or 'unknown'}."
    if name and asked.learn:
        answer["job"] = context.jobs.start(jobs.teach, recording, place, name, asked.force)
    return answer


def undo_speech(context: Context, asked: Speech) -> dict[str, Any]:
    """Withdraws the corrections of some speech or, if none is given, the recording's last."""
    with context.state() as state, state.transaction():
        recording = _recording(state, asked)
        if len(asked.turns) > 1:
            stored = turns.stored(state.db, recording.id, voice=asked.voice)
            ids = {turn.correction_id for turn in stored if turn[:2] in asked.turns}
            withdrawn = set(filter(None, ids))
            amend(state, recording, withdrawn=withdrawn)
            count = len(withdrawn)
        else:
            count = undo(state, recording, _place(asked))
    return {"message": f"Withdrew the correction{f' of {count:,} turns' if count > 1 else ''}."}


def name_voice(context: Context, asked: VoiceName) -> dict[str, Any]:
    name = checked_name(asked.name)
    with context.state() as state:
        state.index().group_members(asked.id)
    return {"job": context.jobs.start(jobs.name_group, asked.id, name, asked.force)}


def names(request: Request) -> Response:
    """Everyone who has a name, to choose from."""
    return json_response(sorted(context_of(request).overview.totals().speakers))


def news(request: Request) -> Response:
    """What an open page asks every second: whether to load itself again, and how its jobs are."""
    context = context_of(request)
    overview = context.overview
    context.jobs.keep_up(shows_groups="groups" in request.query_params)
    busy = None
    if overview.has_stale_names:
        busy = "Matching voices"
    elif overview.share_counted < 1:
        busy = f"Counting, {overview.share_counted:.0%}"
    elif context.jobs.is_grouping and not context.jobs.has_grouped:
        busy = "Grouping voices"
    outcomes = {job: context.jobs.outcome(job) for job in request.query_params.getlist("job")}
    return json_response({"version": overview.version, "busy": busy, "jobs": outcomes})
