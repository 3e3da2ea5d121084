"""Matches stored voices again after a change of speakers, at full cost only where the change can matter."""

import json
import sqlite3
from collections.abc import Sequence

from streamspk.diarization.pipeline import Pipeline
from streamspk.scoring.voiceprint import Voiceprint
from streamspk.state.directory import State
from streamspk.store.index import prior_odds, store_matches
from streamspk.tuning import LOOKALIKES

_BATCH = 5_000  # voices in one transaction: the daemon waits for the write lock meanwhile
_IN_CACHE = 128  # whole voiceprints that are matched together
_MIN_BRIEF_LLR = -4.0  # below it, the whole voiceprint does not make a speaker likely either
_MIN_POSTERIOR = 0.001

_HAS_CHANGED = " OR ".join(
    f"{posterior} > {_MIN_POSTERIOR} AND (SELECT revision FROM profile_changes"
    f" WHERE speaker_id = v.{who}) >= v.revision"
    for who, posterior in [
        ("speaker_id", "posterior"),
        ("second_id", "second_posterior"),
        ("third_id", "third_posterior"),
    ]
)
_BEHIND = f"""
SELECT id, recording_id, revision, recogniser = :recogniser, {_HAS_CHANGED}
FROM voices v LEFT JOIN voiceprints ON voice_id = id WHERE revision < :revision LIMIT :batch
"""
# Bayes' rule for new prior odds, which fall as more people are enrolled. See `posteriors_of` for the stranger's terms.
_RIVALS = f"max(1 - stranger - posterior, 0) * {LOOKALIKES}"
_STRANGER = f"(max(stranger - {_RIVALS} * odds, 0) * odds / :odds + {_RIVALS} * :odds)"
_TOTAL = f"({_STRANGER} + 1 - stranger)"
_REWEIGH = f"""
UPDATE voices SET posterior = posterior / {_TOTAL}, second_posterior = second_posterior / {_TOTAL},
    third_posterior = third_posterior / {_TOTAL}, stranger = {_STRANGER} / {_TOTAL},
    odds = :odds, revision = :revision
WHERE id IN (SELECT value FROM json_each(:ids))
"""


def match_batch(state: State, pipeline: Pipeline, revision: int) -> bool:
    """Brings some voices up to `revision`. Says whether to go on with this pipeline."""
    db = state.db
    odds = prior_odds(pipeline)
    rows = db.execute(
        _BEHIND, {"recogniser": pipeline.recogniser.id, "revision": revision, "batch": _BATCH}
    ).fetchall()
    # Before the transaction, so that the daemon can write between two batches.
    others = [
        voice_id
        for voice_id, _, _, is_current, has_changed in rows
        if is_current and not has_changed
    ]
    concerned = {
        voice_id for voice_id, _, _, is_current, has_changed in rows if is_current and has_changed
    }
    concerned |= _near_new_profiles(
        db, pipeline, others, since=min((row[2] for row in rows), default=revision)
    )
    query = "SELECT voice_id, vector FROM voiceprints WHERE voice_id IN (SELECT value FROM json_each(?))"
    cursor = db.execute(query, (json.dumps(sorted(concerned)),))
    matches = []
    while found := cursor.fetchmany(_IN_CACHE):
        ids, blobs = zip(*found, strict=True)
        matches.append(
            (ids, pipeline.roster.match(Voiceprint.from_bytes(pipeline.recogniser.layout, blobs)))
        )
    with state.transaction():
        if state.revision() != revision:
            return False
        for ids, match in matches:
            store_matches(db, ids, match, odds, revision)
        rest = json.dumps([voice_id for voice_id in others if voice_id not in concerned])
        db.execute(_REWEIGH, {"odds": odds, "revision": revision, "ids": rest})
        # Voiceprints of another recogniser cannot be compared: they keep the names that they had.
        db.executemany(
            "UPDATE voices SET revision = ? WHERE id = ?",
            [(revision, r[0]) for r in rows if not r[3]],
        )
        outdated = {
            recording: not is_current
            for _, recording, _, is_current, _ in rows
            if is_current is not None
        }
        db.executemany(
            "UPDATE recordings SET outdated = ?2 WHERE id = ?1 AND path ISNULL", outdated.items()
        )
    return len(rows) == _BATCH


def _beginnings(db: sqlite3.Connection, ids: Sequence[int], size: int) -> dict[int, bytes]:
    """The first bytes of voiceprints. A query would read all of each from the disk."""
    found = {}
    db.execute("SAVEPOINT reading")  # one read lock for all of them
    try:
        for voice_id in ids:
            try:
                with db.blobopen("voiceprints", "vector", voice_id, readonly=True) as blob:
                    found[voice_id] = blob.read(size)
            except sqlite3.OperationalError:
                # No fault, if another command has just erased it.
                if db.execute(
                    "SELECT 1 FROM voiceprints WHERE voice_id = ?", (voice_id,)
                ).fetchone():
                    raise
    finally:
        db.execute("RELEASE reading")
    return found


def _near_new_profiles(
    db: sqlite3.Connection, pipeline: Pipeline, ids: Sequence[int], since: int
) -> set[int]:
    """The voices that a look at their voiceprints' short part does not rule out as a changed speaker's."""
    recogniser = pipeline.recogniser
    changed = {
        row[0]
        for row in db.execute(
            "SELECT speaker_id FROM profile_changes WHERE revision >= ?", (since,)
        )
    }
    profiles = [speaker.profile for speaker in pipeline.roster.speakers if speaker.id in changed]
    if not profiles or not (found := _beginnings(db, ids, recogniser.layout.embeddings_bytes)):
        return set()
    sides = Voiceprint.stack(recogniser.layout, (side for profile in profiles for side in profile))
    voices = Voiceprint.from_bytes(recogniser.layout, list(found.values()))
    best = recogniser.across_embeddings(voices, sides).max(axis=1)
    return {
        voice_id for voice_id, llr in zip(found, best.tolist(), strict=True) if llr > _MIN_BRIEF_LLR
    }
