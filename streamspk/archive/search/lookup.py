"""Finds the recording that a user means."""

from collections.abc import Sequence
from pathlib import Path

from streamspk.archive.copies import counted_once
from streamspk.archive.indexing.scan import resolved
from streamspk.archive.places import is_on_air
from streamspk.errors import StreamspkError
from streamspk.state.directory import State
from streamspk.store.index.names import containing
from streamspk.store.index.rows import Recording, as_text


class NotIndexedError(StreamspkError):
    """No recording goes by the name that was given."""


def _is_short_for(given: str, recording: Recording) -> bool:
    """Whether it is a live run's stream, or the end of a name with or without its suffix."""
    if recording.path is None and recording.name.startswith(f"{given}/"):
        return True
    without_suffix = recording.name.rpartition(".")[0]
    return recording.name.endswith(f"/{given}") or without_suffix.endswith(f"/{given}")


def _matching(rows: Sequence[Recording], given: str, channel: int | None) -> list[Recording]:
    """The rows with this path, name in the index, file name, stem or stream. Never none."""
    path = resolved(Path(given))
    name = as_text(given)
    spellings = (name, as_text(str(Path(given).absolute())), as_text(str(path)))
    rows = [row for row in rows if channel in (None, row.channel)]
    for spelling in spellings:
        if found := [row for row in rows if row.name == spelling]:
            return found
    if not path.is_file() and (found := [row for row in rows if _is_short_for(name, row)]):
        return found
    title = f"{name} (channel {channel})" if channel else name
    raise NotIndexedError(f"{title} is not in the index")


def _ambiguity(given: str, found: Sequence[Recording]) -> StreamspkError:
    other = next((row for row in found if row.name != found[0].name), None)
    advice = "give more of its name" if other else "choose one with --channel"
    titles = f"{found[0].title} or {(other or found[1]).title}"
    return StreamspkError(f"{as_text(given)} could be {titles}: {advice}")


def find_file(rows: Sequence[Recording], given: str) -> list[Recording]:
    """All the rows of the one file or live run that goes by this name."""
    found = _matching(rows, given, None)
    if len({row.name for row in found}) > 1:
        raise _ambiguity(given, found)
    return found


def find_recording(state: State, given: str, channel: int | None = None) -> Recording:
    """The one recording that goes by this name, or the best of several with the same audio."""
    pieces = {as_text(Path(given).name), as_text(resolved(Path(given)).name)}
    rows = [row for row in containing(state.db, pieces) if row.has_turns]
    found = _matching(rows, given, channel)
    # A stream's name alone means the run that is on air.
    found = [row for row in found if row.stream == given and is_on_air(state, row)] or found
    # A file's name alone means its main programme.
    mains = {row.name for row in found if not row.channel}
    found = [row for row in found if not row.channel or row.name not in mains]
    if len({(row.content_id, row.channel) for row in found}) > 1:
        raise _ambiguity(given, found)
    best = counted_once(found)
    return next(row for row in found if row.id in best)
