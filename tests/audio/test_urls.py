"""Audio from the network, served on loopback. What FFmpeg makes of it differs by PyAV release."""

import base64
import functools
import shutil
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from typing import NamedTuple

import numpy as np
import pytest

from streamspk.audio.containers import shown
from streamspk.audio.input.tapes import KEPT_BYTES
from streamspk.audio.media import Media, read_audio
from streamspk.errors import StreamspkError
from streamspk.units import RATE
from tests.audio.encode import encode
from tests.audio.sound import assert_same_sound, read

TITLE_INTERVAL_BYTES = 8192
OPENSSL_CONFIG = """
[req]
prompt = no
distinguished_name = name
x509_extensions = extensions
[name]
CN = 127.0.0.1
[extensions]
subjectAltName = IP:127.0.0.1
basicConstraints = critical, CA:TRUE
"""


class Certificate(NamedTuple):
    file: Path
    key: Path


def self_signed(folder):
    """A new certificate for 127.0.0.1."""
    if shutil.which("openssl") is None:
        pytest.skip("openssl is not installed")
    made = Certificate(file=folder / "certificate.pem", key=folder / "key.pem")
    config = folder / "openssl.cnf"
    config.write_text(OPENSSL_CONFIG, encoding="ascii")
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-config", config]
    subprocess.run([*command, "-out", made.file, "-keyout", made.key], check=True)
    return made


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    return self_signed(tmp_path_factory.mktemp("tls"))


@contextmanager
def serving(handler, certificate=None):
    """Runs a server on a free port, and gives its URL. With a certificate it speaks https."""
    # Not an HTTPServer, which looks up its own host name.
    with ThreadingTCPServer(("127.0.0.1", 0), handler) as server:
        server.daemon_threads = True
        scheme = "http"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate.file, certificate.key)
            server.socket = context.wrap_socket(server.socket, server_side=True)
            scheme = "https"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"{scheme}://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


def files_in(folder):
    """A handler that serves a folder."""
    return functools.partial(SimpleHTTPRequestHandler, directory=folder)


def radio(status_line, mp3):
    """A handler that broadcasts as Icecast and Shoutcast do: no length, and titles in the audio."""
    title = b"StreamTitle='The news';".ljust(32, b"\0")
    title_block = bytes([len(title) // 16]) + title
    starts = range(0, len(mp3), TITLE_INTERVAL_BYTES)
    pieces = [mp3[start : start + TITLE_INTERVAL_BYTES] for start in starts]

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            head = [status_line, "Content-Type: audio/mpeg", "icy-name: Radio"]
            body = mp3
            if self.headers["Icy-MetaData"] == "1":
                head.append(f"icy-metaint: {TITLE_INTERVAL_BYTES}")
                body = title_block.join(pieces)
            self.wfile.write("\r\n".join(head).encode() + b"\r\n\r\n" + body)

    return Handler


def write_playlist(folder, speech):
    """Writes the finished HLS playlist `live.m3u8`, and its segments."""
    encode(folder / "live.m3u8", speech, "aac", options={"hls_list_size": "0"})


@pytest.mark.parametrize("name", ["a.mp3", "live.m3u8"])
@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_file_and_a_playlist_are_read(tmp_path, speech, request, monkeypatch, scheme, name):
    encode(tmp_path / "a.mp3", speech, "libmp3lame")
    write_playlist(tmp_path, speech)
    certificate = None
    if scheme == "https":
        certificate = request.getfixturevalue("certificate")
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate.file))
    with serving(files_in(tmp_path), certificate) as url:
        assert_same_sound(read_audio(f"{url}/{name}"), speech)


@pytest.mark.parametrize("name", ["a.mp3", "live.m3u8"])
def test_a_server_with_an_unknown_certificate_is_refused(
    tmp_path, speech, certificate, monkeypatch, name
):
    encode(tmp_path / "a.mp3", speech, "libmp3lame")
    write_playlist(tmp_path, speech)
    monkeypatch.setenv("SSL_CERT_FILE", str(self_signed(tmp_path).file))
    with serving(files_in(tmp_path), certificate) as url, pytest.raises(StreamspkError):
        read_audio(f"{url}/{name}")


@pytest.mark.parametrize(
    "status_line", ["HTTP/1.0 200 OK", "ICY 200 OK"], ids=["icecast", "shoutcast"]
)
def test_a_radio_station_has_no_length_and_its_titles_are_not_played(tmp_path, speech, status_line):
    no_headers = {"write_xing": "0", "id3v2_version": "0"}
    mp3 = encode(tmp_path / "a.mp3", speech, "libmp3lame", options=no_headers)
    with serving(radio(status_line, mp3.read_bytes())) as url, Media(f"{url}/live") as media:
        # By these two, `send` tells a broadcast, which it reconnects to, from a file.
        assert media.size is None
        assert media.expected_s is None
        chunks = []
        with pytest.raises(StreamspkError, match="the connection was lost"):
            for chunk in media.chunks():
                chunks.append(chunk)
    got = np.concatenate(chunks)
    assert media.damage is None
    assert_same_sound(got, speech)
    np.testing.assert_array_equal(got, read_audio(mp3))


def test_a_file_on_a_server_has_a_length(tmp_path, speech):
    mp3 = encode(tmp_path / "a.mp3", speech, "libmp3lame")
    with serving(files_in(tmp_path)) as url, Media(f"{url}/a.mp3") as media:
        assert media.size == mp3.stat().st_size
        assert media.expected_s == pytest.approx(8, abs=0.2)


def site(pages):
    """A handler that gives each path's bytes, or its (status, headers). It honours ranges."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            page = pages.get(self.path, (404, {}))
            page = page(self.headers) if callable(page) else page
            body = b""
            if isinstance(page, bytes):
                first, last = self.headers["Range"].removeprefix("bytes=").split("-")
                body = page[int(first) : int(last or len(page)) + 1]
                page = (206, {})
            self.send_response(page[0])
            for name, value in {"Content-Length": len(body), **page[1]}.items():
                self.send_header(name, str(value))
            self.end_headers()
            with suppress(ConnectionError):
                self.wfile.write(body)

    return Handler


def hls_pages(folder, speech, prefix="/", **options):
    """The pages of a finished HLS playlist `live.m3u8`, whose segments have no suffix."""
    encode(folder / "live.m3u8", speech, "aac", options={"hls_list_size": "0", **options})
    pages = {prefix + path.stem: path.read_bytes() for path in folder.glob("*.ts")}
    return pages | {f"{prefix}live.m3u8": (folder / "live.m3u8").read_bytes().replace(b".ts", b"")}


@pytest.mark.parametrize("kind", ["plain", "ranges", "encrypted"])
def test_hls_is_followed_through_redirects_to_segments_with_no_suffix(tmp_path, speech, kind):
    (tmp_path / "key").write_bytes(b"sixteen bytes ok")
    (tmp_path / "key.txt").write_text(f"../key\n{tmp_path}/key\n")
    options = {
        "plain": {},
        "ranges": {"hls_flags": "single_file"},
        "encrypted": {"hls_key_info_file": str(tmp_path / "key.txt")},
    }
    variants = b"#EXT-X-STREAM-INF:BANDWIDTH=%d\nvariant\n"
    pages = hls_pages(tmp_path, speech, "/edge/", **options[kind]) | {
        "/station": (302, {"Location": "/cdn/master"}),
        "/cdn/master": b"#EXTM3U\n" + variants % 64_000 + variants % 96_000,
        "/cdn/variant": (302, {"Location": "/edge/live.m3u8"}),
        "/key": b"sixteen bytes ok",
    }
    with serving(site(pages)) as url, Media(f"{url}/station") as media:
        assert_same_sound(np.concatenate(list(media.chunks())), speech)
        assert (media.channels, media.damage) == (1, None)


def test_a_missing_segment_is_silence_and_is_reported(tmp_path, speech):
    pages = hls_pages(tmp_path, speech)
    del pages["/live1"]
    with serving(site(pages)) as url:
        got, damage = read(f"{url}/live.m3u8")
    assert "404" in damage
    assert_same_sound(got[5 * RATE :], speech[5 * RATE :])


def test_the_certificates_of_segments_are_checked(tmp_path, speech, certificate, monkeypatch):
    pages = hls_pages(tmp_path, speech)
    with serving(site(pages), certificate) as secure, serving(site(pages)) as url:
        pages["/live.m3u8"] = pages["/live.m3u8"].replace(b"\nlive", f"\n{secure}/live".encode())
        with pytest.raises(StreamspkError, match="its certificate is not trusted"):
            read_audio(f"{url}/live.m3u8")
        # As on Ubuntu 22.04: a folder of certificates, and no file of them.
        (trusted := tmp_path / "certs").mkdir()
        shutil.copy(certificate.file, trusted)
        subprocess.run(["openssl", "rehash", trusted], check=True)
        monkeypatch.setenv("SSL_CERT_DIR", str(trusted))
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "absent.pem"))
        assert_same_sound(read_audio(f"{secure}/live.m3u8"), speech)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("listen.m3u", "{url}/down\r\n{url}/a.mp3\r\n"),
        ("listen.m3u", "a.mp3"),
        ("listen", "\ufeff#EXTM3U\n#EXTINF:-1,Radio\n{url}/a.mp3\n"),
        ("listen.pls", "[playlist]\nNumberOfEntries=2\nFile1={url}/down\nFile2={url}/a.mp3\n"),
    ],
)
def test_a_stations_list_leads_to_its_first_address_that_works(tmp_path, speech, name, text):
    pages = {"/a.mp3": encode(tmp_path / "a.mp3", speech, "libmp3lame").read_bytes()}
    with serving(site(pages)) as url:
        pages[f"/{name}"] = text.format(url=url).encode()
        assert_same_sound(read_audio(f"{url}/{name}"), speech)


@pytest.mark.parametrize(
    "text",
    [
        "#EXTM3U\n{file}\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:8\n#EXTINF:8,\n{file}\n#EXT-X-ENDLIST\n",
        "#EXTM3U\nlisten.m3u\n",
    ],
)
def test_a_playlist_leads_neither_to_a_local_file_nor_round_in_a_circle(tmp_path, speech, text):
    file = encode(tmp_path / "a.mp3", speech[:RATE], "libmp3lame").as_uri()
    pages = {"/listen.m3u": text.format(file=file).encode()}
    with serving(site(pages)) as url, pytest.raises(StreamspkError):
        read_audio(f"{url}/listen.m3u")


def test_a_password_is_given_and_a_large_file_is_read_from_its_end(tmp_path, speech):
    """An MP4 has its index at the end."""
    body = encode(tmp_path / "a.mov", speech, "pcm_f32le", 48_000, (1, 1)).read_bytes()
    assert len(body) > KEPT_BYTES
    secret = f"Basic {base64.b64encode(b'me:p@ss').decode()}"
    challenge = (401, {"WWW-Authenticate": 'Basic realm="archive"'})
    pages = {
        "/a%20%C3%A9": lambda headers: body if headers["Authorization"] == secret else challenge
    }
    with serving(site(pages)) as url:
        assert_same_sound(read_audio(url.replace("://", "://me:p%40ss@") + "/a é"), speech)


def test_a_download_that_breaks_off_is_an_error(tmp_path, speech):
    mp3 = encode(tmp_path / "a.mp3", speech, "libmp3lame").read_bytes()
    head = f"HTTP/1.0 200 OK\r\nContent-Length: {2 * len(mp3)}\r\n\r\n".encode()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(head + mp3)

    with serving(Handler) as url, pytest.raises(StreamspkError, match="connection was lost"):
        read_audio(f"{url}/a.mp3")


def test_an_error_shows_neither_password_nor_query(tmp_path):
    with serving(files_in(tmp_path)) as url:
        with_password = url.replace("://", "://me:secret@")
        with pytest.raises(StreamspkError, match=r"^http://127.0.0.1:\d+/gone: .*404"):
            read_audio(f"{with_password}/gone?key=secret")
    assert shown("https://me:p@ss@host.example/a#b") == "https://host.example/a"
