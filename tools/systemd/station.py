"""A radio station on 127.0.0.1:8000 for check.sh: the demo's conversation, over and over."""

import io
import itertools
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import soundfile

from streamspk import bundled
from streamspk.units import RATE


class Station(BaseHTTPRequestHandler):
    """Sends endless WAV, in real time."""

    def do_GET(self) -> None:
        samples, _ = soundfile.read(bundled.CONVERSATION, dtype="int16")
        empty = io.BytesIO()
        soundfile.write(empty, [], RATE, "PCM_16", format="WAV")
        self.send_response(200)
        self.send_header("icy-name", "demo")
        self.end_headers()
        with suppress(ConnectionError):
            self.wfile.write(empty.getvalue()[:-4] + b"\xff" * 4)  # the length is unknown
            for start in itertools.cycle(range(0, len(samples), RATE)):
                self.wfile.write(samples[start : start + RATE].tobytes())
                time.sleep(1)


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", 8000), Station).serve_forever()
