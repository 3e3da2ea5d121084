"""Totals, which read few turns, agree with the turns that are named one by one."""

import numpy as np
import pytest

from streamspk.store.index import corrections, recordings, voices
from streamspk.store.index.rows import ANY_TIME, AirTimes, StoredTurn
from streamspk.store.index.turns import add_turns
from streamspk.store.speakers import insert_speaker


@pytest.mark.parametrize("times", [ANY_TIME, AirTimes(20, 150)])
@pytest.mark.parametrize("least_confidence", [0, 0.5, 0.8, 1])
def test_airtimes_add_up_the_named_turns(state, least_confidence, times):
    memberships = np.random.default_rng(0).uniform(0.6, 1, 200)
    turns = [StoredTurn(16_000 * n, 16_001 * n + 99, n % 6, p) for n, p in enumerate(memberships)]
    with state.transaction() as db:
        live = recordings.live_recording(db, "radio", "r1")
        recordings.update_live(db, live, 0, aired=0)
        add_turns(db, live, turns)
        speaker_id = insert_speaker(db, "Ada")
        db.execute("UPDATE voices SET speaker_id = ?, posterior = number / 5.0", (speaker_id,))
        corrections.add(db, live, voices.voice_id(db, live, 5), *turns[23][:2], "Eve", None)
    index = state.index()
    (recording,) = index.recordings()
    lengths = {}
    for turn in index.named_turns(recording, least_confidence, times=times):
        lengths.setdefault(turn.speaker, []).append(turn.end - turn.start)
    totals = index.airtimes(recording, least_confidence, times=times)
    found = {speaker: (total.turns, total.samples) for speaker, total in totals.items()}
    assert found == {speaker: (len(each), sum(each)) for speaker, each in lengths.items()}
    assert "Eve" in found
