"""What the server's handlers share."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import jinja2
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse

from streamspk.archive.export.views import Views, environment
from streamspk.archive.search.excerpts import source_of
from streamspk.state.directory import State
from streamspk.store.database import set_lock_wait, snapshot
from streamspk.store.index import recordings
from streamspk.store.index.rows import Recording
from streamspk.web.jobs import Jobs
from streamspk.web.on_air import OnAir
from streamspk.web.overview import Overview
from streamspk.web.sound import Sounds
from streamspk.web.tokens import Tokens

_LOCK_WAIT_S = 20


def url(path: str, **query: object) -> str:
    """An address within the server. It is relative, so that a proxy may add a prefix."""
    given = {key: value for key, value in query.items() if value}
    return f"{path}?{urlencode(given)}" if given else path


class ServedLinks:
    """The server's addresses. They hold ids and names, and never a file's path."""

    def speaker(self, name: str, page: int = 1) -> str:
        return url("person", name=name, page=page > 1 and page)

    def voice(self, group_id: int, page: int = 1) -> str:
        return url("voice", id=group_id, page=page > 1 and page)

    def recording(self, recording: Recording, part: int = 1) -> str:
        return url("recording", id=recording.id, part=part > 1 and part)

    def audio(self, recording: Recording) -> str | None:
        if not recording.samples or source_of(recording) is None:
            return None
        return url("audio", id=recording.id)


def load_templates(least_confidence: float) -> jinja2.Environment:
    """The templates, compiled now so that the first page need not wait for that."""
    templates = environment(Path(__file__).with_name("templates"))
    templates.globals |= {"layout": "app.html", "assets": "assets/", "home": "./", "url": url}
    templates.globals |= {"queue_url": partial(url, "queue"), "least_confidence": least_confidence}
    for name in templates.list_templates(["html"]):
        templates.get_template(name)
    return templates


class ServedState(State):
    """A state whose names a job matches after a change of speakers, and not whoever comes next."""

    def update_index(self) -> None:
        """For a few seconds, voices may keep the names that they had. The pages say so."""


@dataclass
class Context:
    """The server's parts."""

    path: Path
    least_confidence: float
    tokens: Tokens
    overview: Overview
    jobs: Jobs
    on_air: OnAir
    sounds: Sounds
    templates: jinja2.Environment

    @contextmanager
    def state(self) -> Iterator[State]:
        """The state, for one request in one thread."""
        with ServedState(self.path) as state:
            set_lock_wait(state.db, _LOCK_WAIT_S)
            yield state

    @contextmanager
    def page(self) -> Iterator["Page"]:
        with self.overview.giving_way(), self.state() as state, snapshot(state.db):
            yield Page(self, state, Views(state.db, ServedLinks(), self.least_confidence))


@dataclass
class Page:
    """A page in the making, which sees the index as it was at one time."""

    context: Context
    state: State
    views: Views

    def render(self, template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
        found = self.context.templates.get_template(template)
        return HTMLResponse(found.render(self.views.common() | values), status)


def context_of(request: Request) -> Context:
    context: Context = request.state.context
    return context


def number(request: Request, name: str, default: int | None = None) -> int:
    """A whole number from the query."""
    text = request.query_params.get(name, str(default))
    if not (text.isascii() and text.isdigit() and len(text) < 19):
        raise HTTPException(400, f"`{name}` must be a whole number")
    return int(text)


def get_recording(state: State, recording_id: int) -> Recording:
    for row in recordings.by_ids(state.db, [recording_id]):
        if row.has_turns:
            return row
    raise HTTPException(404, "This recording is not in the index.")
