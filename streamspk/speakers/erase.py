"""Renames and removes people, and lets strangers' live voiceprints expire."""

import sqlite3

from streamspk.errors import StreamspkError
from streamspk.names import checked_name
from streamspk.speakers.scrub import scrub
from streamspk.state.directory import State
from streamspk.store import setup
from streamspk.store.database import erase_deleted
from streamspk.store.index import (
    catalogue,
    corrections,
    recordings,
    voice_names,
    voiceprints,
    voices,
)
from streamspk.store.speakers import (
    delete_speaker,
    find_person,
    find_speaker,
    get_person,
    rename_person,
)

# Far below what earns a name: erasing too much costs an `index --again`, too little a promise.
_MIN_POSTERIOR_TO_ERASE = 0.2
_EXPIRED_AT_ONCE = 200  # a few milliseconds, so that live streams do not notice


def rename(state: State, name: str, new_name: str) -> str:
    """Renames a person, in the index too. Stored events keep the name they were sent with.

    Someone whom only corrections name may take an enrolled speaker's name, and becomes them.
    """
    new_name = checked_name(new_name)
    with state.transaction() as db:
        person = get_person(db, name)
        other = find_speaker(db, new_name)
        if other and other.id != person.id:
            if person.id:
                raise StreamspkError(f"'{other.name}' is already enrolled")
            new_name = other.name
        rename_person(db, person, new_name)
        state.raise_revision()
    return new_name


def remove(state: State, name: str) -> tuple[int, int]:
    """Erases a person from the state's bytes. Their turns stay, as an unknown voice's.

    Gives the numbers of voiceprints erased and of events changed.
    """
    state.index_recogniser()
    state.update_index()  # the slow part, before the write lock is taken
    with state.transaction() as db:
        person = find_person(db, name)
        if person is None:
            raise StreamspkError(f"nobody is enrolled as '{name}'")
        theirs = state.index().voices_resembling(person.id, _MIN_POSTERIOR_TO_ERASE)
        corrected = corrections.corrected_voices(db, person.name)
        mentions = [person.id, *voice_names.mentions_of(db, person.name)]
        # Deleted, the corrections would let the names that they overruled come back.
        corrections.rename(db, person.name, None)
        # A voice that is partly theirs loses its voiceprint, but its other turns keep their name.
        erased = voices.erase(db, theirs) + voices.drop_voiceprints(db, corrected)
        if person.id:
            unchecked = voiceprints.not_made_by(db, state.recogniser().id)
            erased += voices.drop_voiceprints(db, unchecked)
            recordings.mark_to_read_again(db, voices.by_recording(db, unchecked))
        events = sum(scrub(db, mention) for mention in mentions)
        catalogue.forget_name(db, person.name)
        delete_speaker(db, person.id)
        setup.set_unerased(db, True)
        state.raise_revision()
        recordings.mark_erased(db, voices.by_recording(db, theirs | corrected), state.revision())
    try:
        state.update_index()
    except Exception:
        finish_erasing(state)
        raise
    finish_erasing(state)  # last, so that whatever interrupts the removal leaves a sign of it
    return erased, events


def expire_voiceprints(state: State, before: float, least_confidence: float) -> int:
    """Deletes a batch of the voiceprints of strangers last heard live before a Unix time.

    Gives the size of the batch, which is 0 once there are no more.
    """
    if not voices.live_strangers(state.db, before, least_confidence, 1):
        return 0
    with state.transaction() as db, voiceprints.overwriting(db):
        expired = voices.live_strangers(db, before, least_confidence, _EXPIRED_AT_ONCE)
        voices.drop_voiceprints(db, expired)
    return len(expired)


def finish_erasing(state: State) -> bool:
    """Completes a removal that was cut short. Says whether there was one."""
    if not setup.is_unerased(state.db):
        return False
    try:
        erase_deleted(state.db)
    except sqlite3.OperationalError as error:
        raise StreamspkError(
            f"the removal is done, but traces remain in the database's free space ({error}):"
            " run the same command again to erase them"
        ) from error
    setup.set_unerased(state.db, False)
    return True
