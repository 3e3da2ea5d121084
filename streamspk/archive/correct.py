"""A person overrules the name that is heard at some time of a recording."""

from streamspk.archive.indexing.carry_over import lay_over_stored
from streamspk.archive.indexing.outline import around
from streamspk.errors import StreamspkError
from streamspk.names import checked_name, is_reserved
from streamspk.state.directory import State
from streamspk.state.index import Index, NamedTurn
from streamspk.store.index import contents, corrections, recordings
from streamspk.store.index.corrections import Correction
from streamspk.store.index.rows import Recording
from streamspk.store.speakers import find_person
from streamspk.times import clock
from streamspk.units import RATE

_NEAR = RATE // 2
_ROUNDING = RATE // 100  # a start, as it is printed, must find its own turn and not the one before


def _turns_at(
    index: Index, recording: Recording, at: int, whole_voice: bool, least_confidence: float
) -> list[NamedTurn]:
    """The turn at a time, or all its voice's. Of two at once, the one that began last."""

    def distance(turn: NamedTurn) -> int:
        return max(turn.start - at - _ROUNDING, at + _ROUNDING + 1 - turn.end, 0)

    turns = index.stored_turns(recording, least_confidence)
    silence = f"nobody speaks at {clock(at, 2)} in {recording.title}"
    if not turns:
        raise StreamspkError(silence)
    nearest = min(turns, key=lambda turn: (distance(turn), -turn.start, turn.end))
    if distance(nearest) > _NEAR:
        span = f"{clock(nearest.start, 2)} to {clock(nearest.end, 2)}"
        raise StreamspkError(f"{silence}; the nearest turn is {span}")
    return [turn for turn in turns if turn.voice == nearest.voice] if whole_voice else [nearest]


def stored_name(state: State, name: str) -> str | None:
    """The name as the state already spells it, if it does. None for "unknown"."""
    if is_reserved(name):
        return None
    person = find_person(state.db, name)
    return person.name if person else checked_name(name)


def correct(
    state: State,
    recording: Recording,
    at: int,
    name: str | None,
    whole_voice: bool,
    least_confidence: float,
) -> list[NamedTurn]:
    """Names the turn at a time, or its whole voice, in all copies. Gives the turns as they were."""
    index = state.index()
    with state.transaction() as db:
        turns = _turns_at(index, recording, at, whole_voice, least_confidence)
        name = name and stored_name(state, name)
        # Read under the lock: `index` may just have found other audio in the file.
        (recording,) = recordings.by_ids(db, [recording.id])
        levels = contents.levels(db, recording.content_id)
        made = []
        for start, end, _, voice_id, *_ in turns:
            context = levels and around(levels, start, end)
            added = corrections.add(db, recording.id, voice_id, start, end, name, context)
            made.append(Correction(added, start, end, context or b""))
        for copy in recordings.holding(db, [recording.content_id]):
            if copy.id != recording.id:
                lay_over_stored(db, copy, made)
    return turns


def undo(state: State, recording: Recording, at: int, whole_voice: bool) -> int:
    """Withdraws corrections. Gives the number of turns that the model names again."""
    index = state.index()
    with state.transaction() as db:
        turns = [turn for turn in _turns_at(index, recording, at, whole_voice, 1) if turn.corrected]
        if not turns:
            raise StreamspkError(f"nothing at {clock(at, 2)} in {recording.title} was corrected")
        for turn in turns:
            corrections.withdraw(db, turn.voice_id, turn.start)
    return len(turns)
