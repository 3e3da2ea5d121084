"""The journal keeps events in order, prunes only its oldest, and can lose a name."""

from datetime import UTC, datetime

from streamspk import events
from streamspk.service.server.replay import read_batch
from streamspk.speakers.scrub import scrub
from streamspk.store import journal


def add(db, stored=0, speaker=None, candidates=()):
    """`speaker` and `candidates` are (id, name)."""
    speaker_id, name = speaker or (None, None)
    event = events.Identity(
        seq=journal.latest_seq(db) + 1,
        stream="s",
        run="r",
        at=1,
        time=datetime.fromtimestamp(stored, UTC),
        turn=1,
        start=0,
        speaker=name,
        label=name or "unknown-4",
        confidence=0.9,
        llr=1,
        candidates=tuple(events.Candidate(name, 0.5) for _, name in candidates),
    )
    journal.append(
        db, event, journal.Mentions(4, speaker_id, tuple(number for number, _ in candidates))
    )


def stored(db):
    return [events.decode(body) for _, body in journal.read(db, 1, 100)]


def test_seq_keeps_rising_when_everything_is_pruned(state):
    add(state.db)
    add(state.db)
    journal.prune(state.db, before=10)
    header, lines = read_batch(state.db, 1)
    assert (header.first_seq, header.next_seq, header.latest_seq, lines) == (3, 3, 2, b"")
    add(state.db)
    assert [event.seq for event in stored(state.db)] == [3]


def test_a_clock_that_jumped_back_leaves_no_hole(state):
    for time in (1, 50, 2, 60):
        add(state.db, time)
    journal.prune(state.db, before=10)
    assert [event.seq for event in stored(state.db)] == [2, 3, 4]


def test_a_scrub_takes_every_name_of_one_speaker_and_nobody_else(state):
    bob = (1, "Bob")
    robert = (1, "Robert")
    ann = (11, "Ann")
    add(state.db, speaker=bob, candidates=[bob, ann])
    add(state.db, speaker=ann, candidates=[ann, robert])
    add(state.db, speaker=ann, candidates=[ann])
    assert scrub(state.db, 1) == 2
    found = [
        (e.seq, e.speaker, e.label, [c.speaker for c in e.candidates]) for e in stored(state.db)
    ]
    assert found == [
        (1, None, "unknown-4", ["Ann"]),
        (2, "Ann", "Ann", ["Ann"]),
        (3, "Ann", "Ann", ["Ann"]),
    ]
    assert scrub(state.db, 11) == 3
    assert not any(event.speaker or event.candidates for event in stored(state.db))
