"""Who may reach the server, and what each token may do."""

import shutil

import psutil
import pytest

from streamspk import bundled
from streamspk.errors import StreamspkError
from streamspk.web.addresses import Addresses
from streamspk.web.serve import ROUTES
from streamspk.web.tokens import Right, Tokens
from tests.web.conftest import STATION
from tests.web.made import add_doubtful

LIVE = {"api/events", "api/now", "caption"}
GUARDED = {
    route.path[1:]: {} if "POST" in route.methods else None
    for route in ROUTES
    if not route.path.startswith("/assets/")
}


def test_it_listens_on_loopback_and_every_route_needs_a_token(web):
    sockets = psutil.Process(web.process.pid).net_connections("inet")
    assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}
    for path, body in GUARDED.items():
        for given in (None, "Bearer ", "Bearer é", f"Bearer {web.token[:-1]}"):
            web.ask(path, body, 401, authorization=given)


def test_the_read_only_token_reaches_only_the_live_interface(web):
    token = web.read_only_token
    for path, body in GUARDED.items():
        if path not in LIVE:
            web.ask(f"{path}?id=1&name=Ada", body, 403, authorization=f"Bearer {token}")
    for path in ("api/now", "caption"):
        answer = web.ask(f"{path}?token={token}", authorization=None)
        assert web.token not in answer.text
        assert "set-cookie" not in answer.headers


def test_the_urls_token_becomes_a_cookie_that_only_our_pages_can_use(web):
    cookie = web.ask(f"?token={web.token}", authorization=None).headers["set-cookie"]
    assert "HttpOnly" in cookie
    browser = {"authorization": None, "cookie": cookie.partition(";")[0]}
    web.ask("enrolled?name=Ada", sec_fetch_site="same-origin", sec_fetch_dest="audio", **browser)
    web.ask("people", sec_fetch_site="cross-site", sec_fetch_dest="document", **browser)
    web.ask(
        "enrolled?name=Ada",
        None,
        401,
        sec_fetch_site="same-site",
        sec_fetch_dest="audio",
        **browser,
    )
    web.ask("api/now", None, 401, origin=STATION, **browser)
    web.ask("do/doubts", {}, origin=web.base[:-1], **browser)
    web.ask("do/doubts", {}, 415, content_type="text/plain", **browser)


def test_other_hosts_and_origins_are_refused(web):
    web.ask("people", host="localhost:9")
    for host in ("other.example", "localhost.other.example", "[", ""):
        web.ask("people", None, 403, host=host)
    for origin in ("https://other.example", "null", "http://127.0.0.1:9", STATION):
        web.ask("do/doubts", {}, 403, origin=origin)
    assert web.ask("api/now", origin=STATION).headers["access-control-allow-origin"] == STATION
    web.ask("api/events", None, 204, method="OPTIONS", origin=STATION, authorization=None)


def test_only_the_audio_that_was_indexed_is_served(web, served, tmp_path):
    path = shutil.copy(bundled.GUEST, tmp_path / "was.opus")
    address = f"audio?id={add_doubtful(served, path, [(0, 1, 1, 1)], []).id}"
    web.ask(address)
    path.write_bytes(b"another file")
    for gone in (address, "audio?id=99999", "assets/..%2Fserve.py", "assets/base.html"):
        web.ask(gone, None, 404)


def test_bad_requests_get_their_cause(web):
    for path in ("recording", "recording?id=-1", f"people?page={10**30}", "caption?stream=a/b"):
        web.ask(path, None, 400)
    speech = {"recording": 1, "voice": 1}
    for body, cause in [
        (b"{", "truncated"),
        (speech | {"name": "a\0"}, "control character"),
        (speech | {"name": " "}, "1 to 100"),
        (speech | {"name": "X", "voice": 999}, "no voice"),
        (speech | {"name": "X", "stretch": [9, 5]}, "end after"),
        (speech | {"name": "X", "recording": 2**70}, "recording"),
    ]:
        assert cause in web.ask("do/correct", body, 400).json()["error"]
    web.ask("do/correct", {"run": ["no", "run"], "voice": 1, "name": "X"}, 404)
    web.ask("do/doubts", b"", 413, content_length=str(2**21))


def test_tokens_are_private_and_last_until_they_are_replaced(cli, state):
    def urls(*options):
        return cli("web", "--urls", "--state", state.path, *options).stdout

    first = urls()
    assert first == urls()
    assert (state.path / "web.tokens").stat().st_mode & 0o777 == 0o600
    running = Tokens(state.path)
    old = running.full
    assert first.splitlines()[0].endswith(f"http://127.0.0.1:10471/?token={old}")
    assert "https://radio.example/who/?token=" in urls(
        "--new-tokens", "--url", "https://Radio.example:443/who"
    )
    assert running.right_of(old) is Right.NONE


def test_a_port_that_is_taken_and_a_bad_address_are_explained(cli, web, state):
    taken = cli("web", "--listen", f"127.0.0.1:{web.port}", "--state", state.path, status=1)
    assert "cannot listen" in taken.stderr and not taken.stdout
    assert "HOST:PORT" in cli("web", "--listen", "8000", "--state", state.path, status=2).stderr


def test_beyond_loopback_it_answers_only_to_its_own_names():
    local = Addresses.parse("127.0.0.1:80", None, [])
    assert not local.admits_host("192.0.2.7:80")
    wide = Addresses.parse("0.0.0.0:80", "https://radio.example/who/", [])
    assert not wide.is_loopback
    assert wide.admits_host("192.0.2.7:80") and wide.admits_host("Radio.example")
    assert not wide.admits_host("other.example")
    assert wide.is_own_origin("https://radio.example", "127.0.0.1:80")
    assert not wide.is_own_origin("https://radio.ex", "127.0.0.1:80")
    for bad in ("*", "radio.example", "ftp://radio.example", "https://a b", "https://a:x"):
        with pytest.raises(StreamspkError, match="expected a URL"):
            Addresses.parse("127.0.0.1:80", None, [bad])
