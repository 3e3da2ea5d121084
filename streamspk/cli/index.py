"""The commands `index` and `export`."""

from __future__ import annotations

import signal
from contextlib import suppress
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamspk.cli.diarize import SpeakersOption, chosen_count
from streamspk.cli.options import ConfigOption, StateOption, open_state, tell
from streamspk.cli.out_folder import Format, Output, refuse_file_as_folder
from streamspk.cli.results import (
    LeastConfidenceOption,
    PathOption,
    chosen_filter,
    counted,
    tell_limits,
    usage,
)
from streamspk.errors import StreamspkError
from streamspk.state.default_verifier import ADVICE
from streamspk.state.directory import State
from streamspk.store.index.rows import Recording
from streamspk.store.speakers import names_by_id
from streamspk.times import NamePattern

if TYPE_CHECKING:
    from streamspk.archive.indexing.batch import Options, Summary
    from streamspk.archive.indexing.catalogue import Catalogue
    from streamspk.archive.indexing.scan import Found

app = typer.Typer()

Channels = StrEnum("Channels", "auto mix apart")
FormatOption = Annotated[
    Format | None, typer.Option("--format", case_sensitive=False, help="Default: rttm.")
]
ForceOption = Annotated[
    bool,
    typer.Option("--force", help="Also replace files that are edited, or are not our exports."),
]


@app.command()
def index(
    paths: Annotated[
        list[Path],
        typer.Argument(metavar="PATH...", help="Audio and video files, and folders of them."),
    ],
    out: Annotated[
        Path | None, typer.Option("--out", metavar="DIR", help="Also write each file's turns here.")
    ] = None,
    format_: FormatOption = None,
    force: ForceOption = False,
    jobs: Annotated[
        int | None, typer.Option("--jobs", "-j", min=1, metavar="N", help="Default: all cores.")
    ] = None,
    channels: Annotated[
        Channels | None,
        typer.Option(
            "--channels",
            help="A recording for each programme in a file (auto), one for all its speech (mix),"
            " or one for each channel (apart). Default: as before, else auto.",
        ),
    ] = None,
    aired: Annotated[
        str | None,
        typer.Option(
            "--aired",
            metavar="PATTERN",
            help="Read air times from the paths, such as '%Y-%m-%d_%H%M'.",
        ),
    ] = None,
    speakers: SpeakersOption = None,
    catalogue: Annotated[
        Path | None,
        typer.Option(
            "--catalogue",
            metavar="FILE",
            help="A CSV that says who may be in each file, and how many speak.",
        ),
    ] = None,
    again: Annotated[bool, typer.Option("--again", help="Index unchanged files too.")] = False,
    forget: Annotated[
        bool, typer.Option("--forget-missing", help="Drop recordings that have left these folders.")
    ] = False,
    watch: Annotated[
        bool, typer.Option("--watch", help="Keep running, and take files once they are written.")
    ] = False,
    settle_s: Annotated[
        float,
        typer.Option(
            "--settle",
            min=0,
            metavar="SECONDS",
            help="With --watch: how long a file must stand still.",
        ),
    ] = 5,
    scheduler: Annotated[
        str | None,
        typer.Option(
            "--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler's workers."
        ),
    ] = None,
    state: StateOption = None,
    config: ConfigOption = None,
) -> None:
    """Find who speaks when in recordings. Only new and changed files are read."""
    if format_ and not out:
        raise typer.BadParameter("--format needs --out")
    if force and not out:
        raise typer.BadParameter("--force needs --out")
    if scheduler and jobs:
        raise typer.BadParameter("--jobs is for this machine, not --scheduler")
    if watch and forget:
        raise typer.BadParameter("--forget-missing cannot go with --watch")
    refuse_file_as_folder(out, paths)
    count = chosen_count(speakers)
    with usage():
        pattern = NamePattern(aired) if aired else None
    gone = [path for path in paths if forget and not path.exists()]
    present = [path for path in paths if path not in gone]
    for path in present:
        path.stat()
    from streamspk.archive.forget import forget_missing, missing_below
    from streamspk.archive.indexing.batch import Options, rows_for
    from streamspk.archive.indexing.catalogue import Catalogue
    from streamspk.archive.indexing.scan import find_files

    opened, settings = open_state(state, config, create=not gone)
    with opened:
        for path in gone:
            if not missing_below(opened, [path]):
                path.stat()  # it is mistyped, so this raises
        enrolled = list(names_by_id(opened.db).values())
        listed = Catalogue(catalogue, enrolled, tell) if catalogue else None
        output = None
        if out:
            output = Output(out, format_ or Format.rttm, settings.least_confidence, force)
            output.prepare()
        # Asked before the work: a new state that settles without CAM++ says so itself.
        lacks_verifier = opened.lacks_verifier()
        channel_mode = channels and channels.value
        options = Options(jobs, scheduler, channel_mode, pattern, again, settings, count)
        if watch:
            if lacks_verifier:
                tell(ADVICE)
            _watch(opened, paths, settle_s, options, output, listed)
            return
        found = find_files(present, leave_out=opened.path)
        if listed:
            options = replace(options, entries=listed.entries(found.files))
        summary = _index(opened, found, options)
        if lacks_verifier and (summary.indexed or not summary.failed):
            tell(ADVICE)
        if forget:
            forgotten, kept = forget_missing(opened, paths)
            tell(f"Forgot {counted(forgotten, 'missing recording')}.")
            if kept:
                tell(f"Kept {counted(kept, 'correction')}, for when that audio is indexed again.")
        is_exported = not output or output.write(opened, rows_for(opened, found.files))
    if summary.failed or not is_exported:
        raise typer.Exit(1)


def _index(state: State, found: Found, options: Options) -> Summary:
    """Indexes one batch, with progress and a summary on stderr."""
    from streamspk.archive.indexing.batch import index_found
    from streamspk.cli.progress import IndexProgress, tell_problem

    for path, cause in found.unreadable:
        tell_problem("failed", path, cause)
    with IndexProgress() as progress:
        summary = index_found(state, found, options, progress)
        if summary.indexed or len(found.files) + len(found.unreadable) > 1 or not summary.failed:
            progress.conclude(summary)
    return summary


def _watch(
    state: State,
    paths: list[Path],
    settle_s: float,
    options: Options,
    output: Output | None,
    listed: Catalogue | None,
) -> None:
    """Indexes and exports files as they arrive, until it is interrupted or terminated."""
    from streamspk.archive.indexing.batch import rows_for
    from streamspk.archive.indexing.watch import arrivals

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    tell(f"Watching {', '.join(map(str, paths))}.")
    # A file that has been taken away keeps its claim to its export's name.
    seen: dict[int, Recording] = {}
    with suppress(KeyboardInterrupt):
        for found in arrivals(paths, settle_s, leave_out=state.path):
            entries = listed.entries(found.files, expect_all=False) if listed else {}
            _index(state, found, replace(options, entries=entries))
            if output:
                fresh = {row.id: row for row in rows_for(state, found.files)}
                seen |= fresh
                output.write(state, list(seen.values()), only=fresh)


@app.command()
def export(
    out: Annotated[Path, typer.Option("--out", metavar="DIR", help="Where to write.")],
    format_: FormatOption = None,
    force: ForceOption = False,
    path: PathOption = None,
    least_confidence: LeastConfidenceOption = None,
    copy_audio: Annotated[
        bool,
        typer.Option(
            "--copy-audio",
            help="With html: put a small copy of all audio in the site, to hand it on.",
        ),
    ] = False,
    state: StateOption = None,
    config: ConfigOption = None,
) -> None:
    """Write the index as label files, tables or a review site."""
    if copy_audio and format_ != Format.html:
        raise typer.BadParameter("--copy-audio needs --format html")
    refuse_file_as_folder(out)
    opened, settings = open_state(state, config)
    with opened:
        wanted = chosen_filter(settings, least_confidence, path)
        rows = list(filter(wanted.admits, opened.index().listed_recordings()))
        if path and not rows:
            raise StreamspkError(f"no recording's path fits '{path}'")
        output = Output(out, format_ or Format.rttm, wanted.least_confidence, force, copy_audio)
        is_exported = output.write(opened, rows)
        tell_limits(opened)
    if not is_exported:
        raise typer.Exit(1)
