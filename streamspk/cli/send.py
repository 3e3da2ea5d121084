"""The commands `send`, `capture` and `devices`."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from streamspk.cli.daemon import daemon_address
from streamspk.cli.options import ConfigOption, ConnectOption, StateOption, clock, print_table, tell
from streamspk.cli.results import usage
from streamspk.errors import StreamspkError
from streamspk.events import check_stream_name

app = typer.Typer()


def _stream_name(name: str) -> str:
    try:
        return check_stream_name(name)
    except StreamspkError as error:
        raise typer.BadParameter(str(error)) from None


StreamOption = Annotated[
    str,
    typer.Option(
        metavar="NAME",
        callback=_stream_name,
        help="The stream's name: 1 to 64 of A-Z a-z 0-9 _ . -",
    ),
]
ChannelOption = Annotated[
    int | None,
    typer.Option(
        min=1, metavar="N", help="Take this channel alone, counted from 1 through all tracks."
    ),
]


@contextmanager
def _stop_signal() -> Iterator[threading.Event]:
    """An event that the first Ctrl-C or SIGTERM sets. A second one ends the process."""
    stop = threading.Event()

    def ask_to_stop(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        stop.set()

    before = {
        number: signal.signal(number, ask_to_stop) for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@app.command()
def send(
    source: Annotated[
        str, typer.Argument(metavar="FILE", help="An audio or video file, a URL, or - for stdin.")
    ],
    stream: StreamOption,
    realtime: Annotated[
        bool, typer.Option("--realtime", help="Send no faster than the audio plays.")
    ] = False,
    live: Annotated[
        bool | None,
        typer.Option(
            "--live/--no-live",
            help="The audio is on air now: stamp it with the time, and reconnect a URL for ever."
            " Default: only a URL that states no length.",
        ),
    ] = None,
    channel: ChannelOption = None,
    raw: Annotated[
        str | None,
        typer.Option(
            metavar="FORMAT",
            help="The audio has no header, and is CODING,RATE[,CHANNELS] such as s16le,48000,2,"
            " or as in a telephone system's file with a suffix such as ulaw.",
        ),
    ] = None,
    state: StateOption = None,
    config: ConfigOption = None,
    connect: ConnectOption = None,
) -> None:
    """Stream a file, a URL or stdin to the daemon. Ends once its last event is stored."""
    from streamspk.audio.input.raw import parse_raw
    from streamspk.service.client import sender
    from streamspk.units import to_seconds

    with usage():
        raw_format = None if raw is None else parse_raw(raw)
    address = daemon_address(state, config, connect)
    with _stop_signal() as stop:
        closed = sender.send(address, stream, source, realtime, live, channel, stop, raw_format)
    stored = clock(to_seconds(closed.samples))
    tell(f"{stream}: {stored} of audio stored, up to seq {closed.last_seq}")


@app.command()
def capture(
    stream: StreamOption,
    device: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="A name from `streamspk devices`, or a part of one. Default: the system's.",
        ),
    ] = None,
    channel: ChannelOption = None,
    state: StateOption = None,
    config: ConfigOption = None,
    connect: ConnectOption = None,
) -> None:
    """Stream a sound card to the daemon, until Ctrl-C."""
    from streamspk.service.client import sender

    address = daemon_address(state, config, connect)
    with _stop_signal() as stop:
        sender.capture(address, stream, device, channel, stop)


@app.command()
def devices(state: StateOption = None, config: ConfigOption = None) -> None:
    """List the sound cards that can record."""
    from streamspk.audio.devices import list_devices

    found = list_devices()
    if not found:
        tell("No device can record. One that is in use is not listed.")
        return
    rows = [(d.index, d.name, d.channels, d.rate, "default" if d.default else "") for d in found]
    print_table(("NUMBER", "NAME", "CHANNELS", "RATE", ""), rows)
