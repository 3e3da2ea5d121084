"""Takes a removed speaker's name out of the journal."""

import sqlite3

import msgspec

from streamspk import events
from streamspk.names import label
from streamspk.store import journal
from streamspk.store.journal import Mentions


def scrub(db: sqlite3.Connection, speaker_id: int) -> int:
    """Takes a speaker out of every event, under any name they have had. Gives how many."""
    found = journal.mentioning(db, speaker_id)
    for seq, mentions in found.items():
        ((_, body),) = journal.read(db, seq, 1)
        event, remaining = _without(events.decode(body), mentions, speaker_id)
        journal.rewrite(db, seq, events.encode(event), remaining)
    return len(found)


def _without(event: events.Event, ids: Mentions, speaker_id: int) -> tuple[events.Event, Mentions]:
    assert isinstance(event, events.Identity | events.Turn)
    others = dict(zip(ids.candidate_ids, event.candidates, strict=True))
    others.pop(speaker_id, None)
    was_named = ids.speaker_id == speaker_id
    speaker = None if was_named else event.speaker
    scrubbed = msgspec.structs.replace(
        event, speaker=speaker, label=label(speaker, ids.voice), candidates=tuple(others.values())
    )
    return scrubbed, Mentions(ids.voice, None if was_named else ids.speaker_id, tuple(others))
