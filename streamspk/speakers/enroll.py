"""Enrolls speakers: cleans their clips, keeps them, and derives their profiles."""

import hashlib
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from streamspk.arrays import Samples
from streamspk.errors import StreamspkError
from streamspk.model.profile import derive_profile
from streamspk.names import checked_name
from streamspk.scoring.roster import Roster, prior_odds
from streamspk.scoring.voiceprint import Voiceprint
from streamspk.speakers.cleaning import Cleaned, Rival, clean_clips
from streamspk.state.clips import as_stored, load_clips, to_flac
from streamspk.state.directory import State
from streamspk.store import lessons
from streamspk.store.clips import StoredClip, add_clips, clip_ids, delete_clips, source_digests
from streamspk.store.speakers import Speaker, find_speaker, get_speaker, insert_speaker, put_profile
from streamspk.tuning import MIN_ENROLL_S, OTHER_PERSON_LLR
from streamspk.units import RATE

DIGEST_STEP_S = 5
PROBE_S = 10
SAME_VOICE_ODDS = 4.0  # against a stranger, from which audio sounds like an enrolled speaker


@dataclass(frozen=True)
class EnrollmentReport:
    """What became of the audio. `total_s` is all the speech that the speaker now has."""

    name: str
    is_new: bool
    kept_s: float
    non_speech_s: float
    other_voices_s: float
    total_s: float
    repeated_clips: int
    sounds_like: str | None = None
    rival: Rival | None = None
    probe: Voiceprint | None = field(default=None, repr=False, compare=False)


def enroll(
    state: State,
    name: str,
    clips: Sequence[Samples],
    anew: bool = False,
    force: bool = False,
    at: int | None = None,
) -> EnrollmentReport:
    """Enrolls one speaker, or adds to their clips, and names them in the index."""
    return conclude(state, [add_speaker(state, name, clips, anew, force, at)])[0]


def add_speaker(
    state: State,
    name: str,
    clips: Sequence[Samples],
    anew: bool = False,
    force: bool = False,
    at: int | None = None,
) -> EnrollmentReport:
    """Stores a speaker's clips and profile. Call `conclude` once after any number of these.

    `anew` drops their earlier clips. `force` adds clips although they sound like someone else.
    `at` is a sample of the first clip at which they speak, if theirs may not be the main voice.
    """
    name = checked_name(name)
    while (report := _try_to_add(state, name, clips, anew, force, at)) is None:
        pass
    return report


def _try_to_add(
    state: State, name: str, clips: Sequence[Samples], anew: bool, force: bool, at: int | None
) -> EnrollmentReport | None:
    """Stores nothing and gives None if another command has added some of this audio meanwhile."""
    speaker = None if anew else find_speaker(state.db, name)
    seen = source_digests(state.db, speaker.id) if speaker else set()
    fresh, digests = _unheard(clips, seen)
    if speaker and clips and not fresh:
        return EnrollmentReport(speaker.name, False, 0, 0, 0, speaker.samples / RATE, len(clips))

    if at is not None:
        at -= len(clips[0]) - len(fresh[0])  # a beginning that was given before is cut off
    addition = prepare(state, name, speaker, fresh, at)
    if speaker and not force:
        _refuse_another_voice(state, speaker, addition.probe)
    with state.transaction() as db:
        now = find_speaker(db, name)
        if now and not anew and digests & source_digests(db, now.id):
            return None
        if now and anew:
            delete_clips(db, now.id)
            lessons.delete_voiceprints(db, now.id)
        report, _ = store(state, name, addition, digests)
    return replace(report, repeated_clips=len(clips) - len(fresh))


@dataclass(frozen=True)
class Addition:
    """Speech that is ready to be stored, and the profile that it gives with the earlier clips."""

    cleaned: Cleaned
    flacs: list[StoredClip]
    probe: Voiceprint
    earlier_ids: list[int]
    recogniser_id: str
    profile: bytes


def prepare(
    state: State,
    name: str,
    speaker: Speaker | None,
    clips: Sequence[Samples],
    at: int | None = None,
) -> Addition:
    """The slow part of adding clips to a speaker's, or to nobody's. It takes no lock."""
    recogniser = state.recogniser()
    cleaned = clean_clips(recogniser, clips, at)
    needed_s = 1 if speaker and speaker.clips else MIN_ENROLL_S
    if cleaned.kept_s < needed_s:
        found = math.floor(cleaned.kept_s * 10) / 10
        raise StreamspkError(
            f"{name}: found {found:.1f} s of speech by one voice, and {needed_s:g} s are needed"
        )
    kept = [as_stored(clip) for clip in cleaned.clips]
    probe = recogniser.voiceprint(np.concatenate(kept)[: PROBE_S * RATE])
    earlier = load_clips(state.db, speaker.id) if speaker else {}
    profile = derive_profile(recogniser, [*earlier.values(), *kept]).to_bytes()
    return Addition(cleaned, list(map(to_flac, kept)), probe, list(earlier), recogniser.id, profile)


def store(
    state: State, name: str, addition: Addition, digests: Iterable[bytes] = ()
) -> tuple[EnrollmentReport, list[int]]:
    """Stores an addition in the caller's transaction. Gives the new clips' ids too."""
    db = state.db
    now = find_speaker(db, name)
    speaker_id = now.id if now else insert_speaker(db, name)
    # If another command has changed the clips meanwhile, `State.pipeline` derives it again.
    is_current = clip_ids(db, speaker_id) == addition.earlier_ids
    put_profile(db, speaker_id, addition.recogniser_id if is_current else "", addition.profile)
    added = add_clips(db, speaker_id, addition.flacs, digests)
    state.raise_revision()
    stored = get_speaker(db, name)
    cleaned = addition.cleaned
    report = EnrollmentReport(
        name=stored.name,
        is_new=now is None,
        kept_s=cleaned.kept_s,
        non_speech_s=cleaned.non_speech_s,
        other_voices_s=cleaned.other_voices_s,
        total_s=stored.samples / RATE,
        repeated_clips=0,
        rival=cleaned.rival,
        probe=addition.probe,
    )
    return report, added


def conclude(state: State, reports: Sequence[EnrollmentReport]) -> list[EnrollmentReport]:
    """Names the new speakers in the index, and notes who sounds like someone else enrolled."""
    state.update_index()
    roster = state.pipeline().roster
    return [replace(report, sounds_like=_double(roster, report), probe=None) for report in reports]


def _unheard(clips: Sequence[Samples], seen: set[bytes]) -> tuple[list[Samples], set[bytes]]:
    """Each clip from where it parts from all audio given before, and the new digests.

    A whole clip's digest would not do: how much of a file is read depends on what comes with it.
    """
    step = DIGEST_STEP_S * RATE
    fresh = []
    digests = set[bytes]()
    for clip in clips:
        running = hashlib.sha256()
        parting = None
        for start in range(0, max(len(clip) - step, 0) + 1, step):
            running.update(clip[start : start + step].tobytes())
            if (digest := running.digest()[:16]) not in seen and digest not in digests:
                digests.add(digest)
                parting = start if parting is None else parting
        if parting is not None:
            fresh.append(clip[parting:])
    return fresh, digests


class _Likeness(NamedTuple):
    """How some audio fits its supposed speaker, and the best of the others."""

    own_llr: float
    other_llr: float
    other: str | None  # None unless the fit is more than luck


def _compare(roster: Roster, probe: Voiceprint, name: str) -> _Likeness:
    """Scores a probe against everyone who is enrolled."""
    names = [speaker.name for speaker in roster.speakers]
    scores = dict(zip(names, roster.scores(probe[None])[0].tolist(), strict=True))
    own = scores.pop(name, math.inf)
    if not scores:
        return _Likeness(own, -math.inf, None)
    other = max(scores, key=scores.__getitem__)
    is_alike = scores[other] > math.log(SAME_VOICE_ODDS / prior_odds(len(scores)))
    return _Likeness(own, scores[other], other if is_alike else None)


def _double(roster: Roster, report: EnrollmentReport) -> str | None:
    return None if report.probe is None else _compare(roster, report.probe, report.name).other


def likelier_speaker(roster: Roster, probe: Voiceprint, name: str) -> str | None:
    """Another enrolled speaker whom some speech sounds like, and more so than like this one."""
    own, best_other, other = _compare(roster, probe, name)
    return other if best_other > own else None


def _refuse_another_voice(state: State, speaker: Speaker, probe: Voiceprint) -> None:
    own, best_other, other = _compare(state.pipeline().roster, probe, speaker.name)
    if own < OTHER_PERSON_LLR or (other and best_other > own):
        raise StreamspkError(
            f"{speaker.name}: the new audio sounds like {other or 'someone else'}."
            " Choose another name, or use --force to add it or --replace to start again"
        )
