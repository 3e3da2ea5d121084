"""Writes chosen turns straight into an index, and holds found turns against the reference."""

import os

from streamspk import bundled
from streamspk.labels.rttm import read_rttm
from streamspk.store.index import corrections, recordings
from streamspk.store.index.rows import StoredTurn, as_text
from streamspk.store.index.turns import add_turns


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
