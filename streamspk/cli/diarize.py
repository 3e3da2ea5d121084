"""The command `diarize`: one file's turns, or its transcript with speakers."""

from __future__ import annotations

import gc
import io
import sys
from contextlib import ExitStack, redirect_stdout
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import urlsplit

import msgspec
import typer

from streamspk.cli.options import ConfigOption, StateOption, clock, print_table, tell
from streamspk.cli.results import LeastConfidenceOption, chosen_filter, counted, usage
from streamspk.config import load_config, state_directory
from streamspk.jsonl import json_line
from streamspk.speaker_count import SpeakerCount, parse_count
from streamspk.state.default_verifier import ADVICE
from streamspk.state.directory import State
from streamspk.store.folder import holds_state
from streamspk.store.speakers import names_by_id

if TYPE_CHECKING:
    from streamspk.archive.one_file import Heard, SpeakerTurn

app = typer.Typer()

Format = StrEnum("Format", "table rttm vtt srt eaf textgrid audacity csv json jsonl txt")
_TURN_FORMATS = [each.value for each in Format if each != Format.txt]
_TRANSCRIPT_FORMATS = ["srt", "vtt", "json", "txt"]
SpeakersOption = Annotated[
    str | None,
    typer.Option("--speakers", metavar="N", help="How many people speak: 2, 2-4, 2+ or any."),
]


def chosen_count(speakers: str | None) -> SpeakerCount | None:
    with usage():
        return None if speakers is None else parse_count(speakers)


@app.command()
def diarize(
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="Audio or video, a URL, or - for stdin.")
    ],
    transcript: Annotated[
        Path | None,
        typer.Option(
            "--transcript", metavar="FILE", help="SRT, WebVTT or Whisper's JSON, to put names on."
        ),
    ] = None,
    speakers: SpeakersOption = None,
    format_: Annotated[
        Format | None,
        typer.Option(
            "--format",
            case_sensitive=False,
            help="Default: by the suffix of --out, else the transcript's own,"
            " else a table on a terminal and RTTM in a pipe.",
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option("--out", metavar="FILE", help="Default: stdout.")
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Replace a file that is edited, or is not ours.")
    ] = False,
    channel: Annotated[
        int | None, typer.Option("--channel", min=1, metavar="N", help="Only this channel.")
    ] = None,
    least_confidence: LeastConfidenceOption = None,
    state: StateOption = None,
    config: ConfigOption = None,
) -> None:
    """Say who speaks when in one file, or put the speakers on its transcript.

    It names whoever is enrolled, needs no state, and stores nothing. Of an indexed file, it gives
    the stored turns, with their corrections.
    """
    # Or the collector would go through the loading engine's lasting objects again and again.
    gc.set_threshold(100_000)
    from streamspk.archive.one_file import hear_file
    from streamspk.cli.out_file import OutFile
    from streamspk.labels.transcripts.transcript import read_transcript

    count = chosen_count(speakers)
    chosen = _chosen_format(format_, out, transcript is not None)
    if out and out.exists() and Path(file).exists() and out.samefile(file):
        raise typer.BadParameter("--out is the recording itself")
    settings = load_config(config)
    least_confidence = chosen_filter(settings, least_confidence).least_confidence
    settings = msgspec.structs.replace(settings, least_confidence=least_confidence)
    words = read_transcript(transcript) if transcript else None
    destination = OutFile(out, force)
    directory = state_directory(state, settings)
    with ExitStack() as stack:
        opened = stack.enter_context(State(directory)) if holds_state(directory) else None
        if state and not opened:
            tell(f"There is no state in {directory}, so nobody is named.")
        lacks_verifier = opened and opened.lacks_verifier()
        heard = hear_file(opened, settings, file, count, channel)
        enrolled = list(names_by_id(opened.db).values()) if opened else []
    if lacks_verifier:
        tell(ADVICE)
    turns = heard.labelled_turns()
    if not turns:
        tell("No speech was found.")
    if words:
        text, passages = words.with_speakers(turns, chosen, enrolled)
        destination.write(text)
        if turns and not passages:
            tell(f"{transcript} has no text.")
        if unheard := sum(passage.label is None for passage in passages):
            tell(f"No speech was found at {unheard:,} of {counted(len(passages), 'passage')}.")
        return
    is_terminal = destination.path is None and sys.stdout.isatty()
    chosen = chosen or ("table" if is_terminal else "rttm")
    destination.write(_turns_as(chosen, heard, file, channel))


def _chosen_format(given: Format | None, out: Path | None, has_transcript: bool) -> str | None:
    """The format that the options ask for, if they ask for one."""
    formats = _TRANSCRIPT_FORMATS if has_transcript else _TURN_FORMATS
    if given and given not in formats:
        if has_transcript:
            raise typer.BadParameter(f"a transcript's --format is one of {', '.join(formats)}")
        raise typer.BadParameter(f"--format {given} needs --transcript")
    if given:
        return given.value
    suffix = out.suffix.lower().removeprefix(".") if out else ""
    if suffix == "txt" and not has_transcript:
        return "audacity"  # as in `export`
    return suffix if suffix in formats else None


def _turns_as(format_: str, heard: Heard, file: str, channel: int | None) -> str:
    from streamspk.archive.one_file import SpeakerTurn
    from streamspk.labels.document import Document
    from streamspk.labels.formats import LABEL_FORMATS, csv_table, srt
    from streamspk.store.index.rows import as_text

    records = heard.records()
    match format_:
        case "table":
            return _table(records)
        case "csv":
            return csv_table(list(SpeakerTurn.__annotations__), [[*r.values()] for r in records])
        case "json":
            return json_line(records)
        case "jsonl":
            return "".join(map(json_line, records))
    # Of a URL, only the path is a name: the rest can hold a password.
    path = Path(urlsplit(file).path if "://" in file else file)
    stem = as_text(path.stem) if path.stem not in ("", "-") else "audio"
    media = path.absolute() if "://" not in file and path.is_file() else None
    document = Document(stem, heard.labelled_turns(), heard.samples, channel or 0, media)
    return srt(document) if format_ == "srt" else LABEL_FORMATS[format_].write(document)


def _table(records: list[SpeakerTurn]) -> str:
    """An unknown voice has no confidence here: it would read as that of its number."""
    rows = [
        (
            clock(turn["start"]),
            clock(turn["end"]),
            turn["label"],
            f"{turn['confidence']:.0%}" if turn["speaker"] else "",
        )
        for turn in records
    ]
    columns = 4 if any(turn["speaker"] for turn in records) else 3
    with redirect_stdout(io.StringIO()) as text:
        print_table(
            ("start", "end", "speaker", "confidence")[:columns], (r[:columns] for r in rows)
        )
    return text.getvalue()
