"""Matches the index's voices with the enrolled speakers: when they are stored, and after a change.

After a change of speakers, only the voices that it can concern are scored again. The others are
reweighed for the new number of speakers, unless a catalogue's list sets their odds.
"""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from streamspk.diarization.pipeline import Pipeline
from streamspk.model.recogniser import Recogniser
from streamspk.scoring.roster import Listing, Matches, prior_odds, reweigh
from streamspk.scoring.voiceprint import Voiceprint
from streamspk.store import setup, speakers
from streamspk.store.database import snapshot, transaction
from streamspk.store.index import catalogue, recordings, voiceprints, voices
from streamspk.tuning import CONTEXT_REACH

_BATCH = 5_000  # voices in one transaction: the daemon waits for the write lock meanwhile
_LOADED = 1_000  # voiceprints that are read at once
_IN_CACHE = 24  # voices that are matched together, each with its neighbours
_RECORDINGS_APART = 1 << 32  # in the numbers of voices that are matched together
_MIN_EMBEDDINGS_LLR = -4.0  # below it, the whole voiceprint does not make a speaker likely either
_MIN_POSTERIOR = 0.001


def put_voices(
    db: sqlite3.Connection,
    recording_id: int,
    by_number: Mapping[int, Voiceprint],
    pipeline: Pipeline,
    revision: int,
) -> None:
    """Adds or replaces the voiceprints of a recording's voices, and matches them.

    `revision` is the state's, read before `pipeline` was built. If it is behind, they are matched
    again later. The caller holds the transaction.
    """
    if not by_number:
        return
    ids = [voices.voice_id(db, recording_id, number) for number in by_number]
    vectors = {voice: own.to_bytes() for voice, own in zip(ids, by_number.values(), strict=True)}
    voiceprints.put(db, pipeline.recogniser.id, vectors)
    # The voices beside these are judged by them, and so are matched again too.
    near = voices.around(db, ids, CONTEXT_REACH)
    for matched, matches in _match(db, pipeline, near):
        _store_matches(db, matched, matches, _odds(pipeline), revision)


def _match(
    db: sqlite3.Connection, pipeline: Pipeline, voice_ids: Sequence[int]
) -> Iterator[tuple[list[int], Matches]]:
    """In batches, the voices that have a voiceprint, each matched beside its neighbours."""
    recogniser = pipeline.recogniser
    for first in range(0, len(voice_ids), _IN_CACHE):
        wanted = voice_ids[first : first + _IN_CACHE]
        stored = voiceprints.placed(db, recogniser.id, voices.around(db, wanted, CONTEXT_REACH))
        if rows := [row for row, voice in enumerate(stored) if voice.voice_id in wanted]:
            stacked = Voiceprint.from_bytes(recogniser.layout, [voice.vector for voice in stored])
            numbers = [voice.recording_id * _RECORDINGS_APART + voice.number for voice in stored]
            listed = catalogue.listings(db, {voice.recording_id for voice in stored})
            by_recording = {number: Listing(*own) for number, own in listed.items()}
            listings = [by_recording.get(voice.recording_id) for voice in stored]
            matches = pipeline.roster.match(stacked, numbers, listings)
            yield [stored[row].voice_id for row in rows], Matches._make(f[rows] for f in matches)


def load_voiceprints(
    db: sqlite3.Connection,
    recogniser: Recogniser,
    voice_ids: Sequence[int] | None = None,
) -> Iterator[tuple[list[int], Voiceprint]]:
    """Batches of voices' ids and voiceprints: all that a recogniser made, or some of them."""
    for batch in voiceprints.batches(db, recogniser.id, voice_ids, _LOADED):
        yield list(batch), Voiceprint.from_bytes(recogniser.layout, list(batch.values()))


def match_stale_voices(db: sqlite3.Connection, pipeline: Pipeline, revision: int) -> None:
    """Brings all voices up to `revision`, in short transactions. It stops if the state moves on."""
    with transaction(db):
        catalogue.link_speakers(db)
    while _match_batch(db, pipeline, revision):
        pass


def _match_batch(db: sqlite3.Connection, pipeline: Pipeline, revision: int) -> bool:
    """Brings some voices up to `revision`. Says whether to go on with this pipeline."""
    recogniser = pipeline.recogniser
    with snapshot(db):
        stale = voices.stale(db, revision, recogniser.id, _MIN_POSTERIOR, _BATCH)
        recording_ids = {voice.recording_id for voice in stale}
        listed = catalogue.listings(db, recording_ids)
    comparable = [voice for voice in stale if voice.is_comparable]

    # Scored before the transaction, so that the daemon can write between two batches.
    concerned = {
        voice.id
        for voice in comparable
        if voice.has_changed_candidate or voice.revision == catalogue.UNMATCHED
    }
    others = [voice for voice in comparable if voice.id not in concerned]
    since = min((voice.revision for voice in others), default=revision)
    concerned |= _near_new_profiles(db, pipeline, [voice.id for voice in others], since)
    others = [voice for voice in others if voice.id not in concerned]
    matched = list(_match(db, pipeline, sorted(concerned)))

    odds = _odds(pipeline)
    with transaction(db):
        if setup.revision(db) != revision or catalogue.listings(db, recording_ids) != listed:
            return False
        for ids, matches in matched:
            _store_matches(db, ids, matches, odds, revision)
        _reweigh(db, [v.id for v in others if v.recording_id not in listed], odds, revision)
        voices.set_revision(db, [v.id for v in others if v.recording_id in listed], revision)
        # Voiceprints of another recogniser cannot be compared: they keep the names that they had.
        voices.set_revision(db, [voice.id for voice in stale if not voice.is_comparable], revision)
        outdated = {
            voice.recording_id: not voice.is_comparable
            for voice in stale
            if voice.is_comparable is not None
        }
        recordings.mark_outdated_runs(db, outdated)
    return len(stale) == _BATCH


def _odds(pipeline: Pipeline) -> float:
    return prior_odds(len(pipeline.roster.speakers))


def _store_matches(
    db: sqlite3.Connection, ids: Sequence[int], matches: Matches, odds: float, revision: int
) -> None:
    voices.set_candidates(db, ids, matches.speaker_ids.tolist())
    posteriors = matches.posteriors.tolist()
    voices.set_posteriors(db, ids, posteriors, matches.stranger.tolist(), odds, revision)


def _reweigh(db: sqlite3.Connection, ids: Sequence[int], odds: float, revision: int) -> None:
    """Brings voices' posteriors to new prior odds, without reading their voiceprints."""
    rows = voices.posteriors(db, ids)
    if not rows:
        return
    found, *candidates, stranger, old_odds = np.array(rows, np.float64).T
    posteriors, stranger = reweigh(np.stack(candidates, axis=1), stranger, old_odds, odds)
    found_ids = found.astype(np.int64).tolist()
    voices.set_posteriors(db, found_ids, posteriors.tolist(), stranger.tolist(), odds, revision)


def _near_new_profiles(
    db: sqlite3.Connection, pipeline: Pipeline, ids: Sequence[int], since: int
) -> set[int]:
    """The voices whose embeddings alone do not rule out a new or changed speaker."""
    layout = pipeline.recogniser.layout
    changed = speakers.changed_since(db, since)
    profiles = [speaker.profile for speaker in pipeline.roster.speakers if speaker.id in changed]
    found = voiceprints.beginnings(db, ids, layout.embeddings_bytes) if profiles else {}
    if not found:
        return set()
    sides = Voiceprint.stack(layout, (side for profile in profiles for side in profile))
    embeddings = Voiceprint.from_bytes(layout, list(found.values()))
    best = pipeline.recogniser.across_embeddings(embeddings, sides).max(axis=1).tolist()
    return {voice for voice, llr in zip(found, best, strict=True) if llr > _MIN_EMBEDDINGS_LLR}
