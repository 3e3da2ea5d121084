"""The commands `voices list` and `voices name`."""

from __future__ import annotations

import re
import sys
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamspk.archive.places import parse_voice
from streamspk.archive.search.queries import totals
from streamspk.cli.options import ConfigOption, JsonOption, StateOption, open_state, printable, tell
from streamspk.cli.results import ChannelOption, chosen_filter, counted, tell_limits
from streamspk.cli.speakers import report_learning
from streamspk.jsonl import json_line
from streamspk.names import checked_name
from streamspk.times import clock
from streamspk.units import to_seconds

if TYPE_CHECKING:
    from streamspk.archive.search.excerpts import Excerpt
    from streamspk.archive.search.recurring import Recurring
    from streamspk.state.directory import State

app = typer.Typer()
voices = typer.Typer(
    no_args_is_help=True, help="Find and name the unenrolled voices that recur across recordings."
)

SAMPLES = 3


@voices.command("list")
def list_(
    top: Annotated[
        int, typer.Option("--top", min=1, max=2**62, metavar="N", help="How many to show.")
    ] = 100,
    clips: Annotated[
        Path | None, typer.Option("--clips", metavar="DIR", help="Write the samples here as WAV.")
    ] = None,
    as_json: JsonOption = False,
    state: StateOption = None,
    config: ConfigOption = None,
) -> None:
    """Show recurring voices by airtime, each with samples to listen to."""
    from streamspk.archive.search.excerpts import best_excerpts
    from streamspk.archive.search.recurring import find_recurring

    opened, settings = open_state(state, config)
    with opened:
        groups = find_recurring(opened, settings.least_confidence)
        for group in groups[:top]:
            excerpts = [best for best, *_ in islice(best_excerpts(opened, group), SAMPLES)]
            files = [
                clips and _write_clip(opened, clips / f"voice-{group.id}-{n}.wav", e)
                for n, e in enumerate(excerpts, 1)
            ]
            samples = list(zip(excerpts, files, strict=True))
            sys.stdout.write(_as_json(group, samples) if as_json else _as_text(group, samples))
            sys.stdout.flush()
        if not groups:
            tell("No unnamed voice was found in two recordings.")
        elif len(groups) > top:
            tell(f"These are the first {top} of {len(groups):,}; --top shows more.")
        tell_limits(opened)


def _write_clip(state: State, path: Path, excerpt: Excerpt) -> Path:
    from streamspk.archive.clips import write_clip
    from streamspk.archive.search.excerpts import cut

    (samples,) = cut([excerpt])
    write_clip(state, path, samples * (0.9 / max(float(abs(samples).max()), 1e-6)))
    return path


def _as_text(group: Recurring, samples: list[tuple[Excerpt, Path | None]]) -> str:
    lines = [
        f"voice {group.id}: {clock(group.samples)} in {counted(group.recordings, 'recording')}"
    ]
    for (recording, start, end), file in samples:
        line = f"  {clock(start, 2)} - {clock(end, 2)}  {recording.title}"
        lines.append(printable(f"{line}  ->  {file}" if file else line))
    return "\n".join(lines) + "\n"


def _as_json(group: Recurring, samples: list[tuple[Excerpt, Path | None]]) -> str:
    from streamspk.store.index.rows import as_text

    places = [
        {
            "recording": row.name,
            "channel": row.channel or None,
            "start": to_seconds(start),
            "end": to_seconds(end),
            "clip": file and as_text(str(file)),
        }
        for (row, start, end), file in samples
    ]
    return json_line(
        {
            "id": group.id,
            "seconds": to_seconds(group.samples),
            "recordings": group.recordings,
            "samples": places,
        }
    )


@voices.command("name")
def name_(
    words: Annotated[
        list[str],
        typer.Argument(
            metavar="ID NAME | RECORDING unknown-N NAME",
            help="An id from `voices list`, or a file or a stream and a label in it; then a new"
            " speaker, or an enrolled one to add to.",
        ),
    ],
    channel: ChannelOption = None,
    force: Annotated[
        bool, typer.Option("--force", help="Add to an enrolled speaker who sounds different.")
    ] = False,
    state: StateOption = None,
    config: ConfigOption = None,
) -> None:
    """Enroll an unknown voice, of the archive or on air, and name it throughout the index."""
    from streamspk.archive.correct import correct
    from streamspk.archive.search.lookup import find_recording

    *which, name = words
    is_recurring = len(which) == 1 and re.fullmatch(r"[0-9]{1,18}", which[0])
    voice = parse_voice(which[1]) if len(which) == 2 else None
    if not is_recurring and voice is None:
        raise typer.BadParameter("give ID NAME, or RECORDING unknown-N NAME")
    name = checked_name(name)
    opened, settings = open_state(state, config)
    with opened:
        if voice is not None:
            # Before the engine loads, so that a caption on air changes at once.
            recording = find_recording(opened, which[0], channel)
            correct(opened, recording, voice, name, True, settings.least_confidence)
            from streamspk.archive.learn import learn

            learned = learn(opened, recording, voice, True, force)
        else:
            from streamspk.archive.name_voice import name_recurring

            learned = name_recurring(opened, int(which[0]), name, force)
        report_learning(learned)
        for row in totals(opened, chosen_filter(settings, None), name):
            turns = counted(row.turns, "turn")
            recordings = counted(row.recordings, "recording")
            print(printable(f"{row.speaker} is named in {turns} of {recordings}."))


app.add_typer(voices, name="voices")
