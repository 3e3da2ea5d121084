"""What the work on a file gave, and how that is stored."""

import os
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass

from streamspk.archive.indexing.carry_over import carry_over
from streamspk.diarization.pipeline import Pipeline
from streamspk.scoring.voiceprint import Voiceprint
from streamspk.state.matching import put_voices
from streamspk.store.index import corrections, recordings, voices
from streamspk.store.index.rows import File, Recording, StoredTurn
from streamspk.store.index.turns import add_turns


@dataclass(frozen=True, slots=True)
class IndexedChannel:
    """One recording of a file: a channel or a programme. The main programme has `channel` 0."""

    channel: int
    samples: int
    turns: list[StoredTurn]
    voiceprints: dict[int, Voiceprint]
    levels: bytes
    mixed_from: tuple[int, ...]  # empty: all channels
    mixing: str | None


@dataclass(frozen=True, slots=True)
class Outcome:
    """What became of a file. `status` and `note` are as in the table `recordings`."""

    file: File
    status: str
    note: str | None = None
    heard: Sequence[IndexedChannel] = ()
    channels: int | None = None
    aired: float | None = None
    digest: bytes | None = None
    channel_mode: str = "auto"


def store(db: sqlite3.Connection, outcome: Outcome, pipeline: Pipeline, revision: int) -> int:
    """Replaces all that the index has of a file but its corrections, in the caller's transaction.

    Gives the number of corrections left aside.
    """
    file = outcome.file
    before = recordings.by_path(db, file.path)
    if not outcome.heard and any(row.has_turns and file.is_as(row) for row in before):
        return 0  # the file is as it was, so this failure is no reason to drop what it gave before
    for row in before:
        voices.delete_of(db, row.id)
    ids = _channel_rows(db, outcome, before)
    recordings.place(db, os.fsencode(file.path), file, outcome.aired)
    recordings.set_status(
        db,
        file.path,
        status=outcome.status,
        note=outcome.note,
        channels=outcome.channels,
        channel_mode=outcome.channel_mode,
        digest=outcome.digest,
        recogniser_id=pipeline.recogniser.id,
    )
    all_aside = 0
    for channel in outcome.heard:
        recording_id = ids[channel.channel]
        corrected = corrections.of_recording(db, recording_id)
        turns, aside = carry_over(corrected, channel.turns, channel.levels)
        recordings.set_audio(db, recording_id, channel.samples, channel.levels)
        recordings.set_mixing(db, recording_id, channel.mixed_from, channel.mixing)
        put_voices(db, recording_id, channel.voiceprints, pipeline, revision)
        add_turns(db, recording_id, turns)
        all_aside += aside
    return all_aside


def _channel_rows(
    db: sqlite3.Connection, outcome: Outcome, before: Sequence[Recording]
) -> dict[int, int]:
    """Leaves the file with one row for each channel that it now has. Gives their ids by channel."""
    ids = {row.channel: row.id for row in before}
    channels = [heard.channel for heard in outcome.heard] or list(ids) or [0]
    dropped = [row.id for row in before if row.channel not in channels]
    for channel in channels:
        if channel not in ids:
            ids[channel] = recordings.add_channel(db, outcome.file.path, channel)
        # When channels are mixed or parted, each gets the corrections: outlines tell which apply.
        for dropped_id in dropped:
            corrections.copy(db, dropped_id, ids[channel])
    recordings.forget(db, dropped)
    return {channel: ids[channel] for channel in channels}
