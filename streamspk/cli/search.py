"""The commands `search`, `turns` and `recordings`."""

import sys
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path
from typing import Annotated

import typer

from streamspk.archive.hits import Hit
from streamspk.archive.search import queries as searches
from streamspk.archive.search import reports
from streamspk.archive.search.reports import By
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
    ChannelOption,
    CsvOption,
    LeastConfidenceOption,
    PathOption,
    RecordingArgument,
    chosen_filter,
    counted,
    print_records,
    tell_limits,
)
from streamspk.jsonl import json_line
from streamspk.state.directory import State
from streamspk.store.index.rows import Recording
from streamspk.times import clock, local_time, parse_air_time, rfc3339
from streamspk.units import to_samples, to_seconds

app = typer.Typer()

_NONE = {"speaker": "unknown", "day": "no air time", "stream": "(files)"}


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
    by: Annotated[
        By | None, typer.Option("--by", help="With --totals: for each day, stream or recording.")
    ] = None,
    clips: Annotated[
        Path | None, typer.Option("--clips", metavar="DIR", help="Write the turns here as WAV.")
    ] = None,
    least_confidence: LeastConfidenceOption = None,
    path: PathOption = None,
    since: Annotated[
        str | None, typer.Option("--since", metavar="DATE", help="On air from this date or time.")
    ] = None,
    until: Annotated[
        str | None,
        typer.Option("--until", metavar="DATE", help="On air up to this one, inclusive."),
    ] = None,
    as_csv: CsvOption = False,
    as_json: JsonOption = False,
    state: StateOption = None,
    config: ConfigOption = None,
) -> None:
    """Find where someone speaks, in indexed files and live streams."""
    if sum([name is not None or totals, like is not None, voice is not None]) != 1:
        raise typer.BadParameter("give one of NAME, --like, --voice and --totals")
    if by and not totals:
        raise typer.BadParameter("--by goes with --totals")
    if clips and totals:
        raise typer.BadParameter("--clips does not go with --totals")
    opened, settings = open_state(state, config)
    with opened:
        wanted = chosen_filter(settings, least_confidence, path, since, until)
        if totals:
            _print_totals(opened, wanted, by, name, as_csv, as_json)
            tell_limits(opened, wanted.times)
            return
        hits: Iterable[Hit] = ()
        if name is not None:
            hits = searches.by_name(opened, name, wanted)
        elif like is not None:
            hits = searches.by_example(opened, like, wanted)
        elif voice is not None:
            hits = searches.by_voice(opened, voice, wanted)
        if clips:
            hits = list(hits)
        if not (as_csv and print_records(Hit, hits, as_csv, as_json)):
            _print_hits(hits, as_json)
        tell_limits(opened, wanted.times)
        if clips:
            _write_clips(opened, hits, clips)


def _write_clips(state: State, hits: Iterable[Hit], folder: Path) -> None:
    from streamspk.archive.clips import write_clips

    clips = write_clips(state, hits, folder)
    tell(f"Wrote {counted(len(clips.written), 'clip')} to {folder}.")
    if clips.live_turns:
        tell(f"Left out {counted(clips.live_turns, 'live turn')}, whose audio is not kept.")
    for problem in clips.problems:
        tell(f"streamspk: {problem}")
    if clips.problems:
        raise typer.Exit(1)


def _print_hits(hits: Iterable[Hit], as_json: bool) -> None:
    recording = None
    for (recording, channel), own in groupby(hits, lambda hit: (hit.recording, hit.channel)):
        if as_json:
            sys.stdout.writelines(map(json_line, own))
        else:
            print(printable(recording) + (f" (channel {channel})" if channel else ""))
            sys.stdout.writelines(map(_line, own))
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


def _print_totals(
    state: State,
    wanted: searches.Filter,
    by: By | None,
    name: str | None,
    as_csv: bool,
    as_json: bool,
) -> None:
    kind = reports.ROWS[by] if by else searches.Airtime
    rows = (
        reports.totals_by(state, wanted, by, name) if by else searches.totals(state, wanted, name)
    )
    if rows and not (as_csv or as_json):
        header = [field for field in kind.__struct_fields__ if field != "channel"]
        cells = [[_cell(row, field) for field in header] for row in rows]
        print_table([field.replace("seconds", "airtime") for field in header], cells)
    print_records(kind, rows, as_csv, as_json)


def _cell(row: searches.Airtime | reports.Row, field: str) -> object:
    value = getattr(row, field)
    if field == "seconds":
        return clock(to_samples(value))
    if field == "recording" and (channel := getattr(row, "channel", None)):
        return f"{value} (channel {channel})"
    return _NONE[field] if value is None else value


@app.command()
def turns(
    recording: RecordingArgument,
    totals: Annotated[
        bool, typer.Option("--totals", help="Each speaker's and each unknown voice's talk time.")
    ] = False,
    channel: ChannelOption = None,
    least_confidence: LeastConfidenceOption = None,
    as_csv: CsvOption = False,
    as_json: JsonOption = False,
    state: StateOption = None,
    config: ConfigOption = None,
) -> None:
    """Show who speaks when in one indexed recording."""
    from streamspk.archive.search.lookup import find_recording

    opened, settings = open_state(state, config)
    with opened:
        least = chosen_filter(settings, least_confidence).least_confidence
        found = find_recording(opened, recording, channel)
        if not totals:
            hits = reports.turns_of(opened, found, least)
            if not print_records(Hit, hits, as_csv, as_json):
                _print_hits(hits, False)
            return
        rows = reports.talk_times(opened, found, least)
    if not print_records(reports.TalkTime, rows, as_csv, as_json):
        cells = [
            (row.label, clock(to_samples(row.seconds)), row.turns, clock(to_samples(row.first), 2))
            for row in rows
        ]
        print_table(("speaker", "talk time", "turns", "first heard"), cells)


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
