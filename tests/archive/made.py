"""Writes chosen turns straight into an index, and holds found turns against the reference."""

import os

from streamspk import bundled
from streamspk.labels.rttm import read_rttm
from streamspk.store.index import corrections, recordings
from streamspk.store.index.rows import StoredTurn, as_text
from streamspk.store.index.turns import add_turns
from streamspk.store.speakers import find_speaker, insert_speaker
from streamspk.units import to_samples, to_seconds


def add_recording(state, path, turns, relative=None, channel=0, samples=None):
    """`turns` are (start, end, name or None), in samples."""
    voices = {
        name: number for number, name in enumerate(dict.fromkeys(name for *_, name in turns), 1)
    }
    length = max((end for _, end, _ in turns), default=0) if samples is None else samples
    with state.transaction() as db:
        number = db.execute(
            "INSERT INTO recordings (name, path, relative, channel, samples, status)"
            " VALUES (?, ?, ?, ?, ?, 'done')",
            (
                as_text(path),
                os.fsencode(path),
                as_text(relative or path.rpartition("/")[2]),
                channel,
                length,
            ),
        ).lastrowid
        add_turns(
            db, number, [StoredTurn(start, end, voices[name], 1.0) for start, end, name in turns]
        )
        (recording,) = recordings.by_ids(db, [number])
        for turn, (*_, name) in zip(state.index().named_turns(recording, 0.8), turns, strict=True):
            if name:
                corrections.add(db, number, turn.voice_id, turn.start, turn.end, name, None)
    return recording


def add_heard(state, path, turns, seconds=None, aired=None):
    """A file whose turns are (start, end, who) in seconds, as if the model had named them.

    `who` is a name, which is enrolled with no audio, or an unknown voice's number.
    """
    order = dict.fromkeys(who for *_, who in turns)
    numbers = {who: who if isinstance(who, int) else n for n, who in enumerate(order, 1)}
    length = to_samples(seconds or max(end for _, end, _ in turns))
    row = add_recording(state, path, [], samples=length)
    with state.transaction() as db:
        db.execute("UPDATE recordings SET aired = ? WHERE id = ?", (aired, row.id))
        made = [StoredTurn(to_samples(a), to_samples(b), numbers[who], 1.0) for a, b, who in turns]
        add_turns(db, row.id, made)
        for name in (who for who in order if isinstance(who, str)):
            speaker = find_speaker(db, name)
            db.execute(
                "UPDATE voices SET speaker_id = ?, posterior = 1, stranger = 0"
                " WHERE recording_id = ? AND number = ?",
                (speaker.id if speaker else insert_speaker(db, name), row.id, numbers[name]),
            )
    return row._replace(aired=aired)


def spoken(state, recording):
    """A recording's turns as (start, end, label), in seconds."""
    turns = state.index().named_turns(recording, 0.8)
    return [(to_seconds(turn.start), to_seconds(turn.end), turn.label) for turn in turns]


def assert_finds(hits, person, min_recall=0.75):
    """Most of that person's speech in the conversation, and little else."""
    truth = [
        (s.start / 16_000, s.end / 16_000)
        for s in read_rttm(bundled.REFERENCE)
        if s.speaker == person
    ]
    shared = sum(
        max(min(hit["end"], end) - max(hit["start"], start), 0)
        for hit in hits
        for start, end in truth
    )
    assert shared > min_recall * sum(end - start for start, end in truth)
    assert shared > 0.85 * sum(hit["end"] - hit["start"] for hit in hits)
