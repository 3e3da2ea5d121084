"""`send URL`, against a local server that plays Icecast and HLS, and breaks."""

import io
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import av
import pytest

from streamspk import bundled
from streamspk.service.client.sender import send
from streamspk.units import RATE
from tools.bench.crash import check_turns, content
from tools.bench.rig import wait_until

STATION = {"Content-Type": "audio/mpeg", "icy-name": "Radio"}


@contextmanager
def server(answer):
    """A local web server. `answer(path)` gives the status, the headers and the body.

    The body is bytes, or an iterator of them.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, headers, body = answer(self.path.partition("?")[0])
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, str(value))
            self.end_headers()
            with suppress(ConnectionError):
                for piece in [body] if isinstance(body, bytes) else body:
                    self.wfile.write(piece)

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


def mp3(samples):
    """Bare frames, as a station sends them."""
    encode(coded := io.BytesIO(), samples, "mp3", "libmp3lame", write_xing="0", id3v2_version="0")
    return coded.getvalue()


def follow(rig, stream, url, until_s):
    """Sends a URL until an event comes after that time. Gives the events."""
    stop = threading.Event()
    with ThreadPoolExecutor() as pool:
        sender = pool.submit(send, rig.address, stream, url, stop=stop)
        try:
            wait_until(lambda: sender.done() or any(e.at > until_s for e in rig.events(stream)))
        finally:
            stop.set()
        sender.result()
    return rig.events(stream)


def speakers(run):
    return {event.speaker for event in run if event.type == "turn"} - {None}


def test_icecast_is_followed_through_a_broken_connection(rig, conversation):
    on_air = (200, STATION, mp3(conversation[: 18 * RATE]))
    answers = iter([on_air, (503, {}, b""), on_air])
    with server(lambda _: next(answers, (404, {}, b""))) as host:
        run = follow(rig, "icecast", f"http://user:secret@{host}/live?key=secret", until_s=30)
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
    playlists = [gone, gone, playlist(resumed)]
    fetched = []

    def answer(path):
        if path.endswith(".m3u8"):
            if "/all2.ts" not in fetched:  # a slow reader asks again before it has them all
                return playlist((0, 1, 2))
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


def test_a_station_that_changes_from_mp3_to_aac_is_still_heard(rig, voices):
    encode(aac := io.BytesIO(), voices["Ben"][: 12 * RATE], "adts", "aac")
    answers = iter([(200, STATION, mp3(voices["Ada"][: 8 * RATE]) + aac.getvalue())])
    with server(lambda _: next(answers, (404, {}, b""))) as host:
        run = follow(rig, "recoded", f"http://{host}/live", until_s=10)
    assert speakers(run) == {"Ada", "Ben"}
    assert "gap" not in {event.type for event in run}


@pytest.mark.parametrize("filler", [b"", bytes(2_000)], ids=["nothing", "no audio"])
def test_a_station_that_stays_connected_but_gives_no_audio_is_left(
    rig, voices, monkeypatch, caplog, filler
):
    monkeypatch.setattr("streamspk.service.client.deadline.DEADLINE_S", 1)
    is_over = threading.Event()

    def stalling():
        yield mp3(voices["Ada"][: 12 * RATE])
        while not is_over.wait(0.05):
            yield filler

    answers = iter([(200, STATION, stalling()), (200, STATION, mp3(voices["Ben"][: 12 * RATE]))])
    with server(lambda _: next(answers, (404, {}, b""))) as host:
        try:
            run = follow(rig, f"deaf-{len(filler)}", f"http://{host}/live", until_s=14)
        finally:
            is_over.set()
    assert "no audio for 1 s; trying again" in caplog.text
    assert [event.reason for event in run if event.type == "gap"] == ["source_lost"]
    assert "Ada" in speakers(run)


@pytest.mark.parametrize("first_share", [1, 0.5], ids=["whole", "broken off"])
def test_a_file_that_states_no_length_is_heard_once(rig, voices, first_share):
    file = mp3(voices["Ada"][: 10 * RATE])
    bodies = [file[: round(first_share * len(file))]]
    with server(lambda _: (200, {}, bodies.pop() if bodies else file)) as host:
        closed = send(rig.address, f"no-length-{first_share}", f"http://{host}/a.mp3")
    gaps = [e.end - e.start for e in rig.events(closed.stream) if e.type == "gap"]
    assert closed.reason == "finished"
    assert closed.samples / RATE - sum(gaps) == pytest.approx(10, abs=0.4)


def test_a_stream_without_a_stations_headers_is_followed_while_its_audio_is_new(rig, voices):
    answers = iter((200, {}, mp3(voices[name][: 10 * RATE])) for name in ("Ada", "Ben", "Ben"))
    with server(lambda _: next(answers)) as host:
        send(rig.address, "unlabelled", f"http://{host}/live")
    assert speakers(rig.events("unlabelled")) == {"Ada", "Ben"}
