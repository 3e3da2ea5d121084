"""Puts the server together, and runs it."""

import asyncio
import signal
import socket
import sqlite3
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, closing, suppress
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from streamspk.archive.export.views import TEMPLATES
from streamspk.errors import StreamspkError
from streamspk.service.protocol.addresses import netloc
from streamspk.service.server.systemd import notify
from streamspk.state.directory import State
from streamspk.web import actions, live, pages, queue
from streamspk.web.actions import endpoint
from streamspk.web.addresses import Addresses
from streamspk.web.context import Context, context_of, load_templates
from streamspk.web.guard import Guard
from streamspk.web.jobs import Jobs
from streamspk.web.on_air import OnAir
from streamspk.web.overview import Overview
from streamspk.web.sound import Sounds
from streamspk.web.tokens import Tokens

_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript"}
_ASSETS = {
    path.name: path
    for folder in (TEMPLATES, Path(__file__).with_name("assets"))
    for path in folder.iterdir()
    if path.suffix in _MEDIA_TYPES
}


async def _asset(request: Request) -> Response:
    if (path := _ASSETS.get(request.path_params["name"])) is None:
        raise HTTPException(404)
    return FileResponse(path, media_type=_MEDIA_TYPES[path.suffix])


ROUTES = [
    Route("/", pages.home),
    Route("/recordings", pages.recordings),
    Route("/people", pages.people),
    Route("/voices", pages.voices),
    Route("/recording", pages.recording),
    Route("/person", pages.person),
    Route("/voice", pages.voice),
    Route("/audio", pages.audio),
    Route("/enrolled", pages.enrolled),
    Route("/queue", queue.queue_page),
    Route("/live", live.live_page),
    Route("/caption", live.caption),
    Route("/api/events", live.event_stream),
    Route("/api/now", live.now),
    Route("/assets/{name}", _asset),
    # For the pages' own scripts.
    Route("/do/news", actions.news),
    Route("/do/names", actions.names),
    Route("/do/doubts", endpoint(queue.Wanted, queue.next_doubts), methods=["POST"]),
    Route("/do/correct", endpoint(actions.Correction, actions.correct_speech), methods=["POST"]),
    Route("/do/undo", endpoint(actions.Speech, actions.undo_speech), methods=["POST"]),
    Route("/do/name-voice", endpoint(actions.VoiceName, actions.name_voice), methods=["POST"]),
]


def _failure(request: Request, error: Exception) -> Response:
    """The cause, as JSON for programs and scripts, or else as a page."""
    match error:
        case HTTPException():
            status, cause = error.status_code, error.detail
        case sqlite3.OperationalError():
            status, cause = 503, f"the state's database: {error}"
        case _:
            status, cause = 400, str(error)
    if request.scope["path"].count("/") > 1:
        return live.json_response({"error": cause}, status)
    template = context_of(request).templates.get_template("failure.html")
    return HTMLResponse(template.render(cause=cause), status)


def application(
    path: Path, addresses: Addresses, tokens: Tokens, least_confidence: float
) -> ASGIApp:
    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[dict[str, Context]]:
        templates = load_templates(least_confidence)
        with ExitStack() as stack:
            state = stack.enter_context(State(path))
            overview = stack.enter_context(closing(Overview(path, least_confidence)))
            jobs = stack.enter_context(closing(Jobs(path, overview, least_confidence)))
            on_air = stack.enter_context(closing(OnAir(path, state.db)))
            stack.callback(asyncio.create_task(on_air.follow()).cancel)
            context = Context(
                path, least_confidence, tokens, overview, jobs, on_air, Sounds(), templates
            )
            notify("READY=1")
            yield {"context": context}

    failures = dict.fromkeys((HTTPException, StreamspkError, sqlite3.OperationalError), _failure)
    app = Starlette(routes=ROUTES, exception_handlers=failures, lifespan=lifespan)
    app.router.redirect_slashes = False
    return Guard(app, addresses, tokens)


def bind(addresses: Addresses) -> socket.socket:
    """A listening socket. Whoever connects from now on is answered once the server runs."""
    family = socket.AF_INET6 if ":" in addresses.host else socket.AF_INET
    try:
        listener = socket.create_server(
            (addresses.host, addresses.port), family=family, backlog=1024
        )
    except (OSError, UnicodeError, TypeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        where = netloc(addresses.host, addresses.port)
        raise StreamspkError(f"cannot listen on {where}: {cause}; see --listen") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class Server(uvicorn.Server):
    """Stops at once. An event stream or a paused player would hold its connection for ever."""

    def __init__(self, app: ASGIApp) -> None:
        # No log of requests: their URLs hold tokens and names.
        settings = uvicorn.Config(
            app, lifespan="on", log_config=None, access_log=False, ws="none", proxy_headers=False
        )
        super().__init__(settings)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        for server in self.servers:
            server.close()
        for connection in list(self.server_state.connections):
            connection.transport.abort()
        await super().shutdown(sockets)


def serve(
    listener: socket.socket,
    addresses: Addresses,
    tokens: Tokens,
    path: Path,
    least_confidence: float,
) -> None:
    """Runs until it is interrupted or terminated."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        Server(application(path, addresses, tokens, least_confidence)).run([listener])
