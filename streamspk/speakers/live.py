"""Enrolls from the voiceprint of a live voice that a person has named. There is no audio."""

import sqlite3

from streamspk.diarization.pipeline import Pipeline
from streamspk.errors import StreamspkError
from streamspk.scoring.voiceprint import Voiceprint
from streamspk.speakers.enroll import likelier_speaker
from streamspk.state.profiles import MAX_LIVE_S
from streamspk.store import lessons, setup
from streamspk.store.index.voice_names import Learns, VoiceName
from streamspk.store.speakers import find_speaker, insert_speaker
from streamspk.tuning import MIN_ENROLL_S
from streamspk.units import to_samples, to_seconds


def refuse_a_likelier_speaker(
    db: sqlite3.Connection, pipeline: Pipeline, probe: Voiceprint, name: str
) -> None:
    """Speech that sounds like one speaker would, as another's, take their name across the index."""
    if find_speaker(db, name) and (other := likelier_speaker(pipeline.roster, probe, name)):
        raise StreamspkError(
            f"{name}: this speech sounds more like {other}. Use --force to learn from it anyway"
        )


def learn_voiceprint(
    db: sqlite3.Connection, pipeline: Pipeline, given: VoiceName, voiceprint: Voiceprint
) -> bool:
    """Gives the named speaker the voice's voiceprint, in the caller's transaction, if it is time.

    That is once it has enough speech, and again whenever that has doubled, up to `MAX_LIVE_S`: each
    time, the whole index is matched anew.
    """
    if given.name is None or not given.learns:
        return False
    learned = lessons.learned_from(db, given.id)
    had_s = to_seconds(learned[1]) if learned else 0
    seconds = float(voiceprint.seconds)
    if had_s >= MAX_LIVE_S or seconds < max(MIN_ENROLL_S, 2 * had_s):
        return False
    if given.learns != Learns.BY_FORCE:
        refuse_a_likelier_speaker(db, pipeline, voiceprint, given.name)
    speaker = find_speaker(db, given.name)
    speaker_id = speaker.id if speaker else insert_speaker(db, given.name)
    samples = to_samples(min(seconds, MAX_LIVE_S))
    vector = voiceprint.to_bytes()
    lessons.put_voiceprint(db, speaker_id, given.id, samples, pipeline.recogniser.id, vector)
    setup.raise_revision(db)
    return True
