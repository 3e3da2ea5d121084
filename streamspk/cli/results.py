"""What the commands that read the index share: filters, and notes on the index's condition."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Annotated

import msgspec
import typer

from streamspk.archive.search.queries import Filter
from streamspk.cli.options import tell
from streamspk.config import Config
from streamspk.errors import StreamspkError
from streamspk.jsonl import json_line
from streamspk.state.directory import State
from streamspk.store.index.rows import ANY_TIME, AirTimes
from streamspk.times import parse_air_time

LeastConfidenceOption = Annotated[
    float | None,
    typer.Option(
        "--least-confidence",
        metavar="P",
        help="The least confidence for a name. Default: the configuration's.",
    ),
]
PathOption = Annotated[
    str | None,
    typer.Option(
        "--path",
        metavar="PATTERN",
        help="Only recordings whose path holds this text, or fits this pattern.",
    ),
]
RecordingArgument = Annotated[
    str, typer.Argument(metavar="RECORDING", help="A file, or a name as `search` prints it.")
]
ChannelOption = Annotated[
    int | None, typer.Option("--channel", min=1, metavar="N", help="As `recordings` shows it.")
]
CsvOption = Annotated[bool, typer.Option("--csv", help="Print CSV, for a spreadsheet.")]


def print_records(
    kind: type[msgspec.Struct], records: Iterable[msgspec.Struct], as_csv: bool, as_json: bool
) -> bool:
    """Prints records as CSV or JSON lines. False if neither is asked for."""
    if as_csv and as_json:
        raise typer.BadParameter("give either --csv or --json")
    if as_json:
        sys.stdout.writelines(map(json_line, records))
    elif as_csv:
        from streamspk.labels.formats import csv_table

        sys.stdout.write(csv_table(kind.__struct_fields__, map(msgspec.structs.astuple, records)))
    return as_csv or as_json


def counted(count: int, noun: str) -> str:
    """A count with its noun, such as '1 file' or '1,200 files'."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


@contextmanager
def usage() -> Iterator[None]:
    """Makes an error in reading an argument one of usage, with exit status 2."""
    try:
        yield
    except StreamspkError as error:
        raise typer.BadParameter(str(error)) from None


def chosen_filter(
    settings: Config,
    least_confidence: float | None,
    path: str | None = None,
    since: str | None = None,
    until: str | None = None,
) -> Filter:
    """The filter that a command's options stand for."""
    if least_confidence is not None and not 0 <= least_confidence <= 1:
        raise typer.BadParameter("--least-confidence is a probability, from 0 to 1")
    with usage():
        times = AirTimes(
            parse_air_time(since) if since else None,
            parse_air_time(until, is_end=True) if until else None,
        )
    if times.since is not None and times.until is not None and times.since >= times.until:
        raise typer.BadParameter("--since must come before --until")
    if least_confidence is None:
        least_confidence = settings.least_confidence
    return Filter(least_confidence, path, times)


def tell_limits(state: State, times: AirTimes = ANY_TIME) -> None:
    """Says which recordings the results cannot do justice to."""
    count, outdated, timeless = state.index().coverage()
    if not count:
        tell("The index is empty: `streamspk index` fills it.")
    if outdated:
        tell(
            f"Out of date: {counted(outdated, 'recording')}, made by another model or verifier."
            " They keep the names that they had; `streamspk index` does the files again."
        )
    if timeless and times != ANY_TIME:
        tell(
            f"Left out {counted(timeless, 'recording')} with no air time:"
            " `index --aired PATTERN` reads it from names."
        )
