"""The corrections that people have made, as they are listed."""

from collections.abc import Iterable, Iterator

import msgspec

from streamspk.archive.copies import counted_once
from streamspk.archive.search.queries import Filter
from streamspk.intervals import shared
from streamspk.state.directory import State
from streamspk.store import lessons
from streamspk.store.index import corrections, recordings, voice_names
from streamspk.store.index.corrections import Correction, Kind
from streamspk.store.index.rows import Recording
from streamspk.times import rfc3339
from streamspk.units import to_seconds


class ListedCorrection(msgspec.Struct, frozen=True):
    """A correction. Times are seconds. docs/corrections.md explains the fields."""

    recording: str
    channel: int | None
    start: float
    end: float
    speaker: str | None
    kind: str
    status: str
    learned: bool
    made: str | None


def corrected_recordings(state: State, wanted: Filter) -> list[Recording]:
    """The wanted recordings that have corrections, of which none is a copy of another."""
    rows = recordings.holding(state.db, corrections.corrected_contents(state.db))
    counted = counted_once(filter(wanted.admits, rows))
    first = {row.content_id: row for row in reversed(rows) if row.id in counted}
    return [row for row in rows if first.get(row.content_id) is row]


def list_corrections(state: State, rows: Iterable[Recording]) -> Iterator[ListedCorrection]:
    """These recordings' corrections, each one's in order of time."""
    db = state.db
    for row in rows:
        known = corrections.of_content(db, row.content_id)
        applied = corrections.applied(db, row.content_id)
        learned = lessons.of_content(db, row.content_id)
        given = voice_names.of_run(db, row.run).values() if row.run else ()
        enrolled = {(each.voice, each.name) for each in given if lessons.learned_from(db, each.id)}
        for each in sorted(known, key=lambda each: each.start):
            is_learned = (each.voice, each.name) in enrolled or any(
                lesson.speaker == each.name and shared(lesson[-2:], each[1:3]) for lesson in learned
            )
            yield ListedCorrection(
                row.name,
                row.channel or None,
                to_seconds(each.start),
                to_seconds(each.end),
                each.name,
                Kind.LABEL.value if each.kind == Kind.OVERLAP else each.kind,
                _status(each, known, applied),
                is_learned and each.id in applied,
                None if each.made is None else rfc3339(each.made),
            )


def _status(own: Correction, known: list[Correction], applied: set[int]) -> str:
    if own.id in applied:
        return "in force"
    later = (each for each in known if each.id > own.id and each.id in applied)
    return "overruled" if any(shared(each[1:3], own[1:3]) for each in later) else "left aside"
