"""Compares one clip with every voice in the index."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from streamspk.audio.media import read_chunks
from streamspk.errors import StreamspkError
from streamspk.model.recogniser import Recogniser
from streamspk.scoring.voiceprint import Voiceprint
from streamspk.state.directory import State
from streamspk.store.index_names import mark_outdated

_BATCH = 1_000
_MAX_CHUNKS = 40  # about five minutes
_PRIOR_VOICES = (
    20  # before any score is seen, one voice in this many is taken to be the person sought
)


def voiceprints(
    db: sqlite3.Connection, recogniser: Recogniser, ids: Sequence[int] | None = None
) -> Iterator[tuple[list[int], Voiceprint]]:
    """In batches and in order of id: all the voiceprints that a recogniser made, or those of some voices."""
    among = "" if ids is None else "AND voice_id IN (SELECT value FROM json_each(:ids))"
    query = f"SELECT voice_id, vector FROM voiceprints WHERE recogniser = :made {among} ORDER BY voice_id"
    cursor = db.execute(query, {"made": recogniser.id, "ids": json.dumps(ids)})
    while rows := cursor.fetchmany(_BATCH):
        yield (
            [row[0] for row in rows],
            Voiceprint.from_bytes(recogniser.layout, [row[1] for row in rows]),
        )


def like(state: State, clip: Path, min_probability: float) -> dict[int, float]:
    """For each voice that is likely enough to be the clip's speaker, that probability."""
    recogniser = state.recogniser()
    samples = np.concatenate([np.zeros(0, np.float32), *islice(read_chunks(clip), _MAX_CHUNKS)])
    try:
        example = recogniser.voiceprint(samples)[None]
    except StreamspkError as error:
        raise StreamspkError(f"{clip}: {error}") from error
    mark_outdated(state)
    ids = []
    scores = [np.zeros(0)]
    for batch, vectors in voiceprints(state.db, recogniser):
        ids += batch
        scores.append(recogniser.across(example, vectors)[0])
    ratios = np.exp(np.clip(np.concatenate(scores), -50, 50))
    # A presenter is one voice in ten, a guest one in 100,000. EM finds that share from the scores themselves.
    share = 1 / (len(ids) + _PRIOR_VOICES)
    for _ in range(30):
        probabilities = share * ratios / (share * ratios + 1 - share)
        share = (probabilities.sum() + 1) / (len(ids) + _PRIOR_VOICES)
    return {
        voice: p
        for voice, p in zip(ids, probabilities.tolist(), strict=True)
        if p >= min_probability
    }
