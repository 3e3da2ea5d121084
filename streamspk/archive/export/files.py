"""Writes recordings' turns to a folder, each under a name of its own."""

import os
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from pathlib import Path, PurePosixPath

import msgspec

from streamspk.archive.export.destination import Destination
from streamspk.archive.export.released import is_released_export
from streamspk.archive.hits import Hit, hit
from streamspk.jsonl import json_line
from streamspk.labels.document import Document, LabelledTurn
from streamspk.labels.formats import LABEL_FORMATS, csv_table
from streamspk.names import folded
from streamspk.state.directory import State
from streamspk.state.index import NamedTurn
from streamspk.store.index.rows import Recording
from streamspk.store.speakers import list_speakers

_LONGEST_STEM_BYTES = 240  # file systems allow 255, suffix included


def _choices(recording: Recording) -> Iterator[str]:
    """Ever longer names: the stem, then with its suffix, then below ever more of its folders."""
    if recording.path is None:
        # A stream may be called "..".
        folders = recording.name.split("/")
        yield "/".join(part if part.strip(".") else part.replace(".", "_") for part in folders)
        yield f"run.{recording.id}"
        return
    relative = PurePosixPath(recording.relative)
    channel = f".ch{recording.channel}" if recording.channel else ""
    parts = PurePosixPath(recording.name).parts[1:]
    whole = ["/".join(parts[-depth:]) for depth in range(len(relative.parts), len(parts) + 1)]
    for name in (str(relative.with_name(relative.stem)), *whole):
        if len(name.rpartition("/")[2].encode()) + len(channel) <= _LONGEST_STEM_BYTES:
            yield name + channel
    yield str(relative.parent / f"{relative.stem[:50]}.{recording.id}")


def stems(recordings: Sequence[Recording]) -> dict[int, str]:
    """Each recording's export path less the suffix, by id. They differ even where case folds."""
    choices = {recording.id: _choices(recording) for recording in recordings}
    chosen = {number: next(names) for number, names in choices.items()}
    while True:
        keys = {number: folded(name) for number, name in chosen.items()}
        counts = Counter(keys.values())
        clashing = [number for number, key in keys.items() if counts[key] > 1]
        following = {number: next(choices[number], None) for number in clashing}
        longer = {number: name for number, name in following.items() if name}
        if not longer:
            return chosen
        chosen |= longer


def _text(format_: str, stem: str, recording: Recording, turns: Sequence[NamedTurn]) -> str:
    """A recording's export: labels or, as CSV and JSON lines, all that a search shows."""
    if format_ in LABEL_FORMATS:
        labelled = [LabelledTurn(turn.start, turn.end, turn.label) for turn in turns]
        media = Path(os.fsdecode(recording.path)) if recording.path else None
        document = Document(stem, labelled, recording.samples, recording.channel, media)
        return LABEL_FORMATS[format_].write(document)
    hits = [hit(recording, turn) for turn in turns]
    if format_ == "csv":
        return csv_table(Hit.__struct_fields__, map(msgspec.structs.astuple, hits))
    return "".join(map(json_line, hits))


def export(
    state: State,
    recordings: Sequence[Recording],
    out: Destination,
    format_: str,
    least_confidence: float,
    only: Collection[int] | None = None,
) -> int:
    """Writes a file for each recording that has turns, and gives the number written.

    `only` limits that to some ids. The others, and failed recordings, still claim their names, so
    that mending one renames no other.
    """
    index = state.index()
    suffix = LABEL_FORMATS[format_].suffix if format_ in LABEL_FORMATS else f".{format_}"
    names = stems(recordings)
    wanted = [
        recording
        for recording in recordings
        if recording.has_turns and (only is None or recording.id in only)
    ]
    enrolled = [speaker.name for speaker in list_speakers(state.db)]
    written = 0
    for recording in wanted:
        stem = names[recording.id]
        turns = index.named_turns(recording, least_confidence)
        text = _text(format_, stem.rpartition("/")[2], recording, turns)
        known = {*enrolled, *(turn.label for turn in turns)}
        is_released = partial(is_released_export, format_, known, recording.path is None)
        written += out.write(out.folder / f"{stem}{suffix}", text, is_released)
    return written
