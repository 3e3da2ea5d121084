"""Keeps a removed person's voiceprints out of a file that is read again for someone else."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable

from streamspk.store.index import recordings, voices
from streamspk.store.index.rows import Recording, StoredTurn
from streamspk.store.index.turns import stored
from streamspk.units import RATE

_TICK = RATE // 10


def _ticks_by_voice(turns: Iterable[StoredTurn]) -> dict[int, set[int]]:
    ticks = defaultdict[int, set[int]](set)
    for turn in turns:
        ticks[turn.voice].update(range(turn.start // _TICK, turn.end // _TICK + 1))
    return ticks


def erased_speech(db: sqlite3.Connection, recording: Recording) -> set[int]:
    """The tenths of a second in which a recording's erased voices speak."""
    by_voice = _ticks_by_voice(stored(db, recording.id))
    erased = (own for voice, own in by_voice.items() if voices.is_erased(db, recording.id, voice))
    return set().union(*erased)


def erase_again(
    db: sqlite3.Connection,
    recording_id: int,
    turns: Iterable[StoredTurn],
    speech: set[int],
    revision: int,
) -> None:
    """Erases the new voices that mostly lie in that speech, unless they are enrolled by now."""
    if not speech:
        return
    by_voice = _ticks_by_voice(turns)
    theirs = [
        voice_id
        for number, voice_id in voices.strangers(db, recording_id).items()
        if 2 * len(by_voice[number] & speech) > len(by_voice[number])
    ]
    if theirs:
        voices.erase(db, theirs)
        recordings.mark_erased(db, [recording_id], revision)
