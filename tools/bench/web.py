"""Measure `streamspk web` at size, and print a Markdown table.

    python -m tools.bench.web PROGRAMMES [--rows pages events] [--recordings N] [--keep DIR]

pages   each page and correction, on the generated index of tools.bench.archive_scale, in which one
        turn in ten is then made doubtful. `--keep DIR` keeps that index for the next run
events  subscribers to /api/events, while the daemon is killed and then the server is restarted
"""

import argparse
import http.client
import json
import signal
import socket
import sqlite3
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import psutil

from streamspk import bundled
from streamspk.service.client.sender import send
from streamspk.store import journal
from tools.bench.rig import PATIENCE_S, STREAMSPK, Rig, enroll, wait_until


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def text(self) -> str:
        return self.body.decode()

    def json(self):
        return json.loads(self.body)


class Web:
    """A real `streamspk web` in a process of its own, and a client of it."""

    def __init__(self, state: Path, *options: str) -> None:
        self.state = state
        self.port = 0
        self.log = state.with_suffix(".web-log")
        self._options = options

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_) -> None:
        self.stop()

    def start(self) -> None:
        """After a stop, it takes the same port again."""
        command = [*STREAMSPK, "web", "--state", self.state, "--listen", f"127.0.0.1:{self.port}"]
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [*command, *self._options], stdout=subprocess.PIPE, stderr=log, text=True
            )
        self.url, self.caption_url = (self.process.stdout.readline().split()[-1] for _ in range(2))
        self.base, _, self.token = self.url.partition("?token=")
        self.read_only_token = self.caption_url.partition("?token=")[2]
        self.port = urlsplit(self.url).port

    def stop(self, number: int = signal.SIGTERM) -> int:
        self.process.send_signal(number)
        self.process.stdout.close()
        return self.process.wait(PATIENCE_S)

    def open(self, path: str, body=None, method=None, **headers) -> http.client.HTTPConnection:
        """Sends a request with the full token. A header that is None is left out."""
        usual = {"authorization": f"Bearer {self.token}", "content-type": "application/json"}
        given = usual | {key.replace("_", "-"): value for key, value in headers.items()}
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE_S)
        connection.request(
            method or ("GET" if body is None else "POST"),
            f"/{path}",
            body if body is None or isinstance(body, bytes) else json.dumps(body),
            {key: value for key, value in given.items() if value is not None},
        )
        return connection

    def ask(self, path: str, body=None, status: int | None = 200, **more) -> Answer:
        with closing(self.open(path, body, **more)) as connection:
            response = connection.getresponse()
            answer = Answer(response.status, response.headers, response.read())
        assert status in (None, answer.status), (path, answer.status, answer.body[-300:])
        return answer

    def outcome(self, job: str) -> dict:
        return wait_until(lambda: self.ask(f"do/news?job={job}").json()["jobs"][job])


class Subscriber(threading.Thread):
    """Reads /api/events as a browser does: when it is cut off, it asks again from its last id."""

    def __init__(self, web: Web, query: str = "") -> None:
        super().__init__(daemon=True)
        self._web = web
        self._path = f"api/events{query}"
        self._connection = None
        self._is_stopped = False
        self.last_id = None
        self.received: list[tuple[int, bytes]] = []
        self.start()

    def run(self) -> None:
        token = f"Bearer {self._web.read_only_token}"
        while not self._is_stopped:
            with suppress(OSError, http.client.HTTPException):
                opened = self._web.open(self._path, authorization=token, last_event_id=self.last_id)
                with closing(opened) as self._connection:
                    self._read(opened.getresponse())
            time.sleep(0.2)

    def _read(self, response: http.client.HTTPResponse) -> None:
        fields = {}
        for line in response:
            if line != b"\n":
                name, _, value = line.rstrip(b"\n").partition(b": ")
                fields[name] = value
                continue
            if b"data" in fields:
                self.received.append((int(fields[b"id"]), fields[b"data"]))
            self.last_id = fields.get(b"id", self.last_id)
            fields = {}

    def stop(self) -> None:
        self._is_stopped = True
        with suppress(OSError, AttributeError):
            self._connection.sock.shutdown(socket.SHUT_RDWR)


def through_restarts(web: Web, rig: Rig, count: int, audio, restart_web: bool) -> tuple[int, int]:
    """Kills the daemon amid a stream. Gives the events stored, and who received exactly those."""
    with closing(sqlite3.connect(web.state / "streamspk.db")) as db, ThreadPoolExecutor() as pool:
        first = journal.latest_seq(db) + 1
        subscribers = [Subscriber(web) for _ in range(count)]
        wait_until(lambda: all(each.last_id for each in subscribers))
        is_restarted = threading.Event()

        def chunks():
            yield audio[: len(audio) // 2]
            is_restarted.wait(PATIENCE_S)
            yield audio[len(audio) // 2 :]

        sending = pool.submit(send, rig.address, "restarted", chunks())
        wait_until(lambda: len(subscribers[0].received) > 2)
        rig.kill()
        rig.start()
        if restart_web:
            web.stop(signal.SIGKILL)
        is_restarted.set()
        sending.result()
        if restart_web:
            web.start()
        stored = list(journal.read(db, first, 10**6))
    with suppress(TimeoutError):
        wait_until(lambda: all(len(each.received) >= len(stored) for each in subscribers), 30)
    for each in subscribers:
        each.stop()
    return len(stored), sum(each.received == stored for each in subscribers)


def row_events(given: argparse.Namespace, scratch: Path) -> Iterator[tuple[str, str]]:
    from streamspk.audio.media import read_audio

    enroll(scratch / "live", bundled.ENROLL)
    audio = read_audio(min((given.programmes / "studio").glob("*.flac")))
    with Rig(scratch / "live") as rig, Web(scratch / "live") as web:
        for what, restart_web in (("the daemon", False), ("the daemon and of `web`", True)):
            events, whole = through_restarts(web, rig, given.subscribers, audio, restart_web)
            measured = f"{whole} of {given.subscribers} received exactly the {events} events"
            yield f"Subscribers through `kill -9` of {what}", measured


def build(programmes: Path, scratch: Path, count: int) -> None:
    from tools.bench.archive_scale import TURN_SAMPLES, apart, generate

    state = scratch / "state"
    enroll(state, programmes / "enroll")
    subprocess.run([*STREAMSPK, "index", programmes / "studio", "--jobs", "1", "--state", state])
    apart(generate, state, scratch / "audio", count)
    with closing(sqlite3.connect(state / "streamspk.db")) as db, db:
        db.execute(f"UPDATE turns SET membership = 0.85 WHERE start / {TURN_SAMPLES} % 10 = 0")


def while_matching(web: Web, correction: dict) -> tuple[str, str]:
    """Corrects and reads pages while another command has all voices matched again."""
    with closing(sqlite3.connect(web.state / "streamspk.db")) as db, db:
        db.execute("UPDATE setup SET revision = revision + 1")
    slowest = {"do/correct": 0.0, "do/doubts": 0.0, "people": 0.0}
    wait_until(lambda: web.ask("do/news").json()["busy"])
    while web.ask("do/news").json()["busy"]:
        for path, body in zip(slowest, (correction, {}, None), strict=True):
            began = time.perf_counter()
            web.ask(path, body)
            slowest[path] = max(slowest[path], time.perf_counter() - began)
        time.sleep(1)
    what = "The slowest correction, queue and page while all is matched and counted again"
    return what, ", ".join(f"{seconds:.2f} s" for seconds in slowest.values())


def row_pages(given: argparse.Namespace, scratch: Path) -> Iterator[tuple[str, str]]:
    def timed(what: str, path: str, body=None) -> tuple[str, str]:
        """Each follows a correction, so that nothing is answered from totals that are kept."""
        walls, cpus = [], []
        for _ in range(given.repeats):
            web.ask("do/correct", {"recording": other, "voice": 1, "name": f"N{time.time()}"})
            began, cpu = time.perf_counter(), sum(server.cpu_times()[:2])
            web.ask(path, body)
            walls.append(time.perf_counter() - began)
            cpus.append(sum(server.cpu_times()[:2]) - cpu)
            if path == "do/correct":
                web.ask("do/undo", {"recording": body["recording"]})
        middle = f"{statistics.median(walls):.2f} s ({statistics.median(cpus):.2f} s of CPU)"
        return what, f"{middle}, at worst {max(walls):.2f} s"

    if not (scratch / "state").exists():
        build(given.programmes, scratch, given.recordings)
    with Web(scratch / "state") as web:
        server = psutil.Process(web.process.pid)
        web.ask("api/now")
        began = time.perf_counter()
        web.ask("")
        yield "The first page, while it counts", f"{time.perf_counter() - began:.2f} s"
        while (busy := web.ask("do/news").json()["busy"]) and "Counting" in busy:
            time.sleep(0.5)
        spent = f"{time.perf_counter() - began:.0f} s ({sum(server.cpu_times()[:2]):.0f} s of CPU)"
        yield "Counting the archive, after a start or an enrollment", spent
        while web.ask("do/news").json()["busy"]:
            time.sleep(2)

        questions = web.ask("do/doubts", {}).json()["questions"]
        first = questions[0]
        other = next(q["recording"] for q in questions if q["recording"] != first["recording"])
        group = wait_until(lambda: web.ask("voices").text.partition('"voice?id=')[2]).split('"')[0]
        name, recording = first["candidate"], first["recording"]
        for path in (
            "",
            "recordings",
            "recordings?order=doubts&page=300",
            f"recordings?q=19+{name}",
            "people",
            "voices",
            "voices?q=19",
            f"recording?id={recording}",
            f"person?name={name}",
            f"voice?id={group}",
            "queue",
            "live",
        ):
            yield timed(f"`/{path}`", path)
        yield timed("The queue's next 25", "do/doubts", {})
        yield timed("The same, for one person", "do/doubts", {"person": name})
        voice = {"recording": recording, "voice": first["voice"], "name": "Someone"}
        turns = [[turn["start"], turn["end"]] for turn in first["turns"]]
        yield timed("Correcting a turn", "do/correct", voice | {"turns": turns[:1]})
        yield timed("Answering the queue", "do/correct", voice | {"turns": turns})
        yield timed("Correcting a voice", "do/correct", voice)
        yield timed("Correcting a stretch", "do/correct", voice | {"stretch": [50_000, 950_000]})
        yield while_matching(web, voice)
        yield "The server's memory", f"{server.memory_info().rss / 2**20:.0f} MB"


def main() -> None:
    rows = {"pages": row_pages, "events": row_events}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("programmes", type=Path)
    parser.add_argument("--rows", nargs="+", choices=rows, default=list(rows))
    parser.add_argument("--recordings", type=int, default=20_000)
    parser.add_argument("--subscribers", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--keep", type=Path)
    given = parser.parse_args()
    print("| What | Measured |\n|---|---|")
    for name in given.rows:
        with tempfile.TemporaryDirectory() as scratch:
            folder = given.keep if given.keep and name == "pages" else Path(scratch)
            folder.mkdir(parents=True, exist_ok=True)
            for what, measured in rows[name](given, folder.resolve()):
                print(f"| {what} | {measured} |", flush=True)


if __name__ == "__main__":
    main()
