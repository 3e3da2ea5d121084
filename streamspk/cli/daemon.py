"""The commands `serve`, `status` and `keys`."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from streamspk.cli.options import (
    ConfigOption,
    ConnectOption,
    JsonOption,
    StateOption,
    clock,
    print_table,
    printable,
    tell,
)
from streamspk.config import Config, load_config, state_directory
from streamspk.jsonl import json_line
from streamspk.state.default_verifier import ADVICE

if TYPE_CHECKING:
    from streamspk.service.protocol.addresses import Address
    from streamspk.service.protocol.wire import StatusReport

app = typer.Typer()


def daemon_address(state: Path | None, config: Path | None, connect: str | None) -> "Address":
    """The daemon that --state, --config and --connect stand for."""
    from streamspk.service.protocol.addresses import find_daemon

    return find_daemon(state, load_config(config), connect)


@app.command()
def serve(
    metrics: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT",
            help="Where Prometheus scrapes, or 'off'. Default: 127.0.0.1:10470.",
        ),
    ] = None,
    feed_folder: Annotated[
        Path | None,
        typer.Option(
            "--feed-socket",
            metavar="DIR",
            help="Also take requests at DIR/requests.sock, for feeds that may not enter the state.",
        ),
    ] = None,
    only_check: Annotated[
        bool, typer.Option("--check", help="Only check the settings, and fail if they are bad.")
    ] = False,
    state: StateOption = None,
    config: ConfigOption = None,
) -> None:
    """Run the daemon: audio in, events out. SIGHUP reloads the settings."""
    from streamspk.service.server.serve import check, serve

    def read_config() -> Config:
        settings = load_config(config)
        return settings if metrics is None else msgspec.structs.replace(settings, metrics=metrics)

    if only_check:
        check(read_config())
    else:
        serve(state_directory(state, read_config()), read_config, feed_folder)


@app.command()
def status(
    json: JsonOption = False,
    state: StateOption = None,
    config: ConfigOption = None,
    connect: ConnectOption = None,
) -> None:
    """Show the daemon's streams and health. Fails if the daemon is absent or cannot do its work."""
    from streamspk.service import subscriber

    report = subscriber.status(daemon_address(state, config, connect))
    if json:
        print(json_line(report), end="")
    else:
        _print_report(report)
        if report.lacks_verifier:
            tell(ADVICE)
    if report.problem:
        raise typer.Exit(1)


def _breakdown(amounts: Mapping[str, float], spec: str) -> str:
    """Such as "3 turn, 1 gap", without the zeros."""
    parts = [f"{amount:{spec}} {name}" for name, amount in amounts.items() if amount]
    return ", ".join(parts) or "none"


def _print_report(report: "StatusReport") -> None:
    counts = report.counted()
    health = report.problem or "healthy"
    heard = f"{clock(counts.audio_s)} heard, {clock(counts.speech_s)} speech"
    realtime_factor = sum(counts.stage_s.values()) / counts.audio_s if counts.audio_s else 0
    refused = _breakdown(counts.refused, "d")
    journal = f"{counts.journal_events} events, up to seq {counts.latest_seq}"
    lines = {
        "daemon": f"streamspk {report.release}, up {clock(report.uptime_s)}, {health}",
        "model": f"{report.recogniser}, {counts.speakers} speakers enrolled",
        "audio": f"{heard}, {clock(counts.named_s)} named, {clock(counts.unknown_s)} unknown",
        "load": f"lag {counts.worst_lag_s:.2f} s, real-time factor {realtime_factor:.4f}",
        "seconds": _breakdown(counts.stage_s, ".1f"),
        "events": _breakdown(counts.events, "d"),
        "lost": f"{counts.gap_s:.1f} s of audio; messages refused: {refused}",
        "journal": f"{journal}; database {counts.database_bytes / 1e6:.1f} MB",
        "requests": " ".join(report.requests),
        "publishes": " ".join(report.events),
        "metrics": report.metrics or "off",
    }
    for heading, text in lines.items():
        print(f"{heading:<10}{printable(text)}")
    if report.streams:
        print()
        rows = [
            (s.stream, s.state, clock(s.audio_s), f"{s.silent_s:.1f} s ago", f"{s.lag_s:.2f} s")
            for s in report.streams
        ]
        print_table(("STREAM", "STATE", "AUDIO", "LAST AUDIO", "LAG"), rows)


@app.command()
def keys(
    name: Annotated[
        Path, typer.Argument(metavar="NAME", help="Writes NAME.key and NAME.key_secret.")
    ],
    state: StateOption = None,
    config: ConfigOption = None,
) -> None:
    """Make a pair of CURVE keys, for a daemon or a client that uses TCP."""
    from streamspk.service.protocol.keys import make_keys

    public, secret = make_keys(name)
    print(printable(f"{public}  public: copy it to the other side"))
    print(printable(f"{secret}  secret: it stays on this machine"))
