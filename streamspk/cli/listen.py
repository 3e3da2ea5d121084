"""The command `listen`."""

import sys
from typing import Annotated

import typer

from streamspk import events
from streamspk.cli.daemon import daemon_address
from streamspk.cli.options import (
    ConfigOption,
    ConnectOption,
    JsonOption,
    StateOption,
    clock,
    printable,
    tell,
)
from streamspk.jsonl import json_line

app = typer.Typer()


def describe(event: events.Event) -> str:
    """The event as one line for a terminal."""
    match event:
        case events.StreamStarted():
            detail = event.source
        case events.StreamEnded():
            detail = event.reason
        case events.SpeakerChange():
            detail = f"at {clock(event.start)}"
        case events.Identity():
            detail = f"{event.label} ({event.confidence:.0%})"
        case events.Turn():
            span = f"{clock(event.start)} to {clock(event.end)}"
            detail = f"{event.label} ({event.confidence:.0%}), {span}"
        case events.Gap():
            detail = f"{clock(event.start)} to {clock(event.end)}: {event.reason}"
    return printable(
        f"{event.seq:>5}  {event.stream}  {clock(event.at)}  {event.type:<14}  {detail}"
    )


def _known_types(types: list[str] | None) -> list[str]:
    """The values of --type, split at commas and checked."""
    split = [kind.strip() for listed in types or () for kind in listed.split(",")]
    if unknown := [kind for kind in split if kind not in events.TYPES]:
        raise typer.BadParameter(f"{unknown[0]!r} is not one of {', '.join(events.TYPES)}")
    return split


@app.command()
def listen(
    from_seq: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="N", help="Begin with this stored event, and not with the next one."
        ),
    ] = None,
    follow: Annotated[
        bool, typer.Option(help="Wait for more events, also across restarts of the daemon.")
    ] = True,
    types: Annotated[
        list[str] | None,
        typer.Option(
            "--type",
            metavar="TYPE",
            callback=_known_types,
            help=f"Only these: {', '.join(events.TYPES)}.",
        ),
    ] = None,
    streams: Annotated[
        list[str] | None, typer.Option("--stream", metavar="NAME", help="Only this stream.")
    ] = None,
    speakers: Annotated[
        list[str] | None,
        typer.Option("--speaker", metavar="NAME", help="Only this name or unknown-N label."),
    ] = None,
    json: JsonOption = False,
    state: StateOption = None,
    config: ConfigOption = None,
    connect: ConnectOption = None,
) -> None:
    """Print the daemon's events, each once and in order: readable on a terminal,
    JSON lines in a pipe.

    Each filter can be given more than once.
    """
    from streamspk.service.subscriber import subscribe

    address = daemon_address(state, config, connect)
    readable = sys.stdout.isatty() and not json
    found = subscribe(
        address,
        from_seq,
        follow,
        types or (),
        streams or (),
        speakers or (),
        lambda lost: tell(f"streamspk: {lost}"),
    )
    for event in found:
        if readable:
            print(describe(event))
        else:
            sys.stdout.buffer.write(json_line(event).encode())
        if follow:
            sys.stdout.flush()
