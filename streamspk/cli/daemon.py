"""serve, status and keys."""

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
)
from streamspk.config import Config, load_config, state_directory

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
    state: StateOption = None,
    config: ConfigOption = None,
) -> None:
    """Run the daemon: audio in, events out. SIGHUP reloads the settings."""
    from streamspk.service.server.serve import serve

    def read_config() -> Config:
        settings = load_config(config)
        return settings if metrics is None else msgspec.structs.replace(settings, metrics=metrics)

    serve(state_directory(state, read_config()), read_config)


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
        print(msgspec.json.encode(report).decode())
    else:
        _print_report(report)
    if report.problem:
        raise typer.Exit(1)


def _print_report(report: "StatusReport") -> None:
    def total(name: str) -> float:
        return sum(
            value
            for series, value in report.totals.items()
            if series.startswith(f"streamspk_{name}")
        )

    def split(name: str, spec: str) -> str:
        found = {
            series: value
            for series, value in report.totals.items()
            if series.startswith(f"streamspk_{name}")
        }
        return ", ".join(
            f"{value:{spec}} {series.split(chr(34))[1]}" for series, value in found.items() if value
        )

    named, unknown = (
        clock(total(f'turn_seconds_total{{naming="{kind}"}}')) for kind in ("named", "unknown")
    )
    audio_s = total("audio_seconds")
    lines = {
        "daemon": f"streamspk {report.release}, up {clock(report.uptime_s)}, {report.problem or 'healthy'}",
        "model": f"{report.recogniser}, {total('speakers'):.0f} speakers enrolled",
        "audio": f"{clock(audio_s)} heard, {clock(total('speech_seconds'))} speech, {named} named, {unknown} unknown",
        "load": f"lag {total('worst_lag'):.2f} s, real-time factor {total('stage_seconds') / (audio_s or 1e99):.4f}",
        "seconds": split("stage_seconds", ".1f") or "none",
        "events": split("events_total", ".0f") or "none",
        "lost": f"{total('gap_seconds'):.1f} s of audio; messages refused: {split('rejected', '.0f') or 'none'}",
        "journal": f"{total('journal_events'):.0f} events, up to seq {total('journal_latest_seq'):.0f};"
        f" database {total('database_bytes') / 1e6:.1f} MB",
        "requests": " ".join(report.requests),
        "publishes": " ".join(report.events),
        "metrics": report.metrics or "off",
    }
    for heading, text in lines.items():
        print(f"{heading:<10}{printable(text)}")
    if report.streams:
        print()
        print_table(
            ("STREAM", "STATE", "AUDIO", "LAST AUDIO", "LAG"),
            [
                (s.stream, s.state, clock(s.audio_s), f"{s.silent_s:.1f} s ago", f"{s.lag_s:.2f} s")
                for s in report.streams
            ],
        )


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
