"""Stores and withdraws corrections, and brings turns and enrollments in line with them."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from streamspk.archive.overlay import ROUNDING, around, overlay
from streamspk.archive.places import turns_near
from streamspk.errors import StreamspkError
from streamspk.intervals import Span, shared, without
from streamspk.speakers.unlearn import drop_lessons
from streamspk.state.directory import State
from streamspk.store import lessons
from streamspk.store.index import contents, corrections, recordings, turns
from streamspk.store.index.corrections import Correction, Kind
from streamspk.store.index.rows import Recording, StoredTurn


def current(state: State, recording: Recording) -> Recording:
    """The row as it is under the write lock: `index` may just have found other audio in it."""
    for row in recordings.by_ids(state.db, [recording.id]):
        return row
    raise StreamspkError(f"{recording.title} is not in the index")


def of_turn(
    turn: StoredTurn, name: str | None, span: Span | None = None, kind: Kind | None = None
) -> Correction:
    """The correction of one turn, or of a span within it."""
    start, end = span or turn[:2]
    is_whole = (start, end) == turn.whole and not turn.is_added
    kind = kind or (Kind.TURN if is_whole else Kind.STRETCH)
    return Correction(0, start, end, b"", False, name, kind, *turn.whole, turn.voice)


def named_speech(
    pieces: Iterable[StoredTurn], known: Iterable[Correction]
) -> dict[str | None, list[Span]]:
    """The spans that corrections give to each name."""
    names = {correction.id: correction.name for correction in known}
    speech = defaultdict(list)
    for turn in pieces:
        if turn.correction_id in names and not turn.is_removed:
            speech[names[turn.correction_id]].append((turn.start, turn.end))
    return speech


def amend(
    state: State,
    recording: Recording,
    new: Sequence[Correction] = (),
    withdrawn: Collection[int] = (),
    made: float | None = None,
) -> list[int]:
    """Changes the corrections of a recording and its copies, in the caller's transaction.

    Speech that loses a name is taken out of that speaker's enrollment. Gives the new ids.
    """
    db = state.db
    content = recording.content_id
    earlier = corrections.of_content(db, content)
    changed = [*new, *(each for each in earlier if each.id in withdrawn)]
    if not changed:
        return []
    span = min(each.start for each in changed), max(each.end for each in changed)
    before = named_speech(turns_near(state, recording, *span), earlier)
    levels = contents.levels(db, content) or b""
    made = made or time.time()
    corrections.delete(db, withdrawn)
    stamped = (each._replace(levels=around(levels, *each[1:3]), made=made) for each in new)
    added = [corrections.store(db, recording.id, each) for each in stamped]

    standing = [each for each in corrections.of_content(db, content) if _fits(each, levels)]
    for copy in recordings.holding(db, [content]):
        _lay(state, copy, standing, span)
    if learned := lessons.of_content(db, content):
        after = named_speech(turns_near(state, recording, *span), standing)
        lost = {name: without(spans, after[name], ROUNDING) for name, spans in before.items()}
        drop_lessons(
            db,
            [
                lesson
                for lesson in learned
                if any(shared(gone, lesson[-2:]) for gone in lost.get(lesson.speaker, ()))
            ],
        )
    return added


def _fits(correction: Correction, levels: bytes) -> bool:
    """Whether it was made on this audio. NumPy is needed only if it comes from another file's."""
    if not correction.levels or correction.levels == around(levels, *correction[1:3]):
        return True
    from streamspk.archive.indexing.carry_over import fits

    return fits(correction, levels)


def _lay(state: State, recording: Recording, standing: list[Correction], span: Span) -> None:
    old = turns_near(state, recording, *span)
    if recording.path:
        new = overlay(old, standing) if recording.has_turns else []
    else:
        # Further off, some pieces of a turn may not have been read.
        extent = min((turn.start for turn in old), default=0), max([0, *(t.end for t in old)])
        near = [each for each in standing if shared(extent, each[1:3])]
        reached = span[0] - ROUNDING, span[1] + ROUNDING
        new = [turn for turn in overlay(old, near) if shared(turn.whole, reached)]
        old = [turn for turn in old if shared(turn.whole, reached)]
    turns.exchange(state.db, recording.id, old, new)
