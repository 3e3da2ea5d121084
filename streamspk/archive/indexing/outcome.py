"""What the work on a file gave, and how that is stored."""

import os
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass

from streamspk.archive.indexing import identity
from streamspk.archive.indexing.carry_over import carry_over
from streamspk.archive.indexing.erased import erase_again, erased_speech
from streamspk.diarization.pipeline import Pipeline
from streamspk.scoring.voiceprint import Voiceprint
from streamspk.speaker_count import ANY_COUNT, SpeakerCount
from streamspk.state.matching import put_voices
from streamspk.store.index import catalogue, contents, corrections, recordings, voices
from streamspk.store.index.contents import Content
from streamspk.store.index.rows import File, StoredTurn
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
    detail: bytes | None = None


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
    keeps_erasure: bool = False
    count: SpeakerCount = ANY_COUNT
    people: Sequence[str] = ()  # for a file that is new to the index


def store(db: sqlite3.Connection, outcome: Outcome, pipeline: Pipeline, revision: int) -> set[int]:
    """Replaces all that the index has of a file but its corrections, in the caller's transaction.

    Gives the contents that the file has held before, and those that it holds now.
    """
    file = outcome.file
    before = recordings.by_path(db, file.path)
    if not outcome.heard and any(row.has_turns and file.is_as(row) for row in before):
        return set()  # the file is as it was, so this failure is no reason to drop what it gave
    held = {row.content_id for row in before}
    earlier = identity.earlier_corrections(db, os.fsencode(file.path), sorted(held))
    erased = {row.channel: erased_speech(db, row) for row in before if outcome.keeps_erasure}
    for row in before:
        voices.delete_of(db, row.id)
    ids = {row.channel: row.id for row in before}
    channels = [heard.channel for heard in outcome.heard] or list(ids) or [0]
    for number in channels:
        if number not in ids:
            ids[number] = recordings.add_channel(db, file.path, number)
            if before:
                catalogue.copy_people(db, before[0].id, ids[number])
            else:
                catalogue.set_people(db, ids[number], outcome.people)
    catalogue.set_count(db, file.path, outcome.count)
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
    holds = set()
    for channel in outcome.heard:
        recording_id = ids[channel.channel]
        content = Content(channel.samples, outcome.digest, channel.detail, channel.levels)
        content_id = identity.content_id(db, content)
        holds.add(content_id)
        if content_id not in held:
            identity.inherit(db, content_id, earlier)
        recordings.set_audio(db, recording_id, channel.samples, content_id)
        recordings.set_mixing(db, recording_id, channel.mixed_from, channel.mixing)
        put_voices(db, recording_id, channel.voiceprints, pipeline, revision)
        levels = contents.levels(db, content_id) or b""
        turns = carry_over(corrections.of_content(db, content_id), channel.turns, levels)
        add_turns(db, recording_id, turns)
        erase_again(db, recording_id, turns, erased.get(channel.channel, set()), revision)
    recordings.forget(db, [row.id for row in before if row.channel not in channels])
    return held | holds
