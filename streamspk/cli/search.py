"""The commands `search` and `recordings`."""

import sys
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path
from typing import Annotated

import typer

from streamspk.archive.hits import Hit
from streamspk.archive.search import queries as searches
from streamspk.cli.options import (
    ConfigOption,
    JsonOption,
    StateOption,
    open_state,
    open_to_list,
    print_table,
    printable,
    tell,
)
from streamspk.cli.results import (
    LeastConfidenceOption,
    PathOption,
    chosen_filter,
    tell_limits,
)
from streamspk.jsonl import json_line
from streamspk.store.index.rows import Recording
from streamspk.times import clock, local_time, parse_air_time, rfc3339
from streamspk.units import to_samples, to_seconds

app = typer.Typer()


@app.command()
def search(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="A speaker.")] = None,
    like: Annotated[
        Path | None, typer.Option("--like", metavar="CLIP", help="Find the person in this clip.")
    ] = None,
    voice: Annotated[
        int | None,
        typer.Option("--voice", metavar="ID", min=0, max=2**62, help="Find a recurring voice."),
    ] = None,
    totals: Annotated[
        bool, typer.Option("--totals", help="Add up airtime, for NAME or for everyone.")
    ] = False,
    least_confidence: LeastConfidenceOption = None,
    path: PathOption = None,
    since: Annotated[
        str | None, typer.Option("--since", metavar="DATE", help="On air from this date or time.")
    ] = None,
    until: Annotated[
        str | None,
        typer.Option("--until", metavar="DATE", help="On air up to this one, inclusive."),
    ] = None,
    as_json: JsonOption = False,
    state: StateOption = None,
    config: ConfigOption = None,
) -> None:
    """Find where someone speaks, in indexed files and live streams."""
    if sum([name is not None or totals, like is not None, voice is not None]) != 1:
        raise typer.BadParameter("give one of NAME, --like, --voice and --totals")
    opened, settings = open_state(state, config)
    with opened:
        wanted = chosen_filter(settings, least_confidence, path, since, until)
        if totals:
            _print_totals(searches.totals(opened, wanted, name), as_json)
        elif name is not None:
            _print_hits(searches.by_name(opened, name, wanted), as_json)
        elif like is not None:
            _print_hits(searches.by_example(opened, like, wanted), as_json)
        elif voice is not None:
            _print_hits(searches.by_voice(opened, voice, wanted), as_json)
        tell_limits(opened, wanted.times)


def _print_hits(hits: Iterable[Hit], as_json: bool) -> None:
    recording = None
    for (recording, channel), turns in groupby(hits, lambda hit: (hit.recording, hit.channel)):
        if as_json:
            sys.stdout.writelines(map(json_line, turns))
        else:
            print(printable(recording) + (f" (channel {channel})" if channel else ""))
            sys.stdout.writelines(map(_line, turns))
        sys.stdout.flush()
    if recording is None:
        tell("Found no turns.")


def _line(hit: Hit) -> str:
    span = " - ".join(clock(to_samples(at_s), 2) for at_s in (hit.start, hit.end))
    cells = ["", span, f"{hit.confidence:.2f}", hit.label]
    if hit.start_time:
        cells.append(f"on air {local_time(parse_air_time(hit.start_time))}")
    if hit.corrected:
        cells.append("corrected")
    if hit.out_of_date:
        cells.append("out of date")
    return "  ".join(cells) + "\n"


def _print_totals(rows: list[searches.Airtime], as_json: bool) -> None:
    if as_json:
        sys.stdout.writelines(map(json_line, rows))
    elif rows:
        cells = [
            (row.speaker or "unknown", clock(to_samples(row.seconds)), row.turns, row.recordings)
            for row in rows
        ]
        print_table(("speaker", "airtime", "turns", "recordings"), cells)


@app.command("recordings")
def list_recordings(
    problems: Annotated[
        bool, typer.Option("--problems", help="Only failed, partial and out-of-date ones.")
    ] = False,
    path: PathOption = None,
    as_json: JsonOption = False,
    state: StateOption = None,
    config: ConfigOption = None,
) -> None:
    """List what is indexed, and what went wrong with it."""
    opened, settings = open_to_list(state, config)
    with opened:
        wanted = chosen_filter(settings, None, path)
        rows = list(filter(wanted.admits, opened.index().listed_recordings()))
    if problems:
        rows = [row for row in rows if row.status in ("failed", "partial") or row.outdated]
    if as_json:
        sys.stdout.writelines(map(_recording_as_json, rows))
    elif rows:
        cells = [
            (row.title, clock(row.samples), local_time(row.aired), _status(row), row.mixing or "")
            for row in rows
        ]
        print_table(("recording", "length", "on air", "status", "mixing"), cells)
    else:
        tell("Found no recordings with problems." if problems else "Found no recordings.")


def _recording_as_json(row: Recording) -> str:
    record = {
        "recording": row.name,
        "channel": row.channel or None,
        "duration": to_seconds(row.samples),
        "start_time": None if row.aired is None else rfc3339(row.aired),
        "status": row.status,
        "cause": row.note,
        "out_of_date": bool(row.outdated),
        "mixing": row.mixing,
    }
    return json_line(record)


def _status(row: Recording) -> str:
    status = f"{row.status}, out of date" if row.outdated else row.status
    return f"{status}: {row.note}" if row.note else status
