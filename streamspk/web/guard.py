"""What every request must pass: its host, its origin and its token."""

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from streamspk.web.addresses import Addresses
from streamspk.web.tokens import Right, Tokens

_LIVE_PATHS = {"/api/events", "/api/now", "/caption"}
_MAX_BODY_BYTES = 1 << 20
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; style-src-attr 'unsafe-inline';"
    " media-src 'self'; connect-src 'self'; img-src data:; form-action 'self'; base-uri 'none';"
    " frame-ancestors"
)


class Guard:
    """Refuses a request, or passes it on and adds the headers that confine its answer."""

    def __init__(self, app: ASGIApp, addresses: Addresses, tokens: Tokens) -> None:
        self._app = app
        self._addresses = addresses
        self._tokens = tokens

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        request = Request(scope)
        answer = self._refusal(request)

        async def send_confined(message: Message) -> None:
            if message["type"] == "http.response.start":
                self._confine(request, MutableHeaders(scope=message), is_admitted=not answer)
            await send(message)

        await (answer or self._app)(scope, receive, send_confined)

    def _is_reader(self, request: Request) -> bool:
        """Whether it is for the live interface, from a site that may read that."""
        origin = request.headers.get("origin")
        return origin in self._addresses.readers and request.scope["path"] in _LIVE_PATHS

    def _refusal(self, request: Request) -> Response | None:
        headers = request.headers
        path = request.scope["path"]
        host = headers.get("host", "")
        if not self._addresses.admits_host(host):
            return PlainTextResponse("Unknown host. Behind a proxy, give --url.\n", 403)
        origin = headers.get("origin")
        is_own = origin is None or self._addresses.is_own_origin(origin, host)
        if not is_own and not self._is_reader(request):
            return PlainTextResponse("Pages of another origin need --allow-origin.\n", 403)
        if request.method == "OPTIONS" and not is_own:
            allowed = {"access-control-allow-headers": "authorization, last-event-id"}
            return Response(status_code=204, headers=allowed)
        if path.startswith("/assets/"):
            return None
        right = self._right(request, is_own)
        if right is Right.NONE:
            text = "Open the URL that `streamspk web` prints, with its token.\n"
            return PlainTextResponse(text, 401, {"www-authenticate": "Bearer"})
        if right < Right.ALL and path not in _LIVE_PATHS:
            return PlainTextResponse("This token is only for captions and events.\n", 403)
        if request.method == "POST":
            # No form can send JSON, so not even a browser that leaves Origin out can be misused.
            if headers.get("content-type", "").partition(";")[0] != "application/json":
                return PlainTextResponse("Send application/json.\n", 415)
            if int(headers.get("content-length", _MAX_BODY_BYTES + 1)) > _MAX_BODY_BYTES:
                return PlainTextResponse("Send a Content-Length of at most 1 MiB.\n", 413)
        return None

    def _right(self, request: Request, is_own: bool) -> Right:
        """By the token in the header, else in the query, else in the cookie."""
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        token = token.strip() if scheme.lower() == "bearer" else ""
        token = token or request.query_params.get("token", "")
        fetched_by = request.headers.get("sec-fetch-site", "none")
        is_embedded = request.headers.get("sec-fetch-dest", "document") != "document"
        if not token and is_own and (fetched_by == "same-origin" or not is_embedded):
            token = request.cookies.get(self._tokens.cookie_name, "")
        return self._tokens.right_of(token)

    def _confine(self, request: Request, headers: MutableHeaders, is_admitted: bool) -> None:
        path = request.scope["path"]
        framers = self._addresses.readers if path == "/caption" else ()
        headers["content-security-policy"] = " ".join((_POLICY, "'self'", *sorted(framers)))
        headers["x-content-type-options"] = "nosniff"
        headers["referrer-policy"] = "same-origin"
        headers.setdefault("cache-control", "no-store")
        if self._is_reader(request):
            headers["access-control-allow-origin"] = request.headers["origin"]
        token = request.query_params.get("token")
        if is_admitted and token and self._tokens.right_of(token) is Right.ALL:
            # A tunnel to loopback is not https, and needs its cookie too.
            public = self._addresses.public or ""
            is_tls = public.startswith(f"https://{request.headers['host']}/")
            flags = f"Path=/; HttpOnly; SameSite=Lax{'; Secure' if is_tls else ''}"
            headers.append("set-cookie", f"{self._tokens.cookie_name}={token}; {flags}")
