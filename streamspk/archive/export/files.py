"""Writes recordings' turns to a folder, each under a name of its own."""

import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path, PurePosixPath

from streamspk.archive.export.formats import FORMATS, Document
from streamspk.atomic import write_file
from streamspk.state.directory import State
from streamspk.store.index.rows import Recording

_LONGEST_STEM_BYTES = 240  # file systems allow 255, suffix included


def _choices(recording: Recording) -> Iterator[str]:
    """Ever longer names: the stem, then with its suffix, then below more and more of its folders."""
    relative = PurePosixPath(recording.relative)
    channel = f".ch{recording.channel}" if recording.channel else ""
    if recording.path is None:
        # A stream may be called "..".
        yield "/".join(
            part.replace(".", "_") if not part.strip(".") else part
            for part in recording.name.split("/")
        )
    else:
        parts = PurePosixPath(recording.name).parts[1:]
        whole = ["/".join(parts[-depth:]) for depth in range(len(relative.parts), len(parts) + 1)]
        for name in (str(relative.with_name(relative.stem)), *whole):
            if len(name.rpartition("/")[2].encode()) + len(channel) <= _LONGEST_STEM_BYTES:
                yield name + channel
    yield (
        str(relative.parent / f"{relative.stem[:50]}.{recording.id}")
        if recording.path
        else f"run.{recording.id}"
    )


def stems(recordings: Sequence[Recording]) -> dict[int, str]:
    """For each recording's id, its exports' path less the suffix. They differ even where case and accents fold."""
    choices = {recording.id: _choices(recording) for recording in recordings}
    chosen = {number: next(names) for number, names in choices.items()}
    while True:
        keys = {
            number: unicodedata.normalize("NFC", name).casefold() for number, name in chosen.items()
        }
        counts = Counter(keys.values())
        longer = {
            n: name
            for n, key in keys.items()
            if counts[key] > 1 and (name := next(choices[n], None))
        }
        if not longer:
            return chosen
        chosen |= longer


def export(
    state: State,
    recordings: Sequence[Recording],
    out: Path,
    format_: str,
    least_confidence: float,
    only: Collection[int] | None = None,
) -> int:
    """Writes a file for each recording that has turns, or for those among them whose id is in `only`.

    Failed recordings still claim their names, so that mending one renames no other. Gives the number written.
    """
    index = state.index()
    suffix, write = FORMATS[format_]
    names = stems(recordings)
    wanted = [
        recording
        for recording in recordings
        if recording.has_turns and (only is None or recording.id in only)
    ]
    for recording in wanted:
        stem = names[recording.id]
        turns = index.named_turns(recording, least_confidence)
        document = Document(stem.rpartition("/")[2], recording, turns)
        write_file(out / f"{stem}{suffix}", write(document))
    return len(wanted)
