"""A real daemon in a process of its own, for the tests and the crash, load and soak runs."""

import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import yaml

from streamspk import bundled
from streamspk.config import load_config
from streamspk.service.protocol.addresses import EVENTS_SOCKET, find_daemon, socket_directory
from streamspk.service.subscriber import status, subscribe

STREAMSPK = [sys.executable, "-m", "streamspk"]


def enroll(state: Path, folder: Path = bundled.ENROLL) -> None:
    subprocess.run(
        [*STREAMSPK, "enroll", folder, "--state", state], check=True, capture_output=True
    )


def wait_until(condition, timeout_s: float = 30):
    """The condition's first true value."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still not so after {timeout_s} s")
        time.sleep(0.05)
    return value


class Rig:
    """Plays systemd's part: starts the daemon, and hears its notifications."""

    def __init__(self, state: Path, core: int | None = None, **settings) -> None:
        self.state = state
        self._core = core
        self.config = state.with_suffix(".yaml")
        self.log = state.with_suffix(".log")
        self.write_settings(**settings)
        self.address = find_daemon(state, load_config(self.config))
        self.events_endpoint = f"ipc://{socket_directory(state) / EVENTS_SOCKET}"
        self.process: subprocess.Popen | None = None
        self._notify_name = f"streamspk-{secrets.token_hex(8)}"
        self._notifications = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._notifications.bind(f"\0{self._notify_name}")
        self._notifications.settimeout(0.2)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_) -> None:
        self.kill()
        self._notifications.close()

    def write_settings(self, **settings) -> None:
        self.config.write_text(yaml.safe_dump({"metrics": "127.0.0.1:0", **settings}))

    def start(self, wait: bool = True) -> None:
        self._notifications.setblocking(False)
        while self._notification():
            pass
        self._notifications.settimeout(0.2)
        pin = [] if self._core is None else ["taskset", "-c", str(self._core)]
        # Through a pipe, so that a limit on the daemon's file sizes does not hit its log.
        with self.log.open("ab") as log:
            self._logger = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=log)
        with self._logger.stdin as stderr:
            self.process = subprocess.Popen(
                [*pin, *STREAMSPK, "serve", "--state", self.state, "--config", self.config],
                env=os.environ | {"NOTIFY_SOCKET": f"@{self._notify_name}"},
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
        self.process.send_signal(number)
        code = self.process.wait(30)
        self._logger.wait(30)
        return code

    def total(self, series: str) -> float:
        return status(self.address).totals[series]

    def events(self, *streams: str) -> list:
        return list(subscribe(self.address, follow=False, streams=streams))

    def memory_mb(self, field: str = "VmRSS") -> float:
        lines = Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024

    def open_files(self) -> int:
        return len(list(Path(f"/proc/{self.process.pid}/fd").iterdir()))
