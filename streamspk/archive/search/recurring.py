"""Voices that nobody has named, and that recur across recordings."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from streamspk.archive.copies import counted_once
from streamspk.archive.search.grouping import Groups, choose_seeds
from streamspk.scoring.voiceprint import Voiceprint
from streamspk.state.directory import State
from streamspk.state.matching import load_voiceprints
from streamspk.store.index import corrections, voiceprints, voices
from streamspk.store.index.rows import Member
from streamspk.units import RATE

_MIN_SAMPLES = 3 * RATE


@dataclass(frozen=True)
class Recurring:
    """One unnamed person's voices in several recordings.

    `id` is that of the oldest member, so it stays with the person while the archive grows.
    """

    id: int
    members: list[Member]

    @property
    def samples(self) -> int:
        return sum(member.samples for member in self.members)

    @property
    def recordings(self) -> int:
        return len({member.recording_id for member in self.members})


def find_recurring(state: State, least_confidence: float) -> list[Recurring]:
    """Groups the unnamed voices by person, longest airtime first, and stores the groups."""
    index = state.index()
    rows = index.recordings()
    counted = counted_once(rows)
    unnamed = {
        voice.id: voice
        for voice in index.unnamed_voices(least_confidence, _MIN_SAMPLES)
        if voice.recording_id in counted
    }
    left = corrections.unnamed_samples(state.db)
    samples = {voice.id: left.get(voice.id, voice.samples) for voice in unnamed.values()}
    by_label: dict[int, list[Member]] = {}
    for voice_id, label, fit in _labelled(state, samples):
        if label >= 0:
            member = Member(voice_id, unnamed[voice_id].recording_id, samples[voice_id], fit)
            by_label.setdefault(label, []).append(member)
    contents = {row.id: row.content_id for row in rows}
    groups = [
        Recurring(min(member.voice_id for member in members), members)
        for members in by_label.values()
        if len({contents.get(member.recording_id) for member in members}) > 1
    ]
    groups.sort(key=lambda group: -group.samples)
    with state.upkeep() as db:
        voices.replace_groups(db, {group.id: group.members for group in groups})
    return groups


def _labelled(state: State, samples: dict[int, int]) -> Iterator[tuple[int, int, float]]:
    """(voice, group or -1, fit) for each voice whose voiceprint the state's recogniser made."""
    if len(samples) < 2:
        return
    db = state.db
    recogniser = state.index_recogniser()
    comparable = [voice for voice in voiceprints.made_by(db, recogniser.id) if voice in samples]
    ids = np.array(comparable, np.intp)
    seed_ids = ids[choose_seeds(np.array([samples[voice] for voice in comparable], np.intp))]
    seeds: list[int] = []
    embeddings: list[Voiceprint] = []
    for batch, vectors in load_voiceprints(db, recogniser, seed_ids.tolist()):
        seeds += batch
        embeddings.extend(vectors.without_asm())
    if len(seeds) < 2:
        return
    groups = Groups(recogniser.across_embeddings, Voiceprint.stack(recogniser.layout, embeddings))
    yield from zip(seeds, groups.labels.tolist(), groups.fits.tolist(), strict=True)
    for batch, vectors in load_voiceprints(db, recogniser, np.setdiff1d(ids, seed_ids).tolist()):
        labels, fits = groups.sort(vectors)
        yield from zip(batch, labels.tolist(), fits.tolist(), strict=True)
