"""Renames and removes speakers."""

import sqlite3

from streamspk.errors import StreamspkError
from streamspk.names import checked_name
from streamspk.speakers.scrub import scrub
from streamspk.state.directory import State
from streamspk.store import setup
from streamspk.store.database import erase_deleted
from streamspk.store.index import corrections, voices
from streamspk.store.speakers import (
    Speaker,
    delete_speaker,
    find_speaker,
    get_speaker,
    rename_speaker,
)

# Far below what earns a name: erasing too much costs an `index --again`, too little a promise.
_MIN_POSTERIOR_TO_ERASE = 0.2


def rename(state: State, name: str, new_name: str) -> str:
    """Renames a speaker, in the index too. Stored events keep the name they were sent with."""
    new_name = checked_name(new_name)
    with state.transaction() as db:
        speaker = get_speaker(db, name)
        other = find_speaker(db, new_name)
        if other and other.id != speaker.id:
            raise StreamspkError(f"'{other.name}' is already enrolled")
        rename_speaker(db, speaker.id, new_name)
        state.raise_revision()
    return new_name


def person(state: State, name: str) -> Speaker:
    """An enrolled speaker, or with id 0, someone whom only corrections name."""
    spelled = corrections.spellings(state.db, name)
    if spelled and not find_speaker(state.db, name):
        return Speaker(0, spelled[0], 0, 0)
    return get_speaker(state.db, name)


def remove(state: State, name: str) -> tuple[int, int]:
    """Erases a person from the state's bytes. Their turns stay, as an unknown voice's.

    Gives the numbers of voiceprints erased and of events changed.
    """
    state.index_recogniser()
    index = state.index()
    with state.transaction() as db:
        speaker = person(state, name)
        theirs = index.voices_resembling(speaker.id, _MIN_POSTERIOR_TO_ERASE)
        for spelled in corrections.spellings(db, speaker.name):
            theirs |= corrections.corrected_voices(db, spelled)
            corrections.erase_name(db, spelled)
        voiceprints = voices.erase(db, theirs)
        events = scrub(db, speaker.id)
        delete_speaker(db, speaker.id)
        setup.set_unerased(db, True)
        state.raise_revision()
    finish_erasing(state)
    state.update_index()
    return voiceprints, events


def finish_erasing(state: State) -> bool:
    """Completes a removal that was cut short. Says whether there was one."""
    if not setup.is_unerased(state.db):
        return False
    try:
        erase_deleted(state.db)
    except sqlite3.OperationalError as error:
        raise StreamspkError(
            f"the speaker is removed, but traces remain in the database's free space ({error}):"
            " run the same command again to erase them"
        ) from error
    setup.set_unerased(state.db, False)
    return True
