"""Renames and removes speakers."""

import sqlite3

from streamspk.errors import StreamspkError
from streamspk.names import checked_name
from streamspk.state.directory import State
from streamspk.store import journal
from streamspk.store.database import erase_deleted
from streamspk.store.index_names import erase_speaker, refresh_names, spellings
from streamspk.store.speakers import Speaker, find_speaker, get_speaker


def rename(state: State, name: str, new_name: str) -> str:
    """The index follows at once, since it holds ids. Stored events keep the name that they were sent with."""
    new_name = checked_name(new_name)
    with state.transaction() as db:
        speaker = get_speaker(db, name)
        other = find_speaker(db, new_name)
        if other and other.id != speaker.id:
            raise StreamspkError(f"'{other.name}' is already enrolled")
        db.execute("UPDATE speakers SET name = ? WHERE id = ?", (new_name, speaker.id))
        state.raise_revision()
    return new_name


def person(state: State, name: str) -> Speaker:
    """An enrolled speaker, or with id 0, someone whom only corrections name."""
    if not find_speaker(state.db, name) and (spelled := spellings(state.db, name)):
        return Speaker(0, spelled[0], 0, 0)
    return get_speaker(state.db, name)


def remove(state: State, name: str) -> tuple[int, int]:
    """Erases a person from the state's bytes. Gives the numbers of voiceprints erased and events changed."""
    refresh_names(state)
    with state.transaction() as db:
        speaker = person(state, name)
        counts = erase_speaker(db, speaker.id, speaker.name), journal.scrub(db, speaker.id)
        db.execute("DELETE FROM speakers WHERE id = ?", (speaker.id,))
        db.execute("UPDATE setup SET unerased = 1")
        state.raise_revision()
    finish_erasing(state)
    refresh_names(state)
    return counts


def finish_erasing(state: State) -> bool:
    """Completes a removal that was cut short. Says whether there was one."""
    if not state.db.execute("SELECT unerased FROM setup").fetchone()[0]:
        return False
    try:
        erase_deleted(state.db)
    except sqlite3.OperationalError as error:
        raise StreamspkError(
            f"the speaker is removed, but traces remain in the database's free space ({error}):"
            " run the same command again to erase them"
        ) from error
    state.db.execute("UPDATE setup SET unerased = 0")
    return True
