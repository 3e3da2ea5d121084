"""Adds corrected speech to a person's enrollment, so that other recordings gain.

`correct.undo`, or another name for that speech, takes it out again.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from streamspk.archive import places
from streamspk.archive.amend import current, named_speech
from streamspk.archive.correct import given_name, select
from streamspk.archive.places import Place, Stretch
from streamspk.archive.search.excerpts import ENROLL_S, Excerpt, cut, source_of
from streamspk.errors import StreamspkError
from streamspk.intervals import Span, length, merged, without
from streamspk.speakers import enroll
from streamspk.speakers.enroll import EnrollmentReport
from streamspk.speakers.live import learn_voiceprint, refuse_a_likelier_speaker
from streamspk.state.directory import State
from streamspk.state.matching import load_voiceprints
from streamspk.store import lessons
from streamspk.store.index import corrections, turns, voice_names, voices
from streamspk.store.index.rows import Recording, StoredTurn
from streamspk.store.index.voice_names import Learns
from streamspk.store.speakers import find_speaker, get_speaker
from streamspk.tuning import MIN_ENROLL_S
from streamspk.units import RATE

_EDGE = RATE // 10  # where another voice is most likely
_SHORTEST = RATE // 2


@dataclass
class Learned:
    """What enrollments have gained. A report's `kept_s` is 0 if they had that speech already.

    `refused` says why a person gained nothing. `awaited` names a guest on air who has not spoken
    enough yet, and whom the daemon will enroll. With `has_audio` false, a voiceprint was taken.
    """

    reports: list[EnrollmentReport] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)
    awaited: str | None = None
    has_audio: bool = True


def learn(
    state: State,
    recording: Recording,
    place: Place | int | None,
    whole_voice: bool = False,
    force: bool = False,
) -> Learned:
    """Learns the corrected speech at a place or, with None, all of the recording's.

    A live run has no audio, so there only a whole voice can be learned. `force` adds speech
    although it sounds like another speaker.
    """
    recording = current(state, recording)
    if place is None:
        found, voice = turns.stored(state.db, recording.id), None
    else:
        found, voice = select(state, recording, place, whole_voice)
    known = corrections.of_content(state.db, recording.content_id)
    speech = named_speech(found, known)
    if isinstance(place, Stretch):
        outside = [(0, place.start), (place.end, recording.samples)]
        speech = {name: without(spans, outside) for name, spans in speech.items()}
    people = {name: spans for name, spans in speech.items() if name}
    if place is not None and people:
        # Other people's speech there, from earlier commands, is not meant.
        ids = {turn.correction_id for turn in found}
        latest = next(each.name for each in reversed(known) if each.id in ids)
        people = {latest: people[latest]} if latest in people else {}
    learned = Learned(has_audio=recording.run is None)
    if recording.run:
        try:
            learn_voice(state, recording, voice, force, learned)
        except StreamspkError as error:
            learned.refused.append(str(error))
    elif not people:
        learned.refused.append("no name was given there, so there is nothing to learn")
    else:
        for name, spans in people.items():
            try:
                learned.reports.append(_learn_speech(state, recording, name, spans, force))
            except StreamspkError as error:
                learned.refused.append(str(error))
    if learned.reports:
        learned.reports = enroll.conclude(state, learned.reports)
    return learned


def _learn_speech(
    state: State, recording: Recording, name: str, spans: list[Span], force: bool
) -> EnrollmentReport:
    db = state.db
    speaker = find_speaker(db, name)
    had = _learned_spans(state, recording, name)
    chosen = _choose(without(_alone(turns.stored(db, recording.id), spans), had))
    if speaker and had and length(chosen) < RATE:
        return EnrollmentReport(speaker.name, False, 0, 0, 0, speaker.samples / RATE, 0)
    if source_of(recording) is None:
        raise StreamspkError(f"{name}: {recording.title} has moved or changed since it was indexed")
    clips = cut([Excerpt(recording, *span) for span in chosen]) if chosen else []
    addition = enroll.prepare(state, name, speaker, clips)
    if not force:
        refuse_a_likelier_speaker(db, state.pipeline(), addition.probe, name)
    with state.transaction():
        known = corrections.of_content(db, current(state, recording).content_id)
        theirs = named_speech(turns.stored(db, recording.id), known)[name]
        if without(chosen, theirs) or _learned_spans(state, recording, name) != had:
            raise StreamspkError(f"{name}: another command has just changed this speech; try again")
        report, clip_ids = enroll.store(state, name, addition)
        for clip_id, source in zip(clip_ids, addition.cleaned.sources, strict=True):
            lessons.add(db, clip_id, recording.content_id, *chosen[source])
    return report


def _learned_spans(state: State, recording: Recording, name: str) -> list[Span]:
    learned = lessons.of_content(state.db, recording.content_id)
    return merged(lesson[-2:] for lesson in learned if lesson.speaker == name)


def _alone(heard: Sequence[StoredTurn], spans: Iterable[Span]) -> list[Span]:
    """The spans' inner parts in which no second turn is heard."""
    overlaps = []
    busy_until = 0
    for turn in heard:
        if not turn.is_removed:
            overlaps.append((turn.start, min(turn.end, busy_until)))
            busy_until = max(busy_until, turn.end)
    return [(start + _EDGE, end - _EDGE) for start, end in without(spans, overlaps, 2 * _EDGE)]


def _choose(spans: Iterable[Span]) -> list[Span]:
    """The longest spans, up to `ENROLL_S`, in order of time."""
    chosen = []
    left = ENROLL_S * RATE
    for start, end in sorted(spans, key=lambda span: span[0] - span[1]):
        if (taken := min(end - start, left)) >= _SHORTEST:
            chosen.append((start, start + taken))
            left -= taken
    return sorted(chosen)


def learn_voice(
    state: State, recording: Recording, voice: int | None, force: bool, learned: Learned
) -> None:
    """Enrolls a live voice under the name that it has been given, and notes that in `learned`."""
    if voice is None:
        raise StreamspkError("a live run keeps no audio, so only a whole --voice can be learned")
    pipeline = state.pipeline()
    with state.transaction() as db:
        given = given_name(state, recording, voice)
        if given is None or given.name is None:
            raise StreamspkError("no name was given there, so there is nothing to learn")
        name = given.name
        learns = Learns.BY_FORCE if force else Learns.YES
        voice_names.set_learns(db, given.id, learns)
        voice_id = voices.ids_by_number(db, recording.id).get(voice, 0)
        stored = [own[0] for _, own in load_voiceprints(db, pipeline.recogniser, [voice_id])]
        is_new = find_speaker(db, name) is None
        has_gained = any(
            learn_voiceprint(db, pipeline, given._replace(learns=learns), own) for own in stored
        )
        if taken := lessons.learned_from(db, given.id):
            speaker = get_speaker(db, name)
            kept_s = taken[1] / RATE if has_gained else 0
            total_s = (speaker.samples + speaker.live_samples) / RATE
            probe = stored[0] if has_gained else None
            report = EnrollmentReport(name, is_new, kept_s, 0, 0, total_s, 0, probe=probe)
            learned.reports.append(report)
        elif places.is_on_air(state, recording):
            learned.awaited = name
        elif stored:
            heard = f"the voice has {int(stored[0].seconds)} s of speech"
            raise StreamspkError(f"{name}: {heard}, and {MIN_ENROLL_S:g} s are needed")
        else:
            raise StreamspkError(
                f"{name}: the voiceprint has expired, was erased, or is another model's"
            )
