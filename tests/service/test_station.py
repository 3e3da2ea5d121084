"""Dead air, and the manual's recipes against a real Mosquitto and a real web server."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest

from streamspk.jsonl import json_line
from streamspk.service.client.sender import send
from streamspk.service.server.dead_air import DeadAir
from streamspk.service.subscriber import status
from streamspk.units import RATE
from tests.test_docs import ROOT, blocks
from tools.bench.rig import PATIENCE_S, wait_until

PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"], "/usr/sbin"])


def noise(decibels, seconds):
    return np.random.default_rng(0).normal(0, 10 ** (decibels / 20), seconds * RATE).astype("f")


@pytest.mark.parametrize("chunks", [1, 7, 500])
@pytest.mark.parametrize(("level", "offset", "seconds"), [(-200, 0, 5), (-60, 0.2, 5), (-40, 0, 0)])
def test_hiss_and_an_offset_are_dead_air_and_quiet_sound_is_not(chunks, level, offset, seconds):
    dead_air = DeadAir()
    audio = np.concatenate([noise(-200, 2), noise(-20, 1), noise(level, 5)]) + np.float32(offset)
    for chunk in np.array_split(audio, chunks):
        dead_air.push(chunk, has_speech=False)
    assert dead_air.seconds == seconds


def test_a_feed_of_silence_shows_in_the_metrics_until_someone_speaks(rig, voices):
    series = 'streamspk_feed_dead_air_seconds{stream="quiet"}'

    def feed():
        yield noise(-70, 61)
        wait_until(lambda: status(rig.address).totals.get(series, 0) > 60)
        assert [s.dead_air_s for s in status(rig.address).streams if s.stream == "quiet"] == [61]
        yield voices["Ada"][: 3 * RATE]
        wait_until(lambda: rig.total(series) == 0)

    assert send(rig.address, "quiet", feed(), live=True).reason == "finished"


def program(name):
    return shutil.which(name, path=PATH) or pytest.skip(f"{name} is not installed")


@contextmanager
def running(*command, **options):
    with subprocess.Popen(command, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture
def recipe(rig, voices):
    """Runs the manual's recipe that uses a program, on a new stream from its first event."""

    @contextmanager
    def run(name, **variables):
        program(name)
        (code,) = (b.code for b in blocks(ROOT / "docs/operating.md") if f" {name} " in b.code)
        send(rig.address, name, [voices["Ada"][: 4 * RATE], voices["Ben"][: 4 * RATE]])
        events = rig.events(name)
        code = code.replace(" --stream studio", "")
        code = code.replace("listen", f"listen --stream {name} --from-seq {events[0].seq}")
        variables |= {"PATH": PATH, "STREAMSPK_STATE": str(rig.state), "no_proxy": "127.0.0.1"}
        with running("sh", "-ec", code, env=os.environ | variables):
            yield events

    return run


def test_the_mqtt_recipe_leaves_the_present_speaker_retained(recipe):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with running(
        program("mosquitto"), "-p", str(port), stderr=subprocess.PIPE, text=True
    ) as broker:
        assert any("running" in line for line in broker.stderr)
        url = f"mqtt://127.0.0.1:{port}/streamspk/studio"
        ask = [program("mosquitto_sub"), "-L", url, "-C", "1", "-W", str(PATIENCE_S)]
        with recipe("mosquitto_pub", BROKER=f"127.0.0.1:{port}") as events:
            last = json_line([event for event in events if event.type == "identity"][-1])
            wait_until(lambda: subprocess.check_output(ask, text=True) == last)
        assert subprocess.check_output(ask, text=True) == last


def test_the_webhook_recipe_posts_every_turn_in_order_despite_a_failure(recipe):
    posts = []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            assert self.headers["Content-Type"] == "application/json"
            posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(503 if len(posts) == 1 else 204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with recipe("curl", WEBHOOK=f"http://127.0.0.1:{server.server_port}/hook") as events:
            turns = [json.loads(json_line(event)) for event in events if event.type == "turn"]
            wait_until(lambda: len(posts) > len(turns) > 0)
        server.shutdown()
    assert posts[1:] == turns
