"""`demo`: the real daemon, in a temporary state, on the bundled audio."""

from __future__ import annotations

import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamspk import bundled
from streamspk.cli.listen import describe
from streamspk.cli.options import tell
from streamspk.cli.speakers import describe_enrollment
from streamspk.errors import StreamspkError

if TYPE_CHECKING:
    from subprocess import Popen

    from streamspk.service.protocol.counts import StatusCounts

app = typer.Typer()

POLL_S = 0.1
STOP_S = 10


@app.command()
def demo(
    realtime: Annotated[
        bool, typer.Option("--realtime", help="Stream at the speed of speech: about a minute.")
    ] = False,
    # Every command takes these, but the demo must leave a real state alone.
    state: Annotated[Path | None, typer.Option(hidden=True)] = None,
    config: Annotated[Path | None, typer.Option(hidden=True)] = None,
) -> None:
    """Watch the daemon name the speakers of a short synthetic programme, in a temporary state."""
    import tempfile

    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with tempfile.TemporaryDirectory(prefix="streamspk-demo-") as folder:
        settings = Path(folder, "settings.yaml")
        path = Path(folder, "state")
        settings.write_text("metrics: 127.0.0.1:0\nlog_level: warning\n")
        tell("Enrolling two synthetic voices. The first run also compiles the engine.")
        _enroll(path)
        with _running("serve", "--state", path, "--config", settings) as daemon:
            tell(
                "Streaming a conversation to the daemon over ZeroMQ."
                " Its third voice is not enrolled."
            )
            _watch(path, settings, daemon, realtime)


def _enroll(path: Path) -> None:
    from streamspk.audio.clips import read_clips, speaker_folders
    from streamspk.speakers.enroll import enroll
    from streamspk.state.directory import State

    with State(path) as state:
        for name, files in speaker_folders(bundled.ENROLL).items():
            print(describe_enrollment(enroll(state, name, read_clips(files))), flush=True)


@contextmanager
def _running(*arguments: object) -> Iterator[Popen[bytes]]:
    """Runs a streamspk command in the background, and stops it on the way out."""
    import subprocess

    command = [sys.executable, "-m", "streamspk", *map(str, arguments)]
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(STOP_S)
            except subprocess.TimeoutExpired:
                process.kill()


def _check(process: Popen[bytes]) -> None:
    """If the process has failed, raises with the last line that it said."""
    if process.poll():
        said = process.communicate()[1].decode(errors="replace").strip().rpartition("\n")[2]
        raise StreamspkError(
            said.removeprefix("streamspk: ") or f"a process ended with status {process.returncode}"
        )


def _watch(path: Path, settings: Path, daemon: Popen[bytes], realtime: bool) -> None:
    """Sends the bundled conversation, and prints its events as they are stored."""
    from streamspk.config import Config
    from streamspk.service.client.link import LinkLost
    from streamspk.service.protocol.addresses import find_daemon
    from streamspk.service.subscriber import status, subscribe

    address = find_daemon(path, Config())
    while True:
        _check(daemon)
        try:
            status(address)
            break
        except LinkLost:
            time.sleep(POLL_S)
    options = ["--stream", "demo", "--state", path, "--config", settings]
    if realtime:
        options.append("--realtime")
    with _running("send", bundled.CONVERSATION, *options) as sender:
        seq = 0
        is_sent = False
        # Polled, since a subscriber would wait for ever on a process that has failed.
        while not is_sent:
            time.sleep(POLL_S)
            _check(daemon)
            is_sent = sender.poll() is not None
            for event in subscribe(address, seq + 1, follow=False):
                print(describe(event), flush=True)
                seq = event.seq
        _check(sender)
    _print_metrics(status(address).counted())


def _print_metrics(counts: StatusCounts) -> None:
    tell("Some of what Prometheus would scrape:")
    shown = {
        "audio_seconds_total": counts.audio_s,
        'turn_seconds_total{naming="named"}': counts.named_s,
        'turn_seconds_total{naming="unknown"}': counts.unknown_s,
    }
    for kind, count in counts.events.items():
        shown[f'events_total{{type="{kind}"}}'] = count
    for series, value in shown.items():
        if value:
            print(f"streamspk_{series} {round(value, 1):g}")
