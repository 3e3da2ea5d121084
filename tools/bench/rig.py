"""A real daemon in a process of its own, for the tests and the crash, load and soak runs."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import yaml

from streamspk import bundled
from streamspk.config import load_config
from streamspk.service.client.sender import send
from streamspk.service.protocol.addresses import EVENTS_SOCKET, find_daemon, socket_directory
from streamspk.service.subscriber import status, subscribe

STREAMSPK = [sys.executable, "-m", "streamspk"]
PATIENCE_S = 120  # only a failure waits this long, so it can suit the slowest machine


def enroll(state: Path, folder: Path = bundled.ENROLL) -> None:
    """Enrolls a folder of speakers with the real command, for the built-in model alone."""
    for command in (("verifier", "off"), ("enroll", folder)):
        subprocess.run([*STREAMSPK, *command, "--state", state], check=True, capture_output=True)


def wait_until(condition, timeout_s: float = PATIENCE_S):
    """Polls the condition, and returns its first true value."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still not so after {timeout_s} s")
        time.sleep(0.05)
    return value


class Rig:
    """A running daemon. It plays systemd's part: starts it, and hears its notifications."""

    def __init__(self, state: Path, core: int | None = None, **settings) -> None:
        self.state = state
        self._core = core
        self.config = state.with_suffix(".yaml")
        self.log = state.with_suffix(".log")
        self.write_settings(**settings)
        self.address = find_daemon(state, load_config(self.config))
        self.events_endpoint = f"ipc://{socket_directory(state) / EVENTS_SOCKET}"
        self.process: subprocess.Popen | None = None
        # Not beside the state, whose path may be too long for a socket.
        self._notify_path = Path(tempfile.mkdtemp(prefix="streamspk-rig-", dir="/tmp"), "notify")
        self._notifications = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._notifications.bind(str(self._notify_path))
        self._notifications.settimeout(0.2)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_) -> None:
        self.kill()
        self._notifications.close()
        shutil.rmtree(self._notify_path.parent)

    def write_settings(self, **settings) -> None:
        self.config.write_text(yaml.safe_dump({"metrics": "127.0.0.1:0", **settings}))

    def start(self, wait: bool = True) -> None:
        """Starts the daemon, and with `wait` returns once it is ready."""
        self._notifications.setblocking(False)
        while self._notification():
            pass
        self._notifications.settimeout(0.2)
        can_pin = self._core is not None and shutil.which("taskset")
        pin = ["taskset", "-c", str(self._core)] if can_pin else []
        # Through a pipe, so that a limit on the daemon's file sizes does not hit its log.
        with self.log.open("ab") as log:
            self._logger = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=log)
        with self._logger.stdin as stderr:
            self.process = subprocess.Popen(
                [*pin, *STREAMSPK, "serve", "--state", self.state, "--config", self.config],
                env=os.environ | {"NOTIFY_SOCKET": str(self._notify_path)},
                stderr=stderr,
            )
        if wait:
            self.await_notification("READY=1")

    def _notification(self) -> str:
        try:
            return self._notifications.recv(4096).decode()
        except (TimeoutError, BlockingIOError):
            return ""

    def await_notification(self, text: str) -> None:
        while text not in (heard := self._notification()):
            if not heard and self.process.poll() is not None:
                raise RuntimeError(f"the daemon has exited:\n{self.log.read_text()}")

    def kill(self, number: int = signal.SIGKILL) -> int:
        """Sends a signal, and returns the exit status."""
        self.process.send_signal(number)
        code = self.process.wait(PATIENCE_S)
        self._logger.wait(PATIENCE_S)
        return code

    def total(self, series: str) -> float:
        """The present value of a Prometheus series."""
        return status(self.address).totals[series]

    def events(self, *streams: str) -> list:
        """The stored events of these streams, or of all."""
        return list(subscribe(self.address, follow=False, streams=streams))

    def store_pending(self) -> None:
        """Returns once the events of all audio heard so far are stored.

        A commit covers every stream, so it sends an empty one, `barrier`, and waits for its end.
        """
        send(self.address, "barrier", [])

    def memory_mb(self, field: str = "VmRSS") -> float:
        """A field of /proc/PID/status. With no /proc, the resident size."""
        file = Path(f"/proc/{self.process.pid}/status")
        if not file.exists():
            return psutil.Process(self.process.pid).memory_info().rss / 2**20
        lines = file.read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024

    def open_files(self) -> int:
        return psutil.Process(self.process.pid).num_fds()
