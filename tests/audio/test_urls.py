"""Audio from the network, served on loopback. What FFmpeg makes of it differs by PyAV release."""

import functools
import shutil
import ssl
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from typing import NamedTuple

import numpy as np
import pytest

from streamspk.audio.containers import shown
from streamspk.audio.media import Media, read_audio
from streamspk.errors import StreamspkError
from tests.audio.encode import encode
from tests.audio.sound import assert_same_sound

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


def test_an_error_shows_neither_password_nor_query(tmp_path):
    with serving(files_in(tmp_path)) as url:
        with_password = url.replace("://", "://me:secret@")
        with pytest.raises(StreamspkError, match=r"^http://127.0.0.1:\d+/gone: .*404"):
            read_audio(f"{with_password}/gone?key=secret")
    assert shown("https://me:p@ss@host.example/a#b") == "https://host.example/a"
