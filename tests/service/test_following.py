"""`send URL`, against a local server that plays Icecast and HLS, and breaks."""

import io
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import av
import pytest

from streamspk import bundled
from streamspk.service.client.sender import send
from streamspk.units import RATE
from tools.bench.crash import check_turns, content
from tools.bench.rig import wait_until


@contextmanager
def server(answer):
    """A local web server. `answer(path)` gives the status, the headers and the body."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, headers, body = answer(self.path.partition("?")[0])
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"127.0.0.1:{running.server_port}"
        finally:
            running.shutdown()


def encode(target, samples, kind, codec, **options):
    with av.open(target, "w", kind, container_options=options) as out:
        track = out.add_stream(codec, RATE, layout="mono", bit_rate=48_000)
        frame = av.AudioFrame.from_ndarray(samples[None], "fltp", "mono")
        frame.sample_rate = RATE
        frame.pts = 0
        out.mux([*track.encode(frame), *track.encode(None)])


def test_icecast_is_followed_through_a_broken_connection(rig, conversation):
    mp3 = io.BytesIO()
    stop = threading.Event()
    encode(mp3, conversation[: 18 * RATE], "mp3", "libmp3lame", write_xing="0", id3v2_version="0")
    on_air = (200, {"Content-Type": "audio/mpeg", "icy-name": "Radio"}, mp3.getvalue())
    answers = iter([on_air, (503, {}, b""), on_air])
    with server(lambda _: next(answers, (404, {}, b""))) as host, ThreadPoolExecutor() as pool:
        sender = pool.submit(
            send, rig.address, "icecast", f"http://user:secret@{host}/live?key=secret", stop=stop
        )
        try:
            wait_until(
                lambda: sender.done() or any(event.at > 30 for event in rig.events("icecast"))
            )
        finally:
            stop.set()
        sender.result()
    run = rig.events("icecast")
    check_turns(run)
    assert run[0].source == f"http://{host}/live"
    (gap,) = [event for event in run if event.type == "gap"]
    assert (gap.reason, gap.start) == ("source_lost", pytest.approx(18, abs=0.2))
    assert gap.end - gap.start > 0.5  # two pauses before a retry
    named = [event for event in run if event.type == "turn" and event.speaker == "Ada"]
    assert named[0].end <= gap.start < gap.end <= named[-1].start
    assert all(turn.start_time for turn in named)


@pytest.mark.parametrize(
    ("resumed", "gaps"), [((1, 2, 3), []), ((5, 6, 7), [4])], ids=["overlap", "hole"]
)
def test_hls_goes_on_where_it_left_off_and_ends_with_its_playlist(
    rig, conversation, tmp_path, resumed, gaps
):
    encode(
        str(tmp_path / "all.m3u8"),
        conversation[: 20 * RATE],
        "hls",
        "aac",
        hls_time="2",
        hls_list_size="0",
    )

    def playlist(numbers, end=""):
        head = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXT-X-MEDIA-SEQUENCE:{numbers[0]}\n"
        entries = "".join(f"#EXTINF:0.1,\nall{n}.ts\n" for n in numbers)
        return 200, {}, (head + entries + end).encode()

    gone = (503, {}, b"")
    finished = playlist(resumed, "#EXT-X-ENDLIST\n")
    playlists = [playlist((0, 1, 2)), gone, gone, playlist(resumed)]
    fetched = []

    def answer(path):
        if path.endswith(".m3u8"):
            return playlists.pop(0) if playlists else finished
        fetched.append(path)
        return 200, {}, (tmp_path / path[1:]).read_bytes()

    name = f"hls-{resumed[0]}"
    with server(answer) as host:
        closed = send(rig.address, name, f"http://{host}/live.m3u8")
    assert closed.samples / RATE == pytest.approx(2 * (resumed[-1] + 1), abs=0.2)
    assert [round(e.end - e.start) for e in rig.events(name) if e.type == "gap"] == gaps


def test_a_url_of_a_file_is_sent_once(rig, cli):
    body = bundled.ADA.read_bytes()
    file = (200, {"Content-Length": len(body)}, body)
    with server(lambda path: file if path == "/a.opus" else (404, {}, b"")) as host:
        send(rig.address, "by-url", f"http://{host}/a.opus")
        missing = cli(
            "send", f"http://{host}/b.opus", "--stream", "by-url", "--state", rig.state, status=1
        )
    send(rig.address, "by-file", bundled.ADA)
    assert content(rig.events("by-url"))[1:] == content(rig.events("by-file"))[1:]
    assert "404" in missing.stderr
