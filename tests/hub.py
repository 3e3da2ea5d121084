"""A server on loopback that answers as Hugging Face does, well or badly."""

import http.server
import threading
from contextlib import suppress

PIECES = 8


class Hub(http.server.ThreadingHTTPServer):
    """Serves `files` by path, behind a redirect, and notes each request and its token.

    `manner` is "prompt", "slow", "refusing", "busy", "silent", "stalling" or "cut".
    """

    def __init__(self, files):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.files = files
        self.manner = "prompt"
        self.pause_s = 0.8
        self.requests = []
        self.asked = threading.Event()
        self.closing = threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(http.server.BaseHTTPRequestHandler):
    """Answers in the hub's manner."""

    def do_GET(self):
        hub = self.server
        path = self.path.removeprefix("/cdn")
        if path != self.path:
            with suppress(OSError):
                self._send_file(hub.files[path])
            return
        hub.requests.append((path, self.headers.get("Authorization")))
        hub.asked.set()
        if hub.manner == "silent":
            hub.closing.wait()
            return
        status = {"refusing": 403, "busy": 503}.get(hub.manner, 302 if path in hub.files else 404)
        self.send_response(status)
        self.send_header("Location", f"/cdn{path}")
        self.send_header("Content-Length", "0")
        self.end_headers()

    def _send_file(self, body):
        hub = self.server
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        size = -(-len(body) // PIECES)
        for number in range(PIECES):
            self.wfile.write(body[number * size :][:size])
            if number == PIECES // 2 and hub.manner in ("stalling", "cut"):
                hub.closing.wait(None if hub.manner == "stalling" else 0)
                return
            if hub.manner == "slow":
                hub.closing.wait(hub.pause_s)

    def log_message(self, *_):
        pass
