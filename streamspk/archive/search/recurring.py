"""Voices that nobody has named, and that recur across recordings."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from streamspk.archive.search.grouping import Groups, choose_seeds
from streamspk.archive.search.likeness import voiceprints
from streamspk.scoring.voiceprint import Voiceprint
from streamspk.state.directory import State
from streamspk.store.index_names import mark_outdated, refresh_names
from streamspk.store.index_reads import Member, corrected_voices, recordings
from streamspk.units import RATE

_MIN_SAMPLES = 3 * RATE


@dataclass(frozen=True)
class Recurring:
    """`id` is that of its oldest member, so it stays with the person while the archive grows."""

    id: int
    members: list[Member]

    @property
    def samples(self) -> int:
        return sum(member.samples for member in self.members)

    @property
    def recordings(self) -> int:
        return len({member.recording_id for member in self.members})


def find_recurring(state: State, least_confidence: float) -> list[Recurring]:
    """Groups the unnamed voices, longest airtime first, and stores the groups for `group_members`."""
    refresh_names(state)
    db = state.db
    named = corrected_voices(state.db)
    query = "SELECT id, recording_id, samples FROM voices WHERE posterior < ? AND samples >= ?"
    voices = {
        row[0]: row
        for row in db.execute(query, (least_confidence, _MIN_SAMPLES))
        if row[0] not in named
    }
    members: dict[int, list[Member]] = {}
    for voice_id, label, fit in _labelled(
        state, {voice_id: row[2] for voice_id, row in voices.items()}
    ):
        if label >= 0:
            members.setdefault(label, []).append(Member._make((*voices[voice_id], fit)))
    groups = [Recurring(min(group).voice_id, group) for group in members.values()]
    contents = {row.id: row.content for row in recordings(db)}
    groups = [
        group for group in groups if len({contents.get(m.recording_id) for m in group.members}) > 1
    ]
    groups.sort(key=lambda group: -group.samples)
    with state.transaction():
        db.execute("DELETE FROM recurring")
        db.executemany(
            "INSERT INTO recurring SELECT id, ?, ? FROM voices WHERE id = ?",
            sorted(
                ((g.id, m.fit, m.voice_id) for g in groups for m in g.members),
                key=lambda row: row[2],
            ),
        )
    return groups


def _labelled(state: State, samples: dict[int, int]) -> Iterator[tuple[int, int, float]]:
    """(voice, group or -1, fit) for each of the voices that has a voiceprint by the state's recogniser."""
    if len(samples) < 2:
        return
    mark_outdated(state)
    db = state.db
    recogniser = state.recogniser()
    current = db.execute("SELECT voice_id FROM voiceprints WHERE recogniser = ?", (recogniser.id,))
    ids = np.array([voice_id for (voice_id,) in current if voice_id in samples], np.intp)
    seed_ids = ids[
        choose_seeds(np.array([samples[voice_id] for voice_id in ids.tolist()], np.intp))
    ]
    batches = [
        (batch, rows.without_asm())
        for batch, rows in voiceprints(db, recogniser, seed_ids.tolist())
    ]
    seeds = [voice_id for batch, _ in batches for voice_id in batch]
    if len(seeds) < 2:
        return
    groups = Groups(
        recogniser.across_embeddings,
        Voiceprint.stack(recogniser.layout, (row for _, rows in batches for row in rows)),
    )
    yield from zip(seeds, groups.labels.tolist(), groups.fits.tolist(), strict=True)
    for batch, vectors in voiceprints(db, recogniser, np.setdiff1d(ids, seed_ids).tolist()):
        labels, fits = groups.sort(vectors)
        yield from zip(batch, labels.tolist(), fits.tolist(), strict=True)
