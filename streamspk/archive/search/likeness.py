"""Compares one clip with every voice in the index."""

from itertools import islice
from pathlib import Path

import numpy as np

from streamspk.audio.media import read_chunks
from streamspk.errors import StreamspkError
from streamspk.state.directory import State
from streamspk.state.matching import load_voiceprints

_MAX_CHUNKS = 40  # about five minutes
# Before any score is seen, one voice in this many is taken to be the person sought.
_PRIOR_VOICES = 20


def like(state: State, clip: Path, min_probability: float) -> dict[int, float]:
    """For each voice that is likely enough to be the clip's speaker, that probability."""
    recogniser = state.index_recogniser()
    samples = np.concatenate([np.zeros(0, np.float32), *islice(read_chunks(clip), _MAX_CHUNKS)])
    try:
        example = recogniser.voiceprint(samples)[None]
    except StreamspkError as error:
        raise StreamspkError(f"{clip}: {error}") from error
    ids = []
    scores = [np.zeros(0)]
    for batch, vectors in load_voiceprints(state.db, recogniser):
        ids += batch
        scores.append(recogniser.across(example, vectors)[0])
    ratios = np.exp(np.clip(np.concatenate(scores), -50, 50))
    # A presenter is one voice in ten, a guest one in 100,000. EM finds that share from the scores.
    share = 1 / (len(ids) + _PRIOR_VOICES)
    for _ in range(30):
        probabilities = share * ratios / (share * ratios + 1 - share)
        share = (probabilities.sum() + 1) / (len(ids) + _PRIOR_VOICES)
    return {
        voice: p
        for voice, p in zip(ids, probabilities.tolist(), strict=True)
        if p >= min_probability
    }
