"""A person overrules the name that is heard at some time of a recording."""

from streamspk.errors import StreamspkError
from streamspk.names import checked_name, is_reserved
from streamspk.state.directory import State
from streamspk.store import index_corrections
from streamspk.store.index_names import refresh_names, spellings
from streamspk.store.index_reads import NamedTurn, Recording, named_turns
from streamspk.store.speakers import find_speaker
from streamspk.times import clock
from streamspk.units import RATE

_NEAR = RATE // 2
_ROUNDING = RATE // 100  # a start, as it is printed, must find its own turn and not the one before


def _turns_at(
    state: State, recording: Recording, at: int, whole_voice: bool, least: float
) -> list[NamedTurn]:
    def distance(turn: NamedTurn) -> int:
        return max(turn.start - at - _ROUNDING, at + _ROUNDING + 1 - turn.end, 0)

    turns = named_turns(state.db, recording, least)
    nearest = min(turns, key=distance, default=None)
    if nearest is None or distance(nearest) > _NEAR:
        hint = (
            f"; the nearest turn is {clock(nearest.start, 2)} to {clock(nearest.end, 2)}"
            if nearest
            else ""
        )
        raise StreamspkError(f"nobody speaks at {clock(at, 2)} in {recording.title}{hint}")
    return [turn for turn in turns if turn.voice == nearest.voice] if whole_voice else [nearest]


def stored_name(state: State, name: str) -> str | None:
    """The name as the state already spells it, if it does. None for "unknown"."""
    if is_reserved(name):
        return None
    speaker = find_speaker(state.db, name)
    return speaker.name if speaker else next(iter(spellings(state.db, name)), checked_name(name))


def correct(
    state: State,
    recording: Recording,
    at: int,
    name: str | None,
    whole_voice: bool,
    least_confidence: float,
) -> list[NamedTurn]:
    """Gives the turns as they were."""
    refresh_names(state)
    with state.transaction() as db:
        turns = _turns_at(state, recording, at, whole_voice, least_confidence)
        index_corrections.correct(db, recording.id, turns, name)
    return turns


def undo(state: State, recording: Recording, at: int, whole_voice: bool) -> int:
    """Gives the number of turns that the model names again."""
    with state.transaction() as db:
        turns = [turn for turn in _turns_at(state, recording, at, whole_voice, 1) if turn.corrected]
        if not turns:
            raise StreamspkError(f"nothing at {clock(at, 2)} in {recording.title} was corrected")
        index_corrections.withdraw(db, turns)
    return len(turns)
