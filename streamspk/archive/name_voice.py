"""Enrolls a recurring voice. One recording's voice is corrected and learned instead."""

import time
from dataclasses import replace
from itertools import islice

from streamspk.archive.correct import name_later_turns, stored_name
from streamspk.archive.learn import Learned, learn_voice
from streamspk.archive.search.excerpts import ENROLL_RECORDINGS, best_excerpts, enrollment_clips
from streamspk.archive.search.recurring import Recurring
from streamspk.errors import StreamspkError
from streamspk.names import checked_name
from streamspk.speakers.enroll import EnrollmentReport, conclude, enroll
from streamspk.state.directory import State
from streamspk.store.index import voices


def name_recurring(state: State, group_id: int, name: str, force: bool = False) -> Learned:
    """Enrolls a recurring voice from its audio or, if it was only heard live, its voiceprints."""
    name = checked_name(name)
    index = state.index()
    group = Recurring(group_id, index.group_members(group_id))
    live = [
        (recording, voices.number_of(state.db, member.voice_id))
        for member in sorted(group.members, key=lambda member: -member.samples)
        for recording, _ in index.by_recording([member.voice_id])
        if recording.run
    ]
    if not live or any(best_excerpts(state, group)):
        return Learned([enroll(state, name, enrollment_clips(state, group), force=force)])
    learned = Learned(has_audio=False)
    refusals = []
    made = time.time()
    for recording, voice in islice(live, ENROLL_RECORDINGS):
        try:
            with state.transaction():
                name_later_turns(state, recording, voice, stored_name(state, name), made)
                learn_voice(state, recording, voice, force, learned)
        except StreamspkError as error:
            refusals.append(error)
    if not learned.reports and not learned.awaited:
        raise refusals[0]
    if learned.reports:
        learned.reports = conclude(state, [_together(learned)])
        learned.awaited = None
    return learned


def _together(learned: Learned) -> EnrollmentReport:
    kept_s = sum(report.kept_s for report in learned.reports)
    return replace(learned.reports[0], kept_s=kept_s, total_s=learned.reports[-1].total_s)
